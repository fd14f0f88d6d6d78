// Each function gives the contents of the section of its name, from the cluster's nodes.
import { findNotices } from "./cluster.js";
import { bar, h, prose, table } from "./dom.js";
import { count, duration, moment, size } from "./format.js";

const kEventsShown = 50;
const answering = (all) => all.filter(({ status }) => status);

export function verdict(all) {
  return findNotices(all).map(({ kind, title, text }) => h(`div.notice.${kind}`, h("strong", title), h("p", prose(text))));
}

export function nodes(all) {
  const branch = (node) => h(`li.${node.connected ? "" : "cut"}`, card(node), h("ul", node.followers.map(branch)));
  return h("ul", all.filter(({ upstream }) => !upstream).map(branch));
}

function card({ name, address, role, status, error, seen, healthy, lag, upstream }) {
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
  return h(`article.node.${healthy ? "" : "failing"}`,
    h("div",
      h("div.title", h("h3", name), role && h(`span.badge.${role === "primary" ? role : ""}`, role),
        h(`span.badge.${healthy ? "good" : "bad"}`, health)),
      h("p.quiet", remarks.filter(Boolean).join(" · "))),
    h("dl", fact("Epoch", report.epoch), fact("Flushed", report.flushed_lsa), fact("Applied", report.applied_lsa),
      fact("Min unapplied", report.min_unapplied_lsa),
      role === "primary" ? fact("Commits", count(status.commits)) : fact("Lag", lag && duration(lag.seconds.total))));
}

export function election(all) {
  const voters = answering(all).filter(({ status }) => status.election);
  if (!voters.length) return null;
  const record = (voters.find(({ status }) => status.election.etcd_reachable) ?? voters[0]).status.election;
  return [
    h("div.title", h("h2", "Automatic failover"), h(`span.badge.${record.paused ? "bad" : "good"}`, record.paused ? "paused" : "on"),
      h("span.quiet", `${record.leader || "No node"} holds the lease, in epoch ${record.epoch}`)),
    table(["Node", "etcd", "Lease", "In sync", "May lead"], voters.map(({ name, status: { election: own } }) => [
      name,
      own.etcd_reachable ? "reachable" : h("span.bad", "unreachable"),
      own.lease_seconds > 0 ? `${duration(own.lease_seconds)} left` : "–",
      record.in_sync.includes(name) ? "yes" : "no",
      own.may_lead ? "yes" : prose(own.obstacle ? `no: ${own.obstacle}` : "no"),
    ])),
  ];
}

export function storage(all) {
  const kinds = { database: "database", wal: "wal", log: "log", snapshots: "snapshot" };
  return [h("h2", "Restore and disk"), answering(all).map(({ name, status: { role, storage: disk } }) => {
    const parts = Object.entries(kinds).map(([kind, field]) => [kind, disk[`${field}_bytes`]]);
    const used = parts.reduce((sum, [, bytes]) => sum + bytes, 0);
    return h("div",
      h("div.title", h("h3", name), h("span.quiet.last", `${size(used)} used`, disk.free_bytes > 0 && `, ${size(disk.free_bytes)} free`)),
      h("p", disk.restorable_from
        ? ["Restorable from ", h("time", moment(disk.restorable_from)), " to ", h("time", moment(disk.restorable_to || disk.restorable_from))]
        : role === "replica" ? "A table replica keeps no log to restore from." : "Nothing is restorable until the first snapshot is done."),
      bar(parts, used),
      h("div.title", parts.map(([kind, bytes]) => h(`span.key.${kind}`, `${kind} ${size(bytes)}`))));
  })];
}

export function workers(all) {
  const pool = answering(all).flatMap(({ name, status }) => status.redo_workers.map((worker, index) => ({ name, index, ...worker })));
  const longest = Math.max(...pool.map(({ queued }) => queued));
  return pool.length > 0 && [
    h("h2", "Redo workers"),
    table(["Node", "#Worker", "#Queued", "#Applied", "#Busy"], pool.map((worker) => [
      worker.name, worker.index, [bar([["applying", worker.queued]], longest), count(worker.queued)],
      count(worker.applied), duration(worker.busy_seconds),
    ])),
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

export function events(all) {
  const latest = answering(all).flatMap(({ name, status }) => status.events.map((event) => ({ name, ...event })))
    .sort((a, b) => b.time.localeCompare(a.time)).slice(0, kEventsShown);
  return [h("h2", "Recent events"), !latest.length ? h("p.quiet", "None yet.") : h("ul.scroll", latest.map(({ time, name, kind, text }) =>
    h("li", h("time.quiet", moment(time)), h("strong", name), h("span", h("span.badge", kind)), h("span", prose(text)))))];
}
