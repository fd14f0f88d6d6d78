#include "daemon/monitoring/status.h"

#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>

#include <cmath>
#include <vector>

#include "shared/base/error.h"
#include "shared/base/printed_command.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

using TableRow = std::vector<std::string>;

std::string Aligned(const std::vector<TableRow>& rows) {
  const auto width = [](const std::string& cell) { return fmt::detail::compute_width(Printable(cell)); };
  std::vector<std::size_t> widths(rows.front().size());
  for (const TableRow& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width(row[i]));
  }
  std::string text;
  for (const TableRow& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i)
      text += fmt::format("{:{}}  ", Printable(row[i]), widths[i]);
    text += Printable(row.back()) + '\n';
  }
  return text;
}

std::string OrDash(const std::string& text) { return text.empty() ? "-" : text; }

std::string SecondsText(double seconds) { return FormatDuration(FromSeconds(seconds)); }

template <typename Status>
std::string LagText(const Status& status) {
  return fmt::format("{}, {}", SecondsText(status.lag_seconds()),
                     FormatSize(std::llround(status.lag_bytes())));
}

std::string CaptureLagText(const v1::DatabaseStatus& primary) {
  return primary.lag_seconds() < 1 ? "-" : SecondsText(primary.lag_seconds()) + " uncaptured";
}

void AddTableRows(const v1::DatabaseStatus& database, std::vector<TableRow>& rows) {
  rows.push_back({database.name(), OrDash(database.role()), OrDash(database.state()),
                  std::to_string(database.epoch()), OrDash(database.flushed_lsa()),
                  OrDash(database.applied_lsa()),
                  database.role() == "primary" ? CaptureLagText(database) : LagText(database),
                  database.healthy() ? "ok" : "PROBLEM"});
  for (const v1::FollowerStatus& follower : database.followers()) {
    const char* state = !follower.connected() ? "disconnected" : follower.in_sync() ? "in sync" : "connected";
    const bool in_order =
        (follower.connected() || follower.role() == "consumer") && follower.problem().empty();
    rows.push_back({"  -> " + follower.node(), follower.role(), state, "", OrDash(follower.flushed_lsa()),
                    OrDash(follower.applied_lsa()), LagText(follower), in_order ? "ok" : "PROBLEM"});
  }
}

void AddElectionRemarks(const v1::DatabaseStatus& database, const std::string& address, bool detailed,
                        std::vector<std::string>& remarks) {
  const v1::ElectionStatus& election = database.election();
  if (!election.reachable())
    remarks.push_back(
        fmt::format("{} does not answer this node", election.arbiter() == "bucket" ? "the bucket" : "etcd"));
  if (election.paused()) {
    remarks.push_back(fmt::format("automatic failover is paused; {} ends that",
                                  DaemonCommand("failover resume", address, database.name())));
  }
  if (!election.obstacle().empty()) remarks.push_back("this node may not lead: " + election.obstacle());
  if (!detailed) return;
  remarks.push_back(fmt::format(
      "{} holds the lease{}; in sync: {}{}", election.leader().empty() ? "no node" : election.leader(),
      election.lease_seconds() > 0 ? fmt::format(" ({} left)", SecondsText(election.lease_seconds())) : "",
      OrDash(fmt::to_string(fmt::join(election.in_sync(), ", "))),
      election.archive_in_sync() ? ", and the archive" : ""));
}

std::string ArchiveRemark(const v1::ArchiveStatus& archive) {
  const std::string place = archive.url() + (archive.encrypted() ? "" : " (not encrypted)");
  if (!archive.active()) return fmt::format("archives to {} once it is the primary", place);
  return fmt::format(
      "the archive {} {}, and {}; {}", place,
      archive.restorable_from().empty() ? "is not known to restore anything"
                                        : "restores from " + archive.restorable_from(),
      archive.lag_seconds() > 0 ? fmt::format("is {} behind", SecondsText(archive.lag_seconds()))
                                : "has every commit",
      archive.drilled().empty() ? "no drill has restored it yet"
                                : fmt::format("the last good drill was {} ago",
                                              FormatDuration(FromSeconds(archive.drill_age_seconds()))));
}

std::string ProxyRemark(const v1::ProxyStatus& proxy) {
  const std::string& destination = proxy.destination();
  return fmt::format("The proxy at {} {}; connections: {}, held requests: {}, held replies: {}",
                     proxy.address(),
                     destination.empty()            ? "holds requests"
                     : destination == "application" ? "sends requests to the application"
                                                    : "forwards requests to " + destination,
                     proxy.connections(), proxy.held_requests(), proxy.held_replies());
}

// With `detailed`, also what is true of a healthy database.
std::vector<std::string> Remarks(const v1::DatabaseStatus& database, const std::string& address,
                                 bool detailed) {
  std::vector<std::string> remarks;
  if (!database.problem().empty()) remarks.push_back("PROBLEM: " + database.problem());
  if (!database.activity().empty()) remarks.push_back(database.activity());
  for (const v1::FollowerStatus& follower : database.followers()) {
    if (!follower.problem().empty())
      remarks.push_back(fmt::format("{}: {}", Mention(follower.node()), follower.problem()));
  }
  for (const std::string& folder : database.diverged())
    remarks.push_back("diverged commits are saved in " + folder);
  const v1::TableApplyStatus& apply = database.table_apply();
  for (const auto* texts : {&apply.withheld(), &apply.left_behind(), &apply.left_out()})
    remarks.insert(remarks.end(), texts->begin(), texts->end());
  if (database.has_election() && database.epoch() != 0)
    AddElectionRemarks(database, address, detailed, remarks);
  if (!detailed) return remarks;

  if (database.has_table_apply()) {
    remarks.push_back(
        fmt::format("applied {:.0f} inserts, {:.0f} updates, {:.0f} deletes and {:.0f} schema changes in "
                    "{:.0f} commits; {:.0f} failures",
                    apply.inserts(), apply.updates(), apply.deletes(), apply.schema_changes(),
                    apply.commits(), apply.failures()));
  }

  if (!database.commit_lag().empty()) {
    const v1::CommitLag& lag =
        database.commit_lag(database.role() == "primary" ? 0 : database.commit_lag_size() - 1);
    if (lag.recent_commits() > 0) {
      remarks.push_back(
          fmt::format("in the last minute, a commit took {} to be {} here, and 99% took at most {}",
                      SecondsText(lag.median_seconds()), lag.stage() == "total" ? "shown" : "captured",
                      SecondsText(lag.p99_seconds())));
    }
  }
  if (!database.upstream().empty()) {
    remarks.push_back(fmt::format(
        "follows {}{}", database.upstream(),
        database.delay_seconds() > 0 ? ", delayed by " + SecondsText(database.delay_seconds()) : ""));
  }
  if (database.has_archive()) remarks.push_back(ArchiveRemark(database.archive()));
  if (database.sync()) {
    remarks.push_back(fmt::format("{}guarded commits wait for the standbys in sync, and need at least {}",
                                  database.promise() == "proxy" ? "the proxy's replies and " : "",
                                  database.min_in_sync()));
  }
  if (database.group().databases() > 1) {
    remarks.push_back(fmt::format("changes its primary with the {} databases of the group '{}'",
                                  database.group().databases(), database.group().name()));
  }
  if (const v1::StorageStatus& storage = database.storage(); !storage.restorable_from().empty()) {
    remarks.push_back(
        fmt::format("restorable from {} to {}", storage.restorable_from(), storage.restorable_to()));
    remarks.push_back(fmt::format(
        "log {}, snapshots {}, free {}", FormatSize(std::llround(storage.log_bytes())),
        FormatSize(std::llround(storage.snapshot_bytes())), FormatSize(std::llround(storage.free_bytes()))));
  }
  return remarks;
}

}  // namespace

std::string ToJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto result = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!result.ok()) throw Error(Fault::kFailed, "cannot write the status as JSON: " + result.ToString());
  return json + '\n';
}

std::string StatusTable(const v1::NodeStatus& status) {
  std::vector<TableRow> rows = {
      {"DATABASE", "ROLE", "STATE", "EPOCH", "FLUSHED", "APPLIED", "LAG", "HEALTH"}};
  std::string remarks;
  for (const v1::DatabaseStatus& database : status.databases()) {
    AddTableRows(database, rows);
    for (const std::string& remark : Remarks(database, status.address(), status.databases_size() == 1)) {
      remarks += Printable(fmt::format("{}: {}", Mention(database.name()), remark)) + '\n';
    }
  }
  if (status.has_proxy()) remarks += Printable(ProxyRemark(status.proxy())) + '\n';
  for (const std::string& address : status.proxy().members_without_proxy())
    remarks += Printable(fmt::format(
                   "The node at {} has no --proxy, so requests would fail if it were promoted", address)) +
               '\n';
  return fmt::format("Node {} at {}\n\n{}{}{}", Printable(status.node()), Printable(status.address()),
                     Aligned(rows), remarks.empty() ? "" : "\n", remarks);
}

}  // namespace redoubt
