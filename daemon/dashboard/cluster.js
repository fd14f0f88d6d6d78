// Turns the answer of /cluster into a tree of nodes.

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
      // A follower that has moved on leaves a trace with its earlier source.
      if (!leads && (!node.seen || trust(seen, upstream) > trust(node.seen, node.upstream))) Object.assign(node, { seen, upstream });
    }
  }
  for (const node of nodes) {
    node.role = node.status?.role || node.seen?.role || "";
    if (node.role !== "primary" && !node.seen?.connected && node.status?.upstream) {
      node.upstream = nodes.find(({ address }) => address === node.status.upstream) ?? node.upstream;
    }
    node.connected = node.status ? node.status.connected : Boolean(node.seen?.connected && !node.error);
    node.healthy = node.status ? node.status.healthy : node.connected && !node.seen.problem;
    if (node.role !== "primary") node.lag = lagOf(node);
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

const trust = (seen, source) => 2 * seen.connected + (source.status.role === "primary");

// The worse of the node's own figure and its source's, or nothing if neither can tell.
// A source that has lost the node knows only where it was, so that counts only if the node is silent.
function lagOf({ status, seen, role, connected }) {
  const reports = status?.role ? [status, seen?.connected && seen] : [seen];
  const [worst] = reports.filter(Boolean).sort((a, b) => b.lag_seconds - a.lag_seconds);
  if (!worst || (!worst.lag_seconds && !connected && !seen?.connected && role !== "consumer")) return undefined;
  const { capture_seconds: capture = 0, applying_seconds: applying = 0 } = worst.lag ?? {};
  return {
    seconds: worst.lag_seconds, bytes: worst.lag_bytes,
    capture, applying, shipping: Math.max(worst.lag_seconds - capture - applying, 0),
  };
}

// The lag of the last minute's commits in one stage, or in "total"; nothing if there were none.
export const recentLag = ({ status }, stage) => status?.commit_lag.find((each) => each.stage === stage && each.recent_commits > 0);
