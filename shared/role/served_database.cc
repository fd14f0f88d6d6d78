#include "shared/role/served_database.h"

#include "redoubt/v1/admin.pb.h"
#include "shared/base/poll.h"
#include "shared/role/commands.h"
#include "shared/rpc/message_text.h"

namespace redoubt {
namespace {

// Sorts before the journal's other subjects.
const std::string kFailureSubject = "!";

}  // namespace

ServedDatabase::ServedDatabase(const std::string& name, Path path, DatabaseHooks hooks)
    : hooks_(std::move(hooks)),
      journal_(name),
      path_(std::move(path)),
      task_([this] { TakeTurn(); },
            [this](const Error& error) { journal_.SetProblem(kFailureSubject, error.what()); }) {}

void ServedDatabase::TakeTurn() {
  const Instant start = Now();
  Duration again = retry_at_ - start;
  try {
    if (start >= retry_at_) {
      again = Tend();
      sound_since_ = std::min(sound_since_, Now());
    }
  } catch (const Error& error) {
    again = NoteFailure(error, Now() - start);
  } catch (const std::exception& error) {
    again = NoteFailure({Fault::kFailed, error.what()}, Now() - start);
  }
  if (backoff_ > Duration() && Now() - 1s >= sound_since_) {
    backoff_ = {};
    journal_.SetProblem(kFailureSubject, "");
  }
  AfterTurn();
  last_turn_ = Now();
  task_.WakeAfter(std::min(again, UntilNextSecond()));
}

Duration ServedDatabase::NoteFailure(const Error& error, Duration attempt) {
  sound_since_ = Instant::max();
  const Setback setback = Recover(error);
  if (setback == Setback::kOver) return {};
  const bool first = backoff_ == Duration();
  backoff_ = std::clamp<Duration>(2 * backoff_, 50ms, 2s);
  const Duration pause = first ? Duration() : backoff_ + std::min<Duration>(4 * attempt, 1min);
  retry_at_ = Now() + pause;
  if (error.fault() == Fault::kCancelled) return pause;
  if (setback == Setback::kAtStart && error.fault() != Fault::kFailed && journal_.Problems() != error.what())
    hooks_.refused(error);
  journal_.SetProblem(kFailureSubject, error.what());
  return pause;
}

void ServedDatabase::RetryNow() {
  retry_at_ = Now();
  task_.Wake();
}

std::string ServedDatabase::Problem() const {
  const std::string problem = journal_.Problems();
  return problem.empty() ? OwnProblem() : problem;
}

void ServedDatabase::Describe(bool brief, v1::DatabaseStatus& status) {
  if (!brief) {
    status.set_path(path_);
    journal_.Describe(status);
  }
  status.set_activity(journal_.meter().Line());
  std::string problem;
  const auto attempt = [&](const auto& part) {
    try {
      part();
    } catch (const std::exception& error) {
      if (problem.empty()) problem = error.what();
    }
  };
  attempt([&] { problem = Problem(); });
  if (problem.empty() && status.activity().empty() && Now() - last_turn_.load() > 45s)
    problem = "the daemon has stopped making progress on this database; check its disks";
  attempt([&] { DescribeOwn(brief, status); });
  status.set_healthy(problem.empty());
  status.set_problem(problem);
}

void ServedDatabase::Serve(const AdmittedCall& admitted) {
  const Subscription interrupt = stopping_.OnCancel([call = admitted.call] { call->Cancel(); });
  if (!common_router_.Serve(admitted)) Dispatch(admitted);
}

Router<> ServedDatabase::CommonRoutes() {
  Router<> router;
  router.Answer(method::kHistory, [this](const v1::HistoryRequest& request) {
    v1::NodeHistory history;
    journal_.Recall(request, history);
    MendText(history);
    return history;
  });
  router.Run(method::kWait, [this](const v1::WaitRequest& request, Call& call) {
    const Duration timeout(request.timeout_microseconds());
    const auto target = request.lsa().empty() ? std::nullopt : std::optional(ParseLsa(request.lsa()));
    const Outcome<EpochLsa> reached =
        Await(target, timeout, [&] { return call.Ended(); }, request.archived());
    if (!reached)
      throw Error(Fault::kFailed,
                  fmt::format("timed out after {}: {}", FormatDuration(timeout), reached.error()));
    Tell(call, ToString(*reached));
  });
  return router;
}

std::string ServedDatabase::ObstacleToArchiving(EpochLsa /*target*/) {
  throw Error(Fault::kUsage, "this node has no archive", "ask a primary that runs with --archive");
}

Outcome<EpochLsa> ServedDatabase::Await(std::optional<EpochLsa> target, Duration timeout,
                                        const std::function<bool()>& interrupted, bool archived) {
  const Instant start = Now();
  std::string obstacle;
  const bool done = PollUntil(timeout, [&] {
    stopping_.ThrowIfCancelled();
    if (interrupted()) throw Error(Fault::kCancelled, "the wait was interrupted");
    if (!target) {
      const Duration patience = std::max<Duration>(timeout - (Now() - start), 1ms);
      const Outcome<EpochLsa> head = Head(patience);
      // A last try that had no time to be answered must not hide the real reason.
      const bool was_cut_short = !obstacle.empty() && patience < 100ms && Now() - start >= timeout;
      if (head) target = *head;
      if (!head && !was_cut_short) obstacle = head.error();
    }
    if (target) obstacle = ObstacleToShowing(*target);
    if (target && obstacle.empty() && archived) obstacle = ObstacleToArchiving(*target);
    return target && obstacle.empty();
  });
  if (!done) return std::unexpected(obstacle);
  return *target;
}

}  // namespace redoubt
