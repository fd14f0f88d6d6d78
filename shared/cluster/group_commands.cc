// What an operator asks of a group, and is told of it.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <absl/cleanup/cleanup.h>

#include "redoubt/v1/admin.pb.h"
#include "shared/base/poll.h"
#include "shared/base/printed_command.h"
#include "shared/cluster/group.h"
#include "shared/cluster/record_json.h"
#include "shared/sqlite/lock_holders.h"

namespace redoubt {
namespace {

// Each look reads all the locks of the machine, and one application has the whole group open.
std::vector<int> ReadersOf(const std::vector<std::shared_ptr<Governed>>& databases) {
  constexpr std::size_t kLooksMax = 16;
  std::set<int> readers;
  for (std::size_t i = 0; i < std::min(databases.size(), kLooksMax); ++i) {
    for (const int process : LockHolders(databases[i]->path())) readers.insert(process);
  }
  return {readers.begin(), readers.end()};
}

}  // namespace

std::optional<PromotionOutcome> Group::Promote(PromotionRequest request, const Listener& listener) {
  const std::lock_guard one_at_a_time(promotion_turn_);
  const std::vector<int> readers = ReadersOf(Databases());
  const absl::Cleanup cancel = [this] {
    const std::lock_guard lock(mutex_);
    core_.CancelPromotion();
    task_.Wake();
  };
  std::unique_lock lock(mutex_);
  progress_.clear();
  outcome_.reset();
  core_.BeginPromotion(BootNow(), request);
  StepLocked();
  for (;;) {
    stepped_.wait_for(lock, 50ms, [&] { return outcome_ || !progress_.empty(); });
    if (!own_failure_.empty()) throw Error(Fault::kFailed, own_failure_);
    if (!outcome_ && makeup_.places.empty()) return std::nullopt;
    std::optional<PromotionOutcome> outcome = std::exchange(outcome_, std::nullopt);
    const std::vector<std::string> lines = std::exchange(progress_, {});
    lock.unlock();
    for (const std::string& line : lines) listener(line);
    if (outcome) {
      Explain(*outcome, readers);
      return outcome;
    }
    listener("");
    lock.lock();
  }
}

void Group::Explain(PromotionOutcome& outcome, const std::vector<int>& readers) const {
  if (outcome.culprit != 0) {
    std::unique_lock lock(mutex_);
    const auto place = std::ranges::find(makeup_.places, outcome.culprit, &Place::database_id);
    const std::shared_ptr<Governed> culprit = place == makeup_.places.end() ? nullptr : place->database;
    lock.unlock();
    const std::string problem = culprit ? culprit->Problem() : "";
    outcome.error = Error(outcome.error->fault(), outcome.error->what(),
                          problem.empty() ? "see " + StatusCommandFor() : problem);
  }
  if (!outcome.took_over || readers.empty()) return;
  std::vector<std::string> names;
  names.reserve(readers.size());
  for (const int process : readers) names.push_back(DescribeProcess(process));
  outcome.lines.push_back(
      fmt::format("these processes opened the database as a standby, and must reconnect to write, if the "
                  "daemon does not restart them: {}",
                  fmt::join(names, ", ")));
}

bool Group::Forget(const std::string& name) {
  bool known = false;
  for (const std::shared_ptr<Governed>& database : Databases())
    known = database->ForgetFollower(name) || known;
  std::unique_lock lock(mutex_);
  known = core_.Forget(name) || known;
  StepLocked();
  if (stepped_.wait_for(lock, 10s, [&] { return !core_.forgetting() || makeup_.places.empty(); }))
    return known;
  throw Error(Fault::kFailed,
              fmt::format("{} cannot log that {} is gone yet", Mention(node_.name), Mention(name)),
              "see " + StatusCommandFor());
}

void Group::SetPaused(bool paused) {
  if (id_ == 0) throw Error(Fault::kFailed, fmt::format("{} has no log yet", node_.name), "ask another node");
  if (!arbiter_)
    throw Error(Fault::kUsage, fmt::format("{} runs without --etcd or --failover archive", node_.name),
                "give every member one of those");
  const std::optional<std::uint64_t> version = arbiter_->SetPaused(paused);
  const std::lock_guard lock(mutex_);
  if (version) core_.HearOfVersion(*version);
  task_.Wake();
}

std::string Group::ObstacleText(const ElectionStanding& election) const {
  if (!own_failure_.empty()) return own_failure_;
  if (std::string refusal = arbiter_->WriteObstacle(); !refusal.empty()) return refusal;
  if (election.obstacle == Obstacle::kNoArbiter || election.obstacle == Obstacle::kArbiterFull)
    return arbiter_failure_.empty() ? fmt::format("{} has not answered yet", core_.ArbiterName())
                                    : arbiter_failure_;
  return election.obstacle == Obstacle::kUnrelated ? arbiter_->AdviceOnNamesake(first_.name)
                                                   : election.explanation;
}

std::pair<std::string, std::string> Group::Problems(std::uint64_t database_id) const {
  const std::lock_guard lock(mutex_);
  if (!own_failure_.empty()) return {own_failure_, ""};
  if (!has_stepped_) return {"the node is starting", ""};
  if (arbiter_) {
    const ElectionStanding election = core_.Election();
    if (election.unhealthy || !arbiter_->WriteObstacle().empty()) return {ObstacleText(election), ""};
  }
  Standing standing = core_.StandingOf(database_id);
  return {std::move(standing.problem), std::move(standing.lesser_problem)};
}

void Group::Describe(std::uint64_t database_id, v1::DatabaseStatus& status) const {
  const std::lock_guard lock(mutex_);
  if (!has_stepped_) return;
  const Standing standing = core_.StandingOf(database_id);
  if (!status.role().empty()) status.set_state(std::string(standing.state));
  status.set_min_in_sync(standing.min_in_sync);
  if (makeup_.grouping.id != 0) {
    status.mutable_group()->set_id(IdText(id_));
    status.mutable_group()->set_name(makeup_.grouping.name);
    status.mutable_group()->set_databases(makeup_.grouping.size);
  }
  for (v1::FollowerStatus& follower : *status.mutable_followers()) {
    if (status.role() != "primary" || !follower.connected() || !follower.problem().empty() ||
        !std::ranges::contains(standing.undiallable, follower.address()))
      continue;
    follower.set_problem(fmt::format(
        "it cannot be dialled at {}, so it cannot be promoted; correct its --advertise", follower.address()));
  }
  if (!arbiter_) return;
  const ElectionStanding election = core_.Election();
  v1::ElectionStatus& described = *status.mutable_election();
  described.set_arbiter(failover_.by_bucket ? "bucket" : "etcd");
  described.set_reachable(election.reachable);
  described.set_etcd_reachable(election.reachable && !failover_.by_bucket);
  described.set_archive_in_sync(election.archived);
  described.set_leader(election.leader);
  described.set_epoch(election.epoch);
  for (const std::string& name : election.in_sync) described.add_in_sync(name);
  described.set_paused(election.paused);
  described.set_lease_seconds(Seconds(election.lease_left));
  described.set_obstacle(ObstacleText(election));
  described.set_may_lead(described.obstacle().empty());
  described.set_certificate_expires(arbiter_->CertificateExpiry());
}

}  // namespace redoubt
