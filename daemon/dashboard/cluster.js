// Turns the answer of /cluster into nodes and problems.
import { duration } from "./format.js";

// Each node has `name` and `address`; its own `status`, or an `error`; its `upstream` node and `followers`;
// and `seen`, which is what its upstream says of it. Change consumers are only ever seen.
export function findNodes(peers) {
  const nodes = peers.map((peer) => ({
    name: peer.node || peer.address, address: peer.address, status: peer.database, error: peer.error,
  }));
  for (const upstream of nodes.filter((node) => node.status)) {
    for (const seen of upstream.status.followers) {
      let node = nodes.find(({ name }) => name === seen.node);
      if (!node) nodes.push(node = { name: seen.node, address: seen.address });
      const leads = node.status?.role === "primary";
      if (!leads && (!node.seen || seen.connected)) Object.assign(node, { seen, upstream });
    }
  }
  for (const node of nodes) {
    node.role = node.status?.role || node.seen?.role || "";
    if (node.role !== "primary" && !node.seen?.connected && node.status?.upstream) {
      node.upstream = nodes.find(({ address }) => address === node.status.upstream) ?? node.upstream;
    }
    node.connected = node.status ? node.status.connected : Boolean(node.seen?.connected && !node.error);
    node.healthy = node.status ? node.status.healthy : node.connected && !node.seen.problem;
    if (node.role !== "primary") node.lag = lagOf(node.status ?? node.seen);
  }
  nodes.sort((a, b) => (b.role === "primary") - (a.role === "primary") || a.name.localeCompare(b.name));
  // During a change of roles, two nodes may each seem to follow the other.
  for (const node of nodes) {
    for (let above = node.upstream, hops = 0; above && hops < nodes.length; above = above.upstream, ++hops) {
      if (above === node) node.upstream = undefined;
    }
  }
  for (const node of nodes) node.followers = nodes.filter(({ upstream }) => upstream === node);
  return nodes;
}

// Whatever is not waiting to be applied counts as shipping, so the two parts always make up the whole.
function lagOf(report) {
  if (!report) return undefined;
  const split = (total, applying) => ({ total, applying: Math.min(applying, total), shipping: Math.max(total - applying, 0) });
  return {
    seconds: split(report.lag_seconds, report.lag.applying_seconds),
    bytes: split(report.lag_bytes, report.lag.applying_bytes),
  };
}

// Each notice has a `kind` (bad, note or good), a `title` and a `text`.
export function findNotices(nodes) {
  const notices = [];
  const add = (kind, title, text) => notices.push({ kind, title, text });
  const writable = nodes.filter(({ status }) => status?.writable);
  if (writable.length > 1) {
    add("bad", `${writable.map(({ name }) => name).join(" and ")} both take writes`,
      "Stop the application on all but one, and follow the runbook's section on split brain.");
  } else if (!nodes.some(({ status }) => status?.role === "primary")) {
    add("bad", "No primary answers", "Start its daemon. If its machine is lost, run `redoubt promote --force` on a standby.");
  }
  for (const { name, status, error, seen, upstream, connected } of nodes) {
    if (error) {
      add("bad", `${name} does not answer`, `${error}. If it is gone for good, run \`redoubt forget\` with its name on the primary.`);
    } else if (status?.problem) {
      add("bad", `${name} has a problem`, status.problem);
    } else if (seen?.problem) {
      add("bad", `${upstream?.name ?? "Its upstream"} has a problem with ${name}`, seen.problem);
    } else if (!status && !connected) {
      add("note", `${name} is disconnected`, "Log is kept for it. If it is gone for good, run `redoubt forget` with its name.");
    } else if (status && !status.healthy && !status.activity) {
      add("note", `${name} is starting`, "");
    }
    if (status?.activity) add("note", `${name} is at work`, status.activity);
    for (const folder of status?.diverged ?? []) {
      add("note", `${name} set diverged commits aside`, `They are in \`${folder}\`. Replay those that you want, then delete the folder.`);
    }
  }
  if (nodes.some(({ status }) => status?.election?.paused)) {
    add("note", "Automatic failover is paused", "Resume it with `redoubt failover resume`.");
  }
  if (notices.length) return notices.sort((a, b) => (b.kind === "bad") - (a.kind === "bad"));

  const lags = nodes.filter(({ lag }) => lag).map(({ lag }) => lag.seconds.total);
  const behind = Math.max(0, ...lags);
  const followers = !lags.length ? "has no follower"
    : `has ${lags.length} follower${lags.length > 1 ? "s" : ""}, ${behind ? `at most ${duration(behind)} behind` : "up to date"}`;
  add("good", "All is well", `${nodes[0].name} is the primary, and ${followers}.`);
  return notices;
}
