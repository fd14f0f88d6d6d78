// How a primary or a standby answers peers and commands.

#include <fmt/format.h>

#include "applier/rows/commit_stream.h"
#include "daemon/database/commands.h"
#include "daemon/database/running.h"
#include "daemon/roles/primary_role.h"
#include "daemon/roles/promotion.h"
#include "redoubt/v1/admin.pb.h"
#include "redoubt/v1/replication.pb.h"
#include "shared/base/poll.h"
#include "shared/rpc/request.h"

namespace redoubt {

void Supervisor::Serve(const std::string& method, const std::string& request,
                       const std::shared_ptr<Call>& call) {
  const Subscription interrupt = stopping_.OnCancel([call] { call->Cancel(); });
  std::shared_ptr<Running> running;
  // A command typed right after the start finds the node ready.
  PollUntil(1s, [&] { return (running = running_.Get()) != nullptr || call->Ended(); });
  if (!running) throw Error(Fault::kUnreachable, fmt::format("{} is not ready: {}", node_.name, Problem()));
  Site& site = running->site;

  if (method == kGreetMethod) {
    site.peers.Heard(FromGreeting(ParseRequest<v1::Greeting>(request)));
    call->Write(ToGreeting(site.Self()));
  } else if (method == kFollowMethod) {
    return site.followers.ServeFollow(request, call);
  } else if (method == kSeedMethod) {
    return site.followers.ServeSeed(request, *call);
  } else if (method == kFetchLogMethod) {
    return site.followers.ServeFetchLog(request, *call);
  } else if (method == kChangesMethod || method == kReplicateMethod) {
    // A reader that stops at the end of the log expects all that was committed before it asked.
    if (const auto primary = std::dynamic_pointer_cast<PrimaryRole>(role_.Get())) primary->CatchUp();
    return site.changes.Serve(method, request, call);
  } else if (method == kHeadMethod) {
    const auto asked = ParseRequest<v1::HeadRequest>(request);
    if (asked.database_id() != site.store.control().database_id || asked.hops() > kMembersMax) {
      throw Error(Fault::kUnreachable, fmt::format("{} leads to no primary of this database", node_.name));
    }
    const EpochLsa head = RequireRole()->Head(asked.hops() + 1);
    v1::HeadReply reply;
    reply.set_epoch(head.epoch);
    reply.set_end(head.lsa.byte);
    call->Write(reply);
  } else if (method == kStepDownMethod) {
    ServeStepDown(site, request, *call);
  } else if (method == kPollMethod || method == kFailoverMethod) {
    if (!running->election)
      throw Error(Fault::kUsage, fmt::format("{} runs without --etcd", node_.name),
                  "give every member the same --etcd");
    return method == kPollMethod ? running->election->ServePoll(request, *call)
                                 : running->election->ServeFailover(request, *call);
  } else {
    ServeAdmin(*running, method, request, *call);
  }
  call->Finish();
}

void Supervisor::ServeAdmin(Running& running, const std::string& method, const std::string& request,
                            Call& call) {
  Site& site = running.site;
  if (method == kWaitMethod) {
    ServeWait(request, call,
              {[&] { return RequireRole()->Head(0); },
               [&](EpochLsa target) {
                 return Shows(site, *RequireRole(), target) && (!running.audit || running.audit->Has(target));
               }});
  } else if (method == kVerifyMethod) {
    ServeVerify(site, *RequireRole(), call);
  } else if (method == kPromoteMethod) {
    const std::lock_guard one_at_a_time(promotion_mutex_);
    Promote({site, [this] { return role_.Get(); }, running.election ? &*running.election : nullptr, call},
            ParseRequest<v1::PromoteRequest>(request).force());
  } else if (method == kForgetMethod) {
    ServeForget(site, request, call);
  } else if (method == kReloadMethod) {
    throw Error(Fault::kUsage, fmt::format("{} is not a table replica", node_.name), "name one with --node");
  } else {
    throw Error(Fault::kUsage, "the daemon knows no such call",
                "use the same version of redoubt on both sides");
  }
}

void Supervisor::ServeStepDown(Site& site, const std::string& request, Call& call) {
  const auto asked = ParseRequest<v1::StepDownRequest>(request);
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

void Supervisor::ServeForget(Site& site, const std::string& request, Call& call) {
  const std::string name = ParseRequest<v1::ForgetRequest>(request).node();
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
