#include "daemon/roles/promotion.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "daemon/database/commands.h"
#include "daemon/roles/primary_role.h"
#include "daemon/roles/standby_role.h"
#include "redoubt/v1/replication.pb.h"
#include "shared/base/crash_point.h"
#include "shared/base/poll.h"
#include "shared/sqlite/lock_holders.h"

namespace redoubt {
namespace {

constexpr Duration kStepPatience = 5s, kStepDownPatience = 40s;

class Promotion {
 public:
  explicit Promotion(const PromotionContext& context)
      : context_(context), site_(context.site), opened_before_(site_.epochs_opened) {}

  ~Promotion() {
    site_.intent.Update([](Intent& intent) {
      intent.promoting = intent.undelayed = intent.forced = false;
      intent.answered.clear();
      if (intent.stand_on == 0) intent.open_epoch = 0;
    });
    if (site_.state() == RoleState::kToBeActive && site_.Self().lineage().successor != site_.node.name)
      site_.Apply(RoleEvent::kAbandoned);
    site_.wake();
  }

  void Run(bool force) {
    const auto ready = [&] { return context_.role() != nullptr && site_.state() != RoleState::kToBeStandby; };
    const auto failing = [&] {
      return Now() > started_ + kStepPatience && !context_.role() && !site_.journal.Problems().empty() &&
             site_.journal.meter().Line().empty();
    };
    Await(kStepDownPatience, [&] { return ready() || failing(); });
    if (failing() || Now() > started_ + kStepDownPatience)
      throw Error(Fault::kFailed, "this node is not running in any role", Obstacle());
    if (const std::string missing = site_.MissingElection(); !missing.empty())
      throw Error(Fault::kRefused, missing);
    if (site_.Self().is_primary) return Reassert(force);
    if (!Await(kStepPatience,
               [&] { return With<Role>([](Role& role) { return role.database() != nullptr; }); })) {
      throw Error(Fault::kRefused, "this node has no complete copy of the database, so it cannot be promoted",
                  "promote another standby; if there is none and this file is sound, stop the daemon, run "
                  "`redoubt release` on it, and serve it afresh");
    }
    if (context_.election != nullptr) context_.election->ReadEtcd();
    site_.Apply(RoleEvent::kPromoteAsked);
    Want([](Intent& intent) { intent.promoting = true; });
    const std::vector<int> readers = LockHolders(site_.options.path);

    force ? SwitchOverOrForce() : SwitchOver(AskAround());
    Conclude(readers);
  }

 private:
  // False if the role is not of that kind.
  template <typename Kind>
  bool With(const std::function<bool(Kind&)>& test) const {
    const auto role = std::dynamic_pointer_cast<Kind>(context_.role());
    return role && test(*role);
  }

  bool Await(Duration patience, const std::function<bool()>& condition) const {
    return PollUntil(patience, [&] {
      if (context_.call.Ended()) throw Error(Fault::kCancelled, "the promotion was interrupted");
      return condition();
    });
  }

  // For work of any length, as long as `position` moves.
  bool AwaitWhileMoving(const std::function<Lsa()>& position, const std::function<bool()>& condition) const {
    StallWatch watch;
    Await(Duration::max(), [&] { return condition() || watch.Stalled(position(), true, kStepDownPatience); });
    return condition();
  }

  void Want(const std::function<void(Intent&)>& change) {
    site_.intent.Update(change);
    site_.wake();
  }

  bool Opened() const { return site_.epochs_opened != opened_before_; }
  bool Writable() const {
    return With<PrimaryRole>([](PrimaryRole& role) { return role.writable(); });
  }
  std::string Obstacle() const {
    const auto role = context_.role();
    const std::string problem = role ? role->Problem() : site_.journal.Problems();
    return problem.empty() ? "see `redoubt status`" : problem;
  }
  Lsa Applied() const {
    const auto role = context_.role();
    return role ? role->Applied() : Lsa();
  }

  // The related nodes that answer. A later epoch may name members that this node has not heard of.
  std::vector<Sighting> AskAround() {
    const std::vector<std::string> addresses = site_.KnownAddresses();
    std::vector<Sighting> answers = site_.peers.AskAndWait(addresses);
    if (site_.KnownAddresses() != addresses) answers = site_.peers.AskAndWait(site_.KnownAddresses());
    const Peer self = site_.Self();
    std::erase_if(answers, [&](const Sighting& answer) {
      return answer.peer->name == self.name ||
             Compare(self.lineage(), answer.peer->lineage()) == Kinship::kUnrelated;
    });
    return answers;
  }

  void Reassert(bool force) {
    if (Writable() || (!force && Await(1s, [&] { return Writable(); }))) {
      return Tell(context_.call, fmt::format("{} is already the primary", site_.node.name));
    }
    if (!force)
      throw Error(Fault::kRefused, "this node is already the primary, but takes no writes", Obstacle());
    const std::vector<Sighting> answers = AskAround();
    const Peer self = site_.Self();
    const auto is_newer = [&](const Sighting& answer) {
      return Compare(self.lineage(), answer.peer->lineage()) == Kinship::kNewer;
    };
    if (std::ranges::any_of(answers, is_newer)) {
      throw Error(Fault::kRefused, "another node has been promoted meanwhile, and this one is rejoining it",
                  "run `redoubt promote` here once it has");
    }
    OpenByForce(answers);
    Conclude({});
  }

  void SwitchOver(const std::vector<Sighting>& answers) {
    const Peer self = site_.Self();
    const Sighting* primary = nullptr;
    for (const Sighting& answer : answers) {
      const std::uint32_t least =
          (primary != nullptr ? primary->peer->lineage() : self.lineage()).current().number;
      if (answer.peer->is_primary && answer.peer->lineage().current().number >= least) primary = &answer;
    }
    if (primary != nullptr) {
      RequestStepDown(*primary);
    } else if (!std::ranges::any_of(
                   answers,
                   [&](const Sighting& answer) { return answer.peer->lineage().successor == self.name; }) &&
               !Opened()) {
      throw Error(Fault::kUnreachable,
                  fmt::format("the primary, {}, cannot be reached", self.lineage().current().primary),
                  "if it is lost, and cannot be taking writes, run `redoubt promote --force`");
    }
    if (!AwaitWhileMoving([&] { return Applied(); }, [&] { return Opened(); })) {
      throw Error(Fault::kFailed,
                  "the primary has stepped down, but this node has not taken over: " + Obstacle(),
                  "run `redoubt promote --force` here");
    }
  }

  void SwitchOverOrForce() {
    const auto has_primary = [](const std::vector<Sighting>& answers) {
      return std::ranges::any_of(answers, [](const Sighting& answer) { return answer.peer->is_primary; });
    };
    const auto latest_epoch = [](const std::vector<Sighting>& answers) {
      std::uint32_t latest = 0;
      for (const Sighting& answer : answers)
        latest = std::max(latest, answer.peer->lineage().current().number);
      return latest;
    };
    std::vector<Sighting> answers = AskAround();
    for (bool moved_on = true; moved_on && !Opened();) {
      try {
        return SwitchOver(answers);
      } catch (const Error& error) {
        if (error.fault() == Fault::kCancelled) throw;
        if (has_primary(answers))
          TellProgress(context_.call, fmt::format("a switchover failed: {}", error.what()));
      }
      // Another promotion may be under way. Its winner can step down, and need not be deposed.
      const bool successor_answers = std::ranges::any_of(answers, [&](const Sighting& answer) {
        return answer.peer->name == site_.Self().lineage().successor ||
               answer.peer->name == answer.peer->lineage().successor;
      });
      if (!has_primary(answers) && !successor_answers) break;
      const std::uint32_t before = latest_epoch(answers);
      moved_on = Await(1s, [&] { return latest_epoch(answers = AskAround()) > before; });
    }
    if (!Opened()) Force(answers);
  }

  void RequestStepDown(const Sighting& primary) {
    const std::string& name = primary.peer->name;
    const std::uint64_t epoch_id = primary.peer->lineage().current().id;
    const auto follows_it = [&](StandbyRole& role) {
      const Upstream::State upstream = role.upstream();
      return upstream.connected && upstream.peer->name == name && role.database() != nullptr;
    };
    if (!Await(kStepPatience, [&] { return With<StandbyRole>(follows_it); })) {
      throw Error(Fault::kFailed, fmt::format("this node is not following {}", name), Obstacle());
    }

    const std::shared_ptr<Channel> channel = site_.node.connect(primary.address);
    v1::StepDownRequest request;
    request.set_database(site_.options.name);
    request.set_successor(site_.node.name);
    request.set_address(site_.node.address);
    request.set_epoch_id(epoch_id);
    request.set_only_check(true);
    v1::StepDownReply reply = channel->Ask(method::kStepDown, request, kStepDownPatience);

    DropDelay();
    CatchUp(*channel);
    request.set_only_check(false);
    CrashPoint("step-down-asking");
    const auto call = channel->Start(method::kStepDown, request);
    call->Finish();
    try {
      if (!Await(kStepDownPatience, [&] { return call->TryRead(reply) || Opened(); }))
        throw Error(Fault::kUnreachable, "it does not answer");
    } catch (const Error& error) {
      if (error.fault() != Fault::kUnreachable) throw;
      if (Await(1s, [&] { return Opened(); })) return;
      throw Error(Fault::kUnreachable,
                  fmt::format("{} was lost while it was asked to step down: {}", name, error.what()),
                  "start it and run `redoubt promote` again or, if it is gone, `redoubt promote --force`");
    }
    CrashPoint("step-down-answered");
  }

  // Writes pause until this node has applied the step-down, so it gets close first.
  void CatchUp(Channel& primary) {
    for (int round = 0; round < 5; ++round) {
      const Instant start = Now();
      const EpochLsa head = AskForHead(primary, site_.options.name, site_.store.control().database_id, 0);
      if (!AwaitWhileMoving([&] { return Applied(); }, [&] { return Applied() >= head.lsa; })) {
        throw Error(Fault::kFailed, "this node does not catch up with the primary", Obstacle());
      }
      if (Now() - start < 50ms) return;
    }
  }

  void DropDelay() {
    if (site_.options.delay == Duration() || site_.intent.Get().undelayed) return;
    const LogState state = site_.Self().log;
    TellProgress(context_.call, fmt::format("this standby has a delay of {}, and is about to apply all that "
                                            "it has held back: {} of log, up to the commit of {}",
                                            FormatDuration(site_.options.delay),
                                            FormatSize(BytesBetween(Applied(), state.end.lsa)),
                                            FormatTime(state.commit.time)));
    Want([](Intent& intent) { intent.undelayed = true; });
  }

  void Force(const std::vector<Sighting>& answers) {
    for (const Sighting& answer : answers) FetchFrom(*answer.peer);
    DropDelay();
    Peer self = site_.Self();
    const Lsa received = self.log.commit.lsa;
    OpenByForce(answers);
    // Commits that it could not apply are set aside on the way.
    if (const Lsa start = site_.Self().lineage().current().start; start < received)
      self.log.commit = AnalyzeLog(site_.store.folder().log(), start).value_or(self.log).commit;

    const Lineage& lineage = self.lineage();
    const Member* const member = lineage.membership.Find(self.name);
    const bool in_sync = self.log.commit.lsa == received && member != nullptr && member->in_sync &&
                         member->incarnation == self.incarnation;
    Tell(
        context_.call,
        fmt::format(
            "the last commit here is {}, of {}; any that {} made later are missing{}, and are saved as SQL "
            "when it rejoins",
            ToString(self.log.commit.position()), FormatTime(self.log.commit.time), lineage.current().primary,
            in_sync ? " (none that the guard acknowledged, unless this node had been forgotten)" : ""));
  }

  // The role turns to whoever is further on by itself.
  void FetchFrom(const Peer& peer) {
    const auto is_further = [&] {
      const Peer self = site_.Self();
      const Kinship kinship = Compare(self.lineage(), peer.lineage());
      return kinship == Kinship::kNewer || (kinship == Kinship::kSame && peer.log.end.lsa > self.log.end.lsa);
    };
    if (!peer.has_log() || !is_further()) return;
    TellProgress(context_.call, fmt::format("fetching log from {}, which is further on", peer.name));
    StallWatch watch;
    Await(Duration::max(), [&] {
      return !is_further() ||
             watch.Stalled(site_.Self().log.end.lsa, site_.journal.meter().Line().empty(), kStepPatience);
    });
    if (is_further())
      TellProgress(context_.call, fmt::format("not all of the log of {} could be fetched", peer.name));
  }

  void OpenByForce(const std::vector<Sighting>& answers) {
    // A successor that does not answer may have opened the next epoch.
    const auto next_after = [&](const Lineage& lineage) {
      return lineage.current().number +
             (lineage.successor.empty() || lineage.successor == site_.node.name ? 1 : 2);
    };
    std::uint32_t epoch = next_after(site_.Self().lineage());
    for (const Sighting& answer : answers) epoch = std::max(epoch, next_after(answer.peer->lineage()));
    Want([&](Intent& intent) {
      intent.promoting = true;
      for (const Sighting& answer : answers) intent.answered.insert(answer.peer->name);
      intent.forced = true;
      if (context_.election == nullptr) intent.open_epoch = epoch;
    });

    StallWatch watch;
    const Duration patience =
        context_.election != nullptr ? 3 * site_.options.etcd.lease_ttl + kStepPatience : kStepDownPatience;
    Await(Duration::max(), [&] {
      return Opened() || watch.Stalled(Applied(), true, patience) ||
             (site_.Self().is_primary && Now() > started_ + patience);
    });
    if (Opened()) return;
    throw Error(Fault::kFailed, "this node could not open an epoch",
                context_.election != nullptr
                    ? "etcd must answer, and the primary's lease must have run out: stop that node"
                    : Obstacle());
  }

  void Conclude(const std::vector<int>& readers) {
    // Another promotion may follow this one at once.
    if (!Await(kStepDownPatience, [&] { return Writable() || !site_.Self().is_primary; })) {
      throw Error(Fault::kFailed, "this node is the primary, but takes no writes yet", Obstacle());
    }
    Tell(context_.call, fmt::format("{} is the primary, in epoch {}", site_.node.name,
                                    site_.Self().lineage().current().number));
    if (readers.empty()) return;
    std::vector<std::string> names;
    names.reserve(readers.size());
    for (const int process : readers) names.push_back(DescribeProcess(process));
    Tell(context_.call,
         fmt::format("these processes opened the database as a standby, and must reconnect to write: {}",
                     fmt::join(names, ", ")));
  }

  const PromotionContext& context_;
  Site& site_;
  const std::uint32_t opened_before_;
  const Instant started_ = Now();
};

}  // namespace

void Promote(const PromotionContext& context, bool force) { Promotion(context).Run(force); }

}  // namespace redoubt
