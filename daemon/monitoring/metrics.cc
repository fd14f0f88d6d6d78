#include "daemon/monitoring/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <map>
#include <set>

#include "shared/base/units.h"
#include "shared/monitor/lag_counts.h"

namespace redoubt {
namespace {

using MetricFamilies = std::map<std::string, prometheus::MetricFamily>;

// Adds samples that share some labels.
class Sampler {
 public:
  explicit Sampler(MetricFamilies& families) : families_(families) {}

  Sampler With(std::string label, std::string value) const {
    Sampler narrower = *this;
    narrower.labels_.push_back({std::move(label), std::move(value)});
    return narrower;
  }

  // By Prometheus's convention, the names of counters end in _total.
  void operator()(const std::string& name, double value, const char* help) const {
    using enum prometheus::MetricType;
    prometheus::ClientMetric& sample = Add(name, name.ends_with("_total") ? Counter : Gauge, help);
    sample.counter.value = sample.gauge.value = value;
  }

  void operator()(const std::string& name, const v1::CommitLag& lag, const char* help) const {
    auto& histogram = Add(name, prometheus::MetricType::Histogram, help).histogram;
    histogram.sample_count = static_cast<std::uint64_t>(lag.commits());
    histogram.sample_sum = lag.sum_seconds();
    for (int at = 0; at < lag.buckets_size(); ++at) {
      histogram.bucket.push_back({static_cast<std::uint64_t>(lag.buckets(at)),
                                  Seconds(LagCounts::BoundOf(LagCounts::kExported.at(at)))});
    }
  }

 private:
  prometheus::ClientMetric& Add(const std::string& name, prometheus::MetricType type,
                                const char* help) const {
    prometheus::MetricFamily& family = families_[name];
    if (family.metric.empty()) family = {"redoubt_" + name, help, type, {}};
    prometheus::ClientMetric& sample = family.metric.emplace_back();
    sample.label = labels_;
    return sample;
  }

  MetricFamilies& families_;
  std::vector<prometheus::ClientMetric::Label> labels_;
};

double Since1970(const std::string& time) { return Seconds(ParseTime(time, {}).time_since_epoch()); }

void SampleFollower(const Sampler& add, const v1::FollowerStatus& follower) {
  add("follower_connected", follower.connected(), "Whether the follower is in contact.");
  add("follower_in_sync", follower.in_sync(), "Whether guarded commits wait for the follower.");
  add("follower_lag_seconds", follower.lag_seconds(),
      "Age of the oldest commit that the follower does not show.");
  add("follower_lag_bytes", follower.lag_bytes(), "Log that the follower has not applied.");
  const auto stage = [&](const char* name, double seconds, double bytes) {
    add.With("stage", name)("follower_stage_lag_seconds", seconds, "The follower's lag in time, by stage.");
    add.With("stage", name)("follower_stage_lag_bytes", bytes, "The follower's lag in log, by stage.");
  };
  stage("capture", follower.lag().capture_seconds(), 0);
  stage("shipping", follower.lag().shipping_seconds(), follower.lag().shipping_bytes());
  stage("applying", follower.lag().applying_seconds(), follower.lag().applying_bytes());
}

void SampleStorage(const Sampler& add, const v1::StorageStatus& storage) {
  for (const auto& [kind, bytes] : {std::pair{"database", storage.database_bytes()},
                                    {"wal", storage.wal_bytes()},
                                    {"log", storage.log_bytes()},
                                    {"snapshots", storage.snapshot_bytes()},
                                    {"history", storage.history_bytes()},
                                    {"other", storage.other_bytes()}}) {
    add.With("kind", kind)("storage_bytes", bytes, "Disk in use.");
  }
  add("log_archives", storage.archives(), "Sealed files of the log.");
  add("snapshots", storage.snapshots(), "Snapshots kept.");
  add("window_shortened", storage.window_shortened(), "Whether less can be restored than --retain asks for.");
  // A node that has not opened its data directory knows nothing of that disk.
  if (storage.free_bytes() > 0 || !storage.restorable_from().empty())
    add("storage_free_bytes", storage.free_bytes(), "Free space on the data directory's disk.");
  if (storage.restorable_from().empty()) return;
  add("restorable_from_timestamp_seconds", Since1970(storage.restorable_from()),
      "The earliest restorable moment.");
  if (storage.restorable_to().empty()) return;
  add("restorable_to_timestamp_seconds", Since1970(storage.restorable_to()), "The latest restorable moment.");
}

void SampleElection(const Sampler& add, const v1::ElectionStatus& election) {
  add("arbiter_reachable", election.reachable(),
      "Whether etcd or the bucket, whichever chooses the primary, answers this node.");
  if (election.arbiter() == "etcd")
    add("etcd_reachable", election.reachable(), "Whether etcd answers this node.");
  add("archive_in_sync", election.archive_in_sync(),
      "Whether the archive is the second copy of each commit.");
  add("lease_remaining_seconds", election.lease_seconds(), "What is left of this node's lease.");
  add("failover_paused", election.paused(), "Whether automatic failover is paused.");
  add("may_lead", election.may_lead(), "Whether this node leads, or could take over now.");
  if (!election.certificate_expires().empty()) {
    add("etcd_certificate_expiry_timestamp_seconds", Since1970(election.certificate_expires()),
        "When the certificate for etcd, or its authority's, expires.");
  }
  if (!election.obstacle().empty())
    add.With("reason", election.obstacle())("lead_obstacle", 1, "Why this node may not lead.");
  for (const std::string& member : std::set(election.in_sync().begin(), election.in_sync().end()))
    add.With("member", member)("etcd_in_sync", 1, "A member of the in-sync set, as the arbiter has it.");
}

void SampleArchive(const Sampler& add, const v1::ArchiveStatus& archive) {
  add("archive_lag_seconds", archive.lag_seconds(),
      "Age of the oldest commit that the archive cannot restore.");
  add("archive_drill_age_seconds",
      archive.drilled().empty() ? std::numeric_limits<double>::infinity() : archive.drill_age_seconds(),
      "Time since a drill last restored the database from the archive.");
  if (archive.restorable_from().empty()) return;
  add("archive_objects", archive.objects(), "Objects in the archive.");
  add("archive_bytes", archive.stored_bytes(), "Their size.");
  add("archive_restorable_from_timestamp_seconds", Since1970(archive.restorable_from()),
      "Since when the archive has every moment.");
}

void SampleTableApply(const Sampler& add, const v1::TableApplyStatus& apply) {
  for (const auto& [op, count] : {std::pair{"insert", apply.inserts()},
                                  {"update", apply.updates()},
                                  {"delete", apply.deletes()},
                                  {"schema", apply.schema_changes()}}) {
    add.With("op", op)("table_changes_total", count, "Changes that this table replica has applied.");
  }
  add("table_failures_total", apply.failures(), "Times that its apply has stopped.");
  add("tables_withheld", apply.withheld_size(), "Tables and columns that may hold excluded rows, up to 100.");
}

void SampleProxy(const Sampler& add, const v1::ProxyStatus& proxy) {
  add("proxy_connections", proxy.connections(),
      "Connections that clients and other nodes have to the proxy.");
  add("proxy_held_requests", proxy.held_requests(), "Requests that wait for a primary.");
  add("proxy_held_replies", proxy.held_replies(), "Replies that wait for commits to be acknowledged.");
  for (const auto& [route, count] : {std::pair{"local", proxy.local_requests()},
                                     {"forwarded", proxy.forwarded_requests()},
                                     {"refused", proxy.refused_requests()}}) {
    add.With("route", route)("proxy_requests_total", count, "Requests, by where they went.");
  }
  add("proxy_failures_total", proxy.failed_requests(), "Requests that were sent, and got no whole reply.");
}

void SampleDatabase(const Sampler& add, const v1::DatabaseStatus& database) {
  add("healthy", database.healthy(), "Whether the database has no problem.");
  add("writable", database.writable(), "Whether this node is the confirmed primary.");
  for (const char* role : {"primary", "standby", "replica"}) {
    add.With("role", role)("role", database.role() == role, "1 for the role that this node has.");
  }
  add("epoch", database.epoch(), "Rises with each promotion.");
  add("replication_lag_seconds", database.lag_seconds(),
      "Age of the oldest commit that may not be visible here or, on a primary, is not captured.");
  for (const v1::CommitLag& lag : database.commit_lag())
    add.With("stage", lag.stage())("commit_lag_seconds", lag,
                                   "The lag of each commit, by stage and in total.");
  add("replication_lag_bytes", database.lag_bytes(), "Log not yet applied here.");
  add("replication_delay_seconds", database.delay_seconds(), "The lag asked for with --delay.");
  if (database.role() != "primary")
    add("upstream_connected", database.connected(), "Whether this follower is in contact.");
  add("sync", database.sync(), "Whether guarded commits wait for standbys.");
  add("commits_total", database.commits(), "Commits captured or applied.");
  add("unguarded_commits_total", database.unguarded_commits(),
      "Commits that bypassed the guard under --sync.");
  add("shipped_bytes_total", database.shipped_bytes(), "Log sent to followers.");
  add("diverged_folders", database.diverged_size(), "Sets of commits that a rewind saved.");
  for (const v1::FollowerStatus& follower : database.followers()) {
    SampleFollower(add.With("follower", follower.node()).With("role", follower.role()), follower);
  }
  for (int index = 0; index < database.redo_workers_size(); ++index) {
    const v1::RedoWorkerStatus& worker = database.redo_workers(index);
    const Sampler of_worker = add.With("worker", std::to_string(index));
    of_worker("redo_queued_changes", worker.queued(), "Page changes waiting for the worker.");
    of_worker("redo_changes_total", worker.applied(), "Page changes that the worker has applied.");
    of_worker("redo_pages_read_total", worker.pages_read(), "Pages that the worker has read.");
    of_worker("redo_busy_seconds_total", worker.busy_seconds(), "Time that the worker has worked.");
  }
  SampleStorage(add, database.storage());
  if (database.archive().active()) SampleArchive(add, database.archive());
  if (database.has_table_apply()) SampleTableApply(add, database.table_apply());
  if (database.has_election()) SampleElection(add, database.election());
}

}  // namespace

std::string MetricsText(const v1::NodeStatus& status) {
  MetricFamilies families;
  const Sampler add(families);
  add.With("node", status.node())
      .With("version", status.version())("build_info", 1, "The node's name and version.");
  if (!status.certificate_expires().empty()) {
    add("certificate_expiry_timestamp_seconds", Since1970(status.certificate_expires()),
        "When this node's certificate, or its authority's, expires.");
  }
  if (status.has_proxy()) SampleProxy(add, status.proxy());
  std::map<std::pair<std::string, std::string>, bool> leads;
  for (const v1::DatabaseStatus& database : status.databases()) {
    SampleDatabase(add.With("database", database.name()), database);
    if (!database.has_group()) continue;
    bool& all = leads.try_emplace({database.group().name(), database.group().id()}, true).first->second;
    all = all && database.writable();
  }
  for (const auto& [group, all] : leads) {
    add.With("group", group.first)
        .With("group_id", group.second)("group_leader", all,
                                        "Whether this node takes writes in all of the group.");
  }
  std::vector<prometheus::MetricFamily> ordered;
  ordered.reserve(families.size());
  for (auto& entry : families) ordered.push_back(std::move(entry.second));
  return prometheus::TextSerializer().Serialize(ordered);
}

}  // namespace redoubt
