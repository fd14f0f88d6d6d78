// Each function gives the contents of the section of its name, from the cluster's nodes.
import { recentLag } from "./cluster.js";
import { bar, copyable, h, prose, table } from "./dom.js";
import { count, duration, exactMoment, size } from "./format.js";

const answering = (all) => all.filter(({ status }) => status);

export function nodes(all) {
  const branch = (node) => h(`li.${node.connected ? "" : "cut"}`, { "data-key": node.name }, card(node), h("ul", node.followers.map(branch)));
  return h("ul", all.filter(({ upstream }) => !upstream).map(branch));
}

function card(node) {
  const { name, address, role, status, error, seen, healthy, lag, upstream } = node;
  const typical = recentLag(node, "total");
  const report = status ?? seen ?? {};
  const health = healthy ? "healthy" : error ? "unreachable" : status ? "unhealthy" : "disconnected";
  const remarks = [
    address,
    upstream && `follows ${upstream.name}`,
    status?.state.startsWith("to-be") && status.state,
    status?.delay_seconds > 0 && `delayed by ${duration(status.delay_seconds)}`,
    status?.sync && (role === "primary" ? "synchronous" : seen?.in_sync && "in sync"),
  ];
  const fact = (label, value) => h("div", h("dt", label), h("dd", value || "–"));
  const behind = h("strong", { "data-lag-of": name, "data-seconds": lag?.seconds }, lag ? duration(lag.seconds) : "unknown");
  return h(`article.node.${healthy ? "" : "failing"}`,
    h("div",
      h("div.title", h("h3", name), role && h(`span.badge.${role === "primary" ? role : ""}`, role),
        h(`span.badge.${healthy ? "good" : "bad"}`, health)),
      h("p.quiet", remarks.filter(Boolean).join(" · "))),
    h("dl",
      role === "primary" ? [fact("Capture lag", status && duration(status.lag_seconds)), fact("Commits", status && count(status.commits))]
        : [fact("Lag now", behind), fact("Median lag", typical && duration(typical.median_seconds))],
      fact("Epoch", report.epoch), fact("Flushed", report.flushed_lsa), fact("Applied", report.applied_lsa),
      fact("Min unapplied", report.min_unapplied_lsa)));
}

// It is on only if some node would take over, were the leader lost now.
function failoverState(voters, record, arbiter) {
  if (!record) return ["bad", `no node reaches ${arbiter}`];
  if (record.paused) return ["note", "paused"];
  if (!record.leader) return ["bad", "no leader"];
  const isReady = ({ name, status: { election: own } }) => name !== record.leader && own.reachable && own.may_lead;
  return voters.some(isReady) ? ["good", "on"] : ["bad", "no standby can take over"];
}

export function election(all) {
  const voters = answering(all).filter(({ status }) => status.election);
  if (!voters.length) return null;
  const record = voters.find(({ status }) => status.election.reachable)?.status.election;
  const isBucket = voters[0].status.election.arbiter === "bucket";
  const [kind, state] = failoverState(voters, record, isBucket ? "the bucket" : "etcd");
  return [
    h("div.title", h("h2", "Automatic failover"), h(`span.badge.${kind}`, state),
      record && h("span.quiet", `${record.leader || "No node"} holds the lease, in epoch ${record.epoch}`),
      record?.archive_in_sync ? h("span.badge.note", "the archive is the second copy") : null),
    table(["Node", isBucket ? "Bucket" : "etcd", "Lease", "In sync", "May lead"], voters.map(({ name, status: { election: own } }) => [
      name,
      own.reachable ? "reachable" : h("span.bad", "unreachable"),
      own.lease_seconds > 0 ? `${duration(own.lease_seconds)} left` : "–",
      !record ? "unknown" : record.in_sync.includes(name) ? "yes" : "no",
      own.may_lead && own.reachable ? "yes" : prose(own.obstacle ? `no: ${own.obstacle}` : "no"),
    ])),
  ];
}

function restorable(role, { restorable_from: from, restorable_to: to, window_shortened: isShortened }) {
  if (!from) return role === "replica" ? "A table replica keeps no log to restore from." : "Nothing is restorable until the first snapshot is done.";
  return [
    "Restorable from ", copyable("time", exactMoment(from)), " to ", copyable("time", exactMoment(to || from)),
    isShortened && h("span.line.note", "That is less than --retain asks for."),
  ];
}

function archived(archive) {
  if (!archive?.active) return null;
  const { url, restorable_from: from, lag_seconds: lag, drilled, drill_age_seconds: age, stored_bytes: bytes } = archive;
  return h("p.archive",
    `The archive ${url} `,
    from ? [`holds ${size(bytes)}, and restores from `, copyable("time", exactMoment(from))] : h("span.bad", "is not known to restore anything"),
    lag > 0 ? `. It is ${duration(lag)} behind. ` : ". It has every commit. ",
    drilled ? `The last good drill was ${duration(age)} ago.` : h("span.note", "No drill has restored it yet."));
}

export function storage(all) {
  const fields = { database: "database", wal: "wal", log: "log", snapshots: "snapshot", history: "history", other: "other" };
  return [h("h2", "Restore and disk"), answering(all).map(({ name, status: { role, storage: disk, archive } }) => {
    if (!disk) return h("div", { "data-key": name }, h("h3", name), h("p.quiet", "Unknown until it has opened the database."));
    const parts = Object.entries(fields).map(([kind, field]) => [kind, disk[`${field}_bytes`]]).filter(([, bytes]) => bytes > 0);
    const used = parts.reduce((sum, [, bytes]) => sum + bytes, 0);
    return h("div", { "data-key": name },
      h("div.title", h("h3", name),
        h("span.quiet.last", used ? `${size(used)} used` : "use unknown", disk.free_bytes > 0 && `, ${size(disk.free_bytes)} free`)),
      h("p", restorable(role, disk)),
      archived(archive),
      bar(parts, used),
      h("div.title", parts.map(([kind, bytes]) => h(`span.key.${kind}`, `${kind} ${size(bytes)}`))));
  })];
}

export function workers(all) {
  const pool = answering(all).flatMap(({ name, status }) => status.redo_workers.map((worker, index) => ({ name, index, ...worker })));
  const longest = Math.max(...pool.map(({ queued }) => queued));
  return pool.length > 0 && [
    h("h2", "Redo workers"),
    h("div.scroll", table(["Node", "#Worker", "#Queued", "#Applied", "#Busy"], pool.map((worker) => [
      worker.name, worker.index, [bar([["blue", worker.queued]], longest), count(worker.queued)],
      count(worker.applied), duration(worker.busy_seconds),
    ]))),
  ];
}

export function tables(all) {
  const replicas = answering(all).filter(({ status }) => status.table_apply);
  return replicas.length > 0 && [
    h("h2", "Table replicas"),
    table(["Node", "#Inserts", "#Updates", "#Deletes", "#Schema changes", "#Commits", "#Failures", "Tables"],
      replicas.map(({ name, status: { table_apply: apply } }) => [
        name, ...["inserts", "updates", "deletes", "schema_changes", "commits", "failures"].map((kind) => count(apply[kind])),
        apply.tables.join(", "),
      ])),
    h("ul", replicas.flatMap(({ name, status: { table_apply: apply } }) =>
      [...apply.withheld, ...apply.left_behind, ...apply.left_out].map((text) => h("li", h("strong", name), " ", prose(text))))),
  ];
}
