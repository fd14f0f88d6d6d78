// How a primary or a standby answers peers and commands.
#include <fmt/format.h>

#include "daemon/supervisor/supervisor.h"
#include "redoubt/v1/admin.pb.h"
#include "redoubt/v1/changes.pb.h"
#include "redoubt/v1/replication.pb.h"
#include "shared/base/logging.h"
#include "shared/base/poll.h"
#include "shared/base/printed_command.h"
#include "shared/role/commands.h"

namespace redoubt {

std::string Supervisor::OwnProblem() const {
  const auto role = role_.Get();
  if (!role) return has_run_ ? "the node is changing its role" : "the node is starting";
  if (std::string missing = role->MissingFile(); !missing.empty()) return missing;
  auto [problem, lesser_problem] = coordinator_.Problems(options_.name);
  if (problem.empty()) problem = role->Problem();
  const auto open = open_.Get();
  const std::string of_archive = open && open->archiver() != nullptr ? open->archiver()->Problem() : "";
  if (problem.empty()) problem = lesser_problem;
  return problem + (problem.empty() || of_archive.empty() ? "" : ". Also, ") + of_archive;
}

void Supervisor::DescribeOwn(bool brief, v1::DatabaseStatus& status) {
  const auto open = open_.Get();
  if (!open) return;
  const Peer self = open->neighbours().Self();
  if (has_run_) status.set_role(self.is_primary ? "primary" : "standby");
  if (has_run_) status.set_state(self.is_primary ? "active" : "standby");
  open->Describe(self, brief, status);
  if (const auto role = role_.Get()) {
    role->Describe(status);
  } else {
    // It neither follows nor captures, so it may lack whatever was committed since it last did.
    const Duration unknown = open->neighbours().freshness().silence + kFreshFor;
    DescribeLag({.uncaptured = self.is_primary ? unknown : 0us, .unshipped = unknown}, status);
    status.set_lag_at_most_seconds(status.lag_seconds());
  }
  coordinator_.Describe(options_.name, status);
  if (open->archiver() != nullptr)
    open->archiver()->Describe(FromSeconds(status.lag_seconds()), *status.mutable_archive());
}

// The tenure is read last, so that it is never an earlier role's.
Footing Supervisor::footing() const {
  const std::shared_ptr<Role> role = role_.Get();
  Footing footing;
  try {
    if (role) footing = role->footing();
  } catch (const Error&) {
    // The log has failed, and the role is about to end.
  }
  footing.tenure = tenure_;
  return footing;
}

void Supervisor::Look(Glimpse& glimpse) {
  try {
    if (const std::shared_ptr<Role> role = role_.Get()) role->Look(glimpse);
  } catch (const Error&) {
    // Likewise.
  }
}

std::vector<std::string> Supervisor::KnownAddresses() const {
  const auto open = open_.Get();
  return open ? open->neighbours().KnownAddresses() : std::vector<std::string>();
}

Outcome<EpochLsa> Supervisor::Head(Duration patience) {
  const std::shared_ptr<Role> role = role_.Get();
  return role ? role->Head(0, patience) : std::unexpected(NotReady());
}

std::string Supervisor::ObstacleToShowing(EpochLsa target) {
  const std::shared_ptr<OpenDatabase> open = open_.Get();
  const std::shared_ptr<Role> role = role_.Get();
  if (!open || !role) return NotReady();
  const std::string own = redoubt::ObstacleToShowing(open->store(), *role, target);
  return own.empty() && open->audit() != nullptr ? open->audit()->ObstacleToHaving(target) : own;
}

std::string Supervisor::ObstacleToArchiving(EpochLsa target) {
  if (!options_.archive.in_use()) return ServedDatabase::ObstacleToArchiving(target);
  const std::shared_ptr<OpenDatabase> open = open_.Get();
  if (!open || open->store().Summarize().is_restored) return NotReady();
  return open->archiver()->ObstacleToHaving(target.lsa);
}

std::string Supervisor::NotReady() const { return fmt::format("{} is not ready: {}", node_.name, Problem()); }

std::shared_ptr<Role> Supervisor::RequireRole() const {
  if (auto role = role_.Get()) return role;
  throw Error(Fault::kUnreachable, NotReady());
}

void Supervisor::Dispatch(const AdmittedCall& admitted) {
  std::shared_ptr<OpenDatabase> open;
  // A command typed right after the start finds the node ready.
  PollUntil(1s, [&] { return (open = open_.Get()) != nullptr || admitted.call->Ended(); });
  if (!open) throw Error(Fault::kUnreachable, NotReady());
  if (!router_.Serve(*open, admitted))
    throw Error(Fault::kUsage, fmt::format("{} is not a table replica", node_.name), "name one with --node");
}

Router<OpenDatabase> Supervisor::Routes() {
  Router<OpenDatabase> router;
  RoutePeers(router);
  RouteCommands(router);
  return router;
}

void Supervisor::RoutePeers(Router<OpenDatabase>& router) {
  router.Answer(method::kGreet, [](OpenDatabase& open, const v1::Greeting& greeting) {
    open.neighbours().peers().Heard(FromGreeting(greeting));
    return ToGreeting(open.neighbours().Self());
  });
  router.Keep(method::kFollow, [](OpenDatabase& open, const v1::FollowMessage& hello, const auto& call) {
    open.neighbours().followers().ServeFollow(hello, call);
  });
  router.Run(method::kSeed, [](OpenDatabase& open, const v1::SeedRequest& request, Call& call) {
    open.neighbours().followers().ServeSeed(request, call);
  });
  router.Run(method::kFetchLog, [](OpenDatabase& open, const v1::FetchLogRequest& request, Call& call) {
    open.neighbours().followers().ServeFetchLog(request, call);
  });
  const auto serve_changes = [this](OpenDatabase& open, const auto& request, const auto& call) {
    // A reader that stops at the end of the log expects all that was committed before it asked.
    if (const std::shared_ptr<Role> role = role_.Get()) role->CatchUp();
    open.changes().Serve(request, call);
  };
  router.Keep(method::kChanges, serve_changes);
  router.Keep(method::kReplicate, serve_changes);
  router.Answer(method::kHead, [this](OpenDatabase& open, const v1::HeadRequest& request) {
    if (request.database_id() != open.store().control().database_id || request.hops() > kMembersMax)
      throw Error(Fault::kUnreachable, fmt::format("{} leads to no primary of this database", node_.name));
    const Outcome<EpochLsa> head = RequireRole()->Head(request.hops() + 1, kSilenceMax);
    if (!head) throw Error(Fault::kUnreachable, head.error());
    v1::HeadReply reply;
    reply.set_epoch(head->epoch);
    reply.set_end(head->lsa.byte);
    return reply;
  });
}

void Supervisor::RouteCommands(Router<OpenDatabase>& router) {
  router.Run(method::kVerify, [this](OpenDatabase& open, const v1::VerifyRequest&, Call& call) {
    const std::shared_ptr<Role> role = RequireRole();
    ServeVerify(open.ContextForRole(cancellation_.Get(), [this](const Error& error) { Fail(error); }).upkeep,
                *role, call);
  });
  router.Run(method::kPromote, [this](OpenDatabase&, const v1::PromoteRequest& request, Call& call) {
    ServePromote(request, call);
  });
  router.Run(method::kForget, [this](OpenDatabase&, const v1::ForgetRequest& request, Call& call) {
    ServeForget(request.node(), call);
  });
  router.Run(method::kFailover, [this](OpenDatabase&, const v1::FailoverRequest& request, Call& call) {
    coordinator_.GroupOf(options_.name)->SetPaused(request.pause());
    const std::string text = request.pause()
                                 ? "automatic failover is paused on all nodes, until " +
                                       DaemonCommand("failover resume", node_.address, options_.name)
                                 : "automatic failover is on";
    Say(Level::kInfo, options_.name, text);
    Tell(call, text);
  });
}

void Supervisor::ServePromote(const v1::PromoteRequest& request, Call& call) {
  const PromotionOutcome outcome =
      coordinator_.Promote(options_.name, {request.force(), request.partial()}, [&](const std::string& line) {
        if (call.Ended()) throw Error(Fault::kCancelled, "the promotion was interrupted");
        if (!line.empty()) TellProgress(call, line);
      });
  for (const std::string& line : outcome.lines) Tell(call, line);
  if (outcome.error) throw Error(*outcome.error);
}

void Supervisor::ServeForget(const std::string& name, Call& call) {
  if (name == node_.name)
    throw Error(Fault::kUsage, fmt::format("{} is this node", name), "name one of its followers");
  if (!coordinator_.GroupOf(options_.name)->Forget(name))
    throw Error(Fault::kFailed,
                fmt::format("{} has no follower named {}", Mention(node_.name), Mention(name)),
                StatusCommandFor() + " lists them");
  journal_.Note("forget", fmt::format("forgot {}", name));
  Tell(call, fmt::format("{} keeps no more log for {}, and no longer waits for it", node_.name, name));
}

}  // namespace redoubt
