#include "shared/cluster/group.h"

#include "redoubt/v1/election.pb.h"
#include "shared/base/crash_point.h"
#include "shared/base/logging.h"
#include "shared/cluster/report_message.h"

namespace redoubt {

struct Group::OpenPoll {
  std::shared_ptr<ClientCall<v1::GroupReport, v1::GroupReport>> call;
  Instant deadline;
};

Group::Group(const NodeContext& node, std::uint64_t id, const FailoverOptions& failover, Waker regroup)
    : node_(node),
      id_(id),
      failover_(failover),
      regroup_(std::move(regroup)),
      arbiter_(OpenArbiter(failover, id, node.name)),
      core_({node.name, node.address, ThisRun(), id, failover.in_use(), failover.lease_ttl, failover.priority,
             ChosenSabotage(), failover.by_bucket},
            BootNow()),
      // A lease must be renewed however many databases are recovering.
      task_(
          Lane::kCalls, [this] { Step(); }, [this](const Error& error) { Fail(error); }),
      arbiter_task_([this] { AskArbiter(); }, [this](const Error& error) { Fail(error); }) {}

Group::~Group() {
  task_.Stop();
  arbiter_task_.Stop();
}

void Group::Assign(Makeup makeup) {
  const std::lock_guard lock(mutex_);
  const auto same = [](const Place& one, const Place& other) {
    return one.database == other.database && one.database_id == other.database_id &&
           one.logged == other.logged && one.known == other.known && one.regroup == other.regroup;
  };
  if (std::ranges::equal(makeup.places, makeup_.places, same) && makeup.complete == makeup_.complete &&
      makeup.whole == makeup_.whole && makeup.lost == makeup_.lost)
    return;
  makeup_ = std::move(makeup);
  for (const Place& place : makeup_.places) place.database->ReportTo(task_.Waker());
  stepped_.notify_all();
  task_.Wake();
}

void Group::Release(const Governed& database, bool complete) {
  const std::lock_guard lock(mutex_);
  if (std::erase_if(makeup_.places, [&](const Place& place) { return place.database.get() == &database; }) ==
      0)
    return;
  makeup_.whole = false;
  makeup_.complete = makeup_.complete && complete;
  stepped_.notify_all();
}

Group::Readiness Group::readiness() const {
  const std::lock_guard lock(mutex_);
  return readiness_;
}

std::vector<std::shared_ptr<Governed>> Group::Databases() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Governed>> databases;
  databases.reserve(makeup_.places.size());
  for (const Place& place : makeup_.places) databases.push_back(place.database);
  return databases;
}

void Group::Step() {
  CollectAnswers();
  const std::lock_guard lock(mutex_);
  StepLocked();
}

GroupView Group::Look() {
  GroupView view{.grouping = makeup_.grouping,
                 .whole = makeup_.whole,
                 .complete = makeup_.complete,
                 .lost = makeup_.lost,
                 .contacts = makeup_.contacts,
                 .arbiter_is_full = arbiter_ && !arbiter_->WriteObstacle().empty()};
  bool moved = false;
  for (const Place& place : makeup_.places) {
    DatabaseView& database = view.databases.emplace_back(place.database->View());
    database.regroup = place.regroup;
    moved = moved || database.id() != place.database_id || database.membership().group != place.logged ||
            database.known() != place.known;
    // One that has just got its first log stays unknown here, until it is placed in its own group.
    if (database.id() != place.database_id) database = {{database.copy.name}, std::make_shared<Lineage>()};
  }
  if (moved) regroup_();
  return view;
}

void Group::StepLocked() {
  if (makeup_.places.empty() || !own_failure_.empty()) return;
  GroupView view = Look();
  first_ = view.databases.front().copy;
  Decision decision = core_.Step(BootNow(), std::move(view));
  has_stepped_ = true;
  for (std::size_t i = 0; i < makeup_.places.size(); ++i) {
    Governed& database = *makeup_.places[i].database;
    database.Obey(decision.databases[i]);
    for (const Note& note : decision.notes) database.Note(note.kind, note.text);
  }
  if (decision.request) {
    request_ = std::move(decision.request);
    arbiter_task_.Wake();
  }
  SendPolls(decision.polls);
  task_.WakeAfter(decision.wake_after);

  progress_.insert(progress_.end(), decision.promotion_progress.begin(), decision.promotion_progress.end());
  if (decision.promotion_outcome) outcome_ = std::move(decision.promotion_outcome);
  stepped_.notify_all();

  if (makeup_.grouping.id == 0 && !makeup_.places.front().wanted) return;
  const bool settled = id_ != 0 && core_.Settled();
  const Readiness now{settled, settled && core_.MayMove()};
  if (std::exchange(readiness_, now) != now) regroup_();
}

void Group::SendPolls(const std::vector<std::string>& addresses) {
  if (addresses.empty()) return;
  const PeerReport report = core_.MakeReport();
  if (report.asks == Handover::kNow) CrashPoint("step-down-asking");
  const v1::GroupReport message = ToMessage(report);
  for (const std::string& address : addresses) {
    const auto call = node_.connect(address)->Start(method::kExchange, message);
    call->Finish();
    call->OnEvent(task_.Waker());
    polls_[address] = std::make_shared<OpenPoll>(OpenPoll{call, Now() + Core::kCallTimeout});
  }
  task_.WakeAfter(Core::kCallTimeout);
}

void Group::CollectAnswers() {
  std::unique_lock lock(mutex_);
  const auto polls = polls_;
  lock.unlock();
  for (const auto& [address, poll] : polls) {
    SharedReport answer;
    try {
      if (v1::GroupReport message; poll->call->TryRead(message)) answer = Examine(FromMessage(message));
      if (!answer && Now() < poll->deadline) {
        task_.WakeAfter(poll->deadline - Now());
        continue;
      }
      if (!answer) poll->call->Cancel();
    } catch (const Error&) {
      // To the core, a node that fails is one that does not answer.
    }
    lock.lock();
    polls_.erase(address);
    core_.OnAnswer(BootNow(), address, std::move(answer));
    lock.unlock();
  }
}

SharedReport Group::Examine(PeerReport report) const {
  std::unique_lock lock(mutex_);
  std::vector<std::pair<std::shared_ptr<Governed>, Copy*>> pairs;
  for (Copy& copy : report.copies) {
    const auto place = std::ranges::lower_bound(makeup_.places, copy.database_id, {}, &Place::database_id);
    if (copy.has_log() && place != makeup_.places.end() && place->database_id == copy.database_id)
      pairs.emplace_back(place->database, &copy);
  }
  lock.unlock();
  for (const auto& [database, copy] : pairs) copy->strays = database->Strays(report.name, *copy);
  return std::make_shared<const PeerReport>(std::move(report));
}

std::optional<PeerReport> Group::Answer(PeerReport poll) {
  const SharedReport examined = Examine(std::move(poll));
  const std::lock_guard lock(mutex_);
  if (!own_failure_.empty()) throw Error(Fault::kFailed, own_failure_);
  if (makeup_.places.empty()) return std::nullopt;
  core_.OnPoll(BootNow(), examined);
  StepLocked();
  return core_.AnswerTo(*examined);
}

void Group::AskArbiter() {
  std::unique_lock lock(mutex_);
  const std::optional<ArbiterRequest> request = std::exchange(request_, std::nullopt);
  const Copy first = first_;
  lock.unlock();
  if (!request) return;
  std::optional<ArbiterReply> reply;
  std::string failure;
  try {
    reply = arbiter_->Exchange(*request, first);
  } catch (const Error& error) {
    failure = error.what();
  }
  lock.lock();
  // While etcd refuses writes alone, requests fail and succeed by turns.
  if (failure.empty() != arbiter_failure_.empty() && arbiter_->WriteObstacle().empty())
    Say(reply ? Level::kInfo : Level::kWarning, first.name,
        reply ? fmt::format("{} answers again", core_.ArbiterName()) : failure);
  arbiter_failure_ = failure;
  core_.OnArbiterReply(BootNow(), reply);
  StepLocked();
}

// With the group at a standstill the lease runs out, so stopping is safe.
void Group::Fail(const Error& error) {
  const std::lock_guard lock(mutex_);
  own_failure_ =
      fmt::format("this node decides nothing more about its roles: {}; restart the daemon", error.what());
  Say(Level::kError, first_.name, own_failure_);
  stepped_.notify_all();
}

}  // namespace redoubt
