// How a primary or a standby answers peers and commands.

#include <fmt/format.h>

#include "daemon/database/commands.h"
#include "daemon/database/running.h"
#include "daemon/roles/primary_role.h"
#include "daemon/roles/promotion.h"
#include "redoubt/v1/admin.pb.h"
#include "redoubt/v1/changes.pb.h"
#include "redoubt/v1/election.pb.h"
#include "redoubt/v1/replication.pb.h"
#include "shared/base/poll.h"

namespace redoubt {

void Supervisor::Serve(const AdmittedCall& admitted) {
  const Subscription interrupt = stopping_.OnCancel([call = admitted.call] { call->Cancel(); });
  std::shared_ptr<Running> running;
  // A command typed right after the start finds the node ready.
  PollUntil(1s, [&] { return (running = running_.Get()) != nullptr || admitted.call->Ended(); });
  if (!running) throw Error(Fault::kUnreachable, fmt::format("{} is not ready: {}", node_.name, Problem()));
  if (!router_.Serve(*running, admitted))
    throw Error(Fault::kUsage, fmt::format("{} is not a table replica", node_.name), "name one with --node");
}

Router<Supervisor::Running> Supervisor::Routes() {
  Router<Running> router;
  RoutePeers(router);
  RouteCommands(router);
  return router;
}

void Supervisor::RoutePeers(Router<Running>& router) {
  router.Answer(method::kGreet, [](Running& running, const v1::Greeting& greeting) {
    running.site.peers.Heard(FromGreeting(greeting));
    return ToGreeting(running.site.Self());
  });
  router.Keep(method::kFollow, [](Running& running, const v1::FollowMessage& hello, const auto& call) {
    running.site.followers.ServeFollow(hello, call);
  });
  router.Run(method::kSeed, [](Running& running, const v1::SeedRequest& request, Call& call) {
    running.site.followers.ServeSeed(request, call);
  });
  router.Run(method::kFetchLog, [](Running& running, const v1::FetchLogRequest& request, Call& call) {
    running.site.followers.ServeFetchLog(request, call);
  });
  const auto serve_changes = [this](Running& running, const auto& request, const auto& call) {
    // A reader that stops at the end of the log expects all that was committed before it asked.
    if (const auto primary = std::dynamic_pointer_cast<PrimaryRole>(role_.Get())) primary->CatchUp();
    running.site.changes.Serve(request, call);
  };
  router.Keep(method::kChanges, serve_changes);
  router.Keep(method::kReplicate, serve_changes);
  router.Answer(method::kHead, [this](Running& running, const v1::HeadRequest& request) {
    return ServeHead(running.site, request);
  });
  router.Run(method::kStepDown, [this](Running& running, const v1::StepDownRequest& request, Call& call) {
    ServeStepDown(running.site, request, call);
  });
  router.Answer(method::kPoll, [this](Running& running, const v1::ElectionReport& report) {
    return RequireElection(running).ServePoll(report);
  });
}

void Supervisor::RouteCommands(Router<Running>& router) {
  router.Run(method::kWait, [this](Running& running, const v1::WaitRequest& request, Call& call) {
    const auto shows = [&](EpochLsa target) {
      return Shows(running.site, *RequireRole(), target) && (!running.audit || running.audit->Has(target));
    };
    ServeWait(request, call, {[&] { return RequireRole()->Head(0); }, shows});
  });
  router.Run(method::kVerify, [this](Running& running, const v1::VerifyRequest&, Call& call) {
    ServeVerify(running.site, *RequireRole(), call);
  });
  router.Run(method::kPromote, [this](Running& running, const v1::PromoteRequest& request, Call& call) {
    const std::lock_guard one_at_a_time(promotion_mutex_);
    Promote(
        {running.site, [this] { return role_.Get(); }, running.election ? &*running.election : nullptr, call},
        request.force());
  });
  router.Run(method::kForget, [this](Running& running, const v1::ForgetRequest& request, Call& call) {
    ServeForget(running.site, request.node(), call);
  });
  router.Answer(method::kFailover, [this](Running& running, const v1::FailoverRequest& request) {
    return RequireElection(running).ServeFailover(request);
  });
}

Election& Supervisor::RequireElection(Running& running) const {
  if (running.election) return *running.election;
  throw Error(Fault::kUsage, fmt::format("{} runs without --etcd", node_.name),
              "give every member the same --etcd");
}

v1::HeadReply Supervisor::ServeHead(Site& site, const v1::HeadRequest& asked) {
  if (asked.database_id() != site.store.control().database_id || asked.hops() > kMembersMax) {
    throw Error(Fault::kUnreachable, fmt::format("{} leads to no primary of this database", node_.name));
  }
  const EpochLsa head = RequireRole()->Head(asked.hops() + 1);
  v1::HeadReply reply;
  reply.set_epoch(head.epoch);
  reply.set_end(head.lsa.byte);
  return reply;
}

void Supervisor::ServeStepDown(Site& site, const v1::StepDownRequest& asked, Call& call) {
  CheckPeerText(asked.successor(), asked.address());
  const std::lock_guard turn(turn_);
  const auto primary = std::dynamic_pointer_cast<PrimaryRole>(role_.Get());
  if (!primary && site.Self().is_primary) {
    throw Error(Fault::kRefused, fmt::format("{} cannot hand over: {}", node_.name, Problem()),
                "or stop its application, and run `redoubt promote --force` here");
  }
  if (!primary)
    throw Error(Fault::kRefused, fmt::format("{} is no longer the primary", node_.name),
                "see `redoubt status`");
  site.wake();  // For after this turn.
  v1::StepDownReply reply;
  reply.set_end(primary->StepDown(asked, call).byte);
  call.Write(reply);
}

void Supervisor::ServeForget(Site& site, const std::string& name, Call& call) {
  if (name == node_.name)
    throw Error(Fault::kUsage, fmt::format("{} is this node", name), "name one of its followers");
  bool known = site.followers.Forget(name);
  known = site.changes.Forget(name) || known;
  known = site.peers.Forget(name) || known;
  if (site.Self().is_primary) {
    const std::lock_guard turn(turn_);
    const auto primary = std::dynamic_pointer_cast<PrimaryRole>(RequireRole());
    known = (primary && primary->RemoveMember(name)) || known;
    site.wake();
  }
  if (!known)
    throw Error(Fault::kFailed, fmt::format("{} has no follower named {}", node_.name, name),
                "`redoubt status` lists them");
  journal_.Note("forget", fmt::format("forgot {}", name));
  Tell(call, fmt::format("{} keeps no more log for {}, and no longer waits for it", node_.name, name));
}

}  // namespace redoubt
