#include "daemon/election/election_status.h"

#include <fmt/format.h>

#include "redoubt/v1/admin.pb.h"

namespace redoubt {
namespace {

std::string LostRecordText(const Members& silent) {
  if (silent.empty())
    return "etcd has no current record of this database; the furthest member is about to write one";
  std::vector<std::string> names;
  for (const Member& member : silent) names.push_back(member.name);
  return fmt::format(
      "etcd has no current record of this database, and a new one is waiting for {}; start every member with "
      "--etcd, or `redoubt forget` one that is gone",
      fmt::join(names, ", "));
}

std::string ObstacleText(const ElectionSummary& summary, const std::string& etcd_failure,
                         const std::string& name_key) {
  switch (summary.obstacle) {
    case Obstacle::kNone:
      return {};
    case Obstacle::kNoLog:
      return "it has no log yet";
    case Obstacle::kNoEtcd:
      return etcd_failure.empty() ? "etcd has not answered yet" : etcd_failure;
    case Obstacle::kUnrelated:
      return fmt::format(
          "in etcd, another database has this name; if this node lost its data, start it empty with "
          "--follow; if "
          "both are wanted, choose another --etcd-prefix; if the other is gone for good, delete the key {}",
          name_key);
    case Obstacle::kRecordLost:
      return LostRecordText(summary.silent);
    case Obstacle::kNotWorking:
      return "it is starting, seeding, rewinding or has failed";
    case Obstacle::kDeposed:
      return fmt::format(
          "etcd gives epoch {} to {}; start that node, or run `redoubt promote --force` if it is lost",
          summary.state->record->epoch, summary.state->record->leader.name);
    case Obstacle::kDelayed:
      return "it is a delayed standby";
    case Obstacle::kNotInSync:
      return "it is not in the in-sync set, so it may lack acknowledged commits; it joins once it has caught "
             "up "
             "with a primary";
    case Obstacle::kPaused:
      return "automatic failover is paused; run `redoubt failover resume`";
  }
  return {};
}

}  // namespace

std::string DescribeElection(const ElectionSummary& summary, const std::string& etcd_failure,
                             const std::string& name_key, v1::ElectionStatus& status) {
  using enum Obstacle;
  status.set_etcd_reachable(summary.etcd_reachable);
  if (summary.state && summary.state->record && summary.obstacle != kUnrelated) {
    const LeaderRecord& record = *summary.state->record;
    if (summary.state->leader_lease != 0) status.set_leader(record.leader.name);
    status.set_epoch(record.epoch);
    status.add_in_sync(record.leader.name);
    for (const Member& member : record.in_sync) status.add_in_sync(member.name);
  }
  status.set_paused(summary.state && summary.state->paused);
  status.set_lease_seconds(Seconds(summary.lease_left));
  status.set_may_lead(summary.obstacle == kNone);
  status.set_obstacle(ObstacleText(summary, etcd_failure, name_key));
  const Obstacle obstacle = summary.obstacle;
  const bool unhealthy =
      obstacle == kNoEtcd || obstacle == kUnrelated || obstacle == kRecordLost || obstacle == kDeposed;
  return unhealthy ? status.obstacle() : "";
}

}  // namespace redoubt
