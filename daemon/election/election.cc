#include "daemon/election/election.h"

#include <utility>

#include "daemon/election/election_status.h"
#include "daemon/election/sabotage.h"
#include "redoubt/v1/admin.pb.h"
#include "redoubt/v1/election.pb.h"
#include "shared/base/logging.h"
#include "shared/peers/peer.h"

namespace redoubt {
namespace {

// The longest --lease-ttl, so no honest peer asks for more.
constexpr Duration kPromiseMax = std::chrono::seconds(kLeaseSecondsMax);

v1::ElectionReport ToMessage(const std::string& database, const PeerReport& report) {
  v1::ElectionReport message;
  message.set_database(database);
  message.set_node(report.node.name);
  message.set_address(report.node.address);
  message.set_incarnation(report.node.incarnation);
  message.set_database_id(report.database_id);
  message.set_version(report.version);
  message.set_epoch(report.epoch);
  message.set_flushed(report.flushed.byte);
  message.set_priority(report.priority);
  message.set_primary(report.primary);
  message.set_serving(report.serving);
  message.set_candidate(report.candidate);
  message.set_standing(report.standing);
  message.set_promise_microseconds(report.promise.count());
  return message;
}

PeerReport FromMessage(const v1::ElectionReport& message) {
  CheckPeerText(message.node(), message.address());
  return {.node = {message.node(), message.address(), message.incarnation()},
          .database_id = message.database_id(),
          .version = message.version(),
          .epoch = message.epoch(),
          .flushed = {message.flushed()},
          .priority = message.priority(),
          .primary = message.primary(),
          .serving = message.serving(),
          .candidate = message.candidate(),
          .standing = message.standing(),
          .promise = Duration(std::min<std::uint64_t>(message.promise_microseconds(), kPromiseMax.count()))};
}

}  // namespace

Election::Election(const DatabaseOptions& options, const NodeContext& node, Electable& roles)
    : database_(options.name),
      node_(node),
      roles_(roles),
      keys_(options.etcd, options.name, Elector::kCallTimeout),
      elector_({options.etcd.lease_ttl, options.etcd.priority, ChosenSabotage()}, BootNow()),
      task_([this] { Step(); }, [this](const Error& error) { Fail(error); }),
      etcd_task_([this] { AskEtcd(); }, [this](const Error& error) { Fail(error); }) {}

void Election::Step() {
  CollectAnswers();
  const NodeView view = roles_.View();
  std::unique_lock lock(mutex_);
  const Decision decision = elector_.Step(BootNow(), view);
  lock.unlock();

  roles_.Obey(view, decision);
  if (decision.request) {
    lock.lock();
    request_ = decision.request;
    lock.unlock();
    etcd_task_.Wake();
  }
  SendPolls(decision.poll);
  task_.WakeAfter(decision.wake_after);
}

void Election::SendPolls(const Members& peers) {
  std::unique_lock lock(mutex_);
  const v1::ElectionReport report = ToMessage(database_, elector_.Report());
  lock.unlock();
  for (const Member& peer : peers) {
    const auto call = node_.connect(peer.address)->Start(method::kPoll, report);
    call->Finish();
    call->OnEvent(task_.Waker());
    polls_[peer.name] = {call, Now() + Elector::kCallTimeout};
  }
  for (const auto& [name, poll] : polls_) task_.WakeAfter(poll.deadline - Now());
}

void Election::CollectAnswers() {
  std::erase_if(polls_, [&](const auto& entry) {
    const auto& [name, poll] = entry;
    std::optional<PeerReport> answer;
    try {
      if (v1::ElectionReport message; poll.call->TryRead(message)) answer = FromMessage(message);
      if (!answer && Now() < poll.deadline) return false;
      if (!answer) poll.call->Cancel();
    } catch (const Error& error) {
      if (error.fault() == Fault::kUsage) Say(Level::kWarning, database_, error.what());
    }
    const std::lock_guard lock(mutex_);
    elector_.OnAnswer(name, answer);
    return true;
  });
}

void Election::AskEtcd() {
  std::unique_lock lock(mutex_);
  const std::optional<EtcdRequest> request = std::exchange(request_, std::nullopt);
  const std::uint64_t database_id = elector_.Report().database_id;
  lock.unlock();
  if (!request) return;
  std::optional<EtcdReply> reply;
  std::string failure;
  try {
    reply = keys_.Exchange(database_id, *request);
  } catch (const Error& error) {
    failure = error.what();
  }
  lock.lock();
  // While etcd refuses writes alone, requests fail and succeed by turns.
  if (failure.empty() != etcd_failure_.empty() && keys_.client().WriteObstacle().empty()) {
    Say(reply ? Level::kInfo : Level::kWarning, database_, reply ? "etcd answers again" : failure);
  }
  etcd_failure_ = failure;
  elector_.OnEtcdReply(BootNow(), reply);
  task_.Wake();
}

// With the election at a standstill the lease runs out, so stopping is safe.
void Election::Fail(const Error& error) {
  const std::lock_guard lock(mutex_);
  own_failure_ = fmt::format("the election has stopped: {}; restart the daemon", error.what());
  Say(Level::kError, database_, own_failure_);
}

v1::ElectionReport Election::ServePoll(const v1::ElectionReport& request) {
  const PeerReport poll = FromMessage(request);
  std::unique_lock lock(mutex_);
  if (!own_failure_.empty()) throw Error(Fault::kFailed, own_failure_);
  const PeerReport answer = elector_.OnPoll(BootNow(), poll);
  lock.unlock();
  if (poll.epoch > answer.epoch) task_.Wake();
  return ToMessage(database_, answer);
}

v1::Report Election::ServeFailover(const v1::FailoverRequest& request) {
  const bool pause = request.pause();
  keys_.SetPaused(RequireDatabaseId(), pause);
  v1::Report report;
  report.set_text(pause ? "automatic failover is paused on all nodes, until `redoubt failover resume`"
                        : "automatic failover is on");
  Say(Level::kInfo, database_, report.text());
  return report;
}

EtcdState Election::ReadEtcd() { return keys_.Read(RequireDatabaseId()); }

std::uint64_t Election::RequireDatabaseId() const {
  const std::lock_guard lock(mutex_);
  if (const std::uint64_t id = elector_.Report().database_id; id != 0) return id;
  throw Error(Fault::kFailed, fmt::format("{} has no log yet", node_.name), "ask another node");
}

ElectionSummary Election::Summary() const {
  const std::lock_guard lock(mutex_);
  return elector_.Summary();
}

std::string Election::Describe(v1::ElectionStatus& status) const {
  const std::lock_guard lock(mutex_);
  std::string problem = DescribeElection(elector_.Summary(), etcd_failure_, keys_.NameKey(), status);
  status.set_certificate_expires(keys_.client().CertificateExpiry());
  std::string failure = own_failure_.empty() ? keys_.client().WriteObstacle() : own_failure_;
  if (failure.empty()) return problem;
  status.set_may_lead(false);
  status.set_obstacle(failure);
  return failure;
}

}  // namespace redoubt
