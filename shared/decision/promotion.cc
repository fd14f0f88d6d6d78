// `redoubt promote`, a stage at a time. It tries a switchover first, also with --force.
#include <fmt/format.h>

#include "shared/base/printed_command.h"
#include "shared/base/units.h"
#include "shared/decision/core.h"

namespace redoubt {
namespace {

constexpr Duration kStepPatience = 5s, kLongPatience = 40s;
constexpr int kCatchUpRoundsMax = 5;
constexpr const char* kPartialCondition = "the primary is down and stays down, and the rest are given up";
constexpr const char* kPartialAction = "promote --force --partial";

using Stage = Promotion::Stage;

const DatabaseView* FirstThat(const GroupView& view, const auto& test) {
  const auto found = std::ranges::find_if(view.databases, test);
  return found == view.databases.end() ? nullptr : &*found;
}

// What goes before a line about one database of several.
std::string Heading(const GroupView& view, const DatabaseView& database) {
  return view.databases.size() == 1 ? "" : Mention(database.copy.name) + ": ";
}

// The primary words it, and this node adds the command, since the operator has this node's key at hand.
Error Objected(const PeerReport& answer, const std::string& address) {
  return {Fault::kRefused, answer.objection, "see " + StatusCommandFor(address)};
}

}  // namespace

void Core::BeginPromotion(BootTime now, PromotionRequest request) {
  promotion_ = {.request = request, .started = now, .openings_before = openings_, .since = now, .moved = now};
  std::uint32_t& known = promotion_->epoch_before;
  known = std::max(epoch_, arbiter_.record() != nullptr ? arbiter_.record()->epoch() : 0);
  for (const Later& later : later_) known = std::max(known, later.epoch);
}

void Core::Enter(Stage stage) {
  promotion_->stage = stage;
  promotion_->since = promotion_->moved = now_;
  promotion_->asks = Handover::kNone;
}

void Core::EndPromotion(Decision& decision, PromotionOutcome outcome) {
  decision.promotion_outcome = std::move(outcome);
  promotion_.reset();
}

void Core::Promote(Decision& decision) {
  std::uint64_t position = 0;
  for (const DatabaseView& database : view_.databases) {
    position += promotion_->stage == Stage::kFetching ? database.copy.end.lsa.byte : database.applied.byte;
    if (database.busy) promotion_->moved = now_;
    promotion_->was_standby = promotion_->was_standby || !database.copy.primary;
  }
  if (std::exchange(promotion_->position, position) != position) promotion_->moved = now_;
  if (openings_ != promotion_->openings_before && promotion_->stage != Stage::kConcluding)
    Enter(Stage::kConcluding);

  constexpr std::array kStages = {&Core::GetReady,   &Core::AskAround,      &Core::CheckWithPrimary,
                                  &Core::CatchUp,    &Core::AskForStepDown, &Core::AwaitTakeover,
                                  &Core::WatchRival, &Core::Fetch,          &Core::Force,
                                  &Core::Conclude};
  for (std::optional<Stage> last; promotion_ && promotion_->stage != last;) {
    last = promotion_->stage;
    (this->*kStages[static_cast<std::size_t>(*last)])(decision);
  }
  if (promotion_) decision.WakeWithin(Pace());
}

Duration Core::Pace() const { return std::clamp<Duration>((now_ - promotion_->since) / 4, 1ms, kHurry); }

void Core::GetReady(Decision& decision) {
  const PromotionRequest& request = promotion_->request;
  const Duration waited = now_ - promotion_->started;
  const auto refuse = [&](const std::string& cause, const std::string& remedy = {},
                          std::uint64_t culprit = 0) {
    EndPromotion(decision, {.error = Error(Fault::kRefused, cause, remedy), .culprit = culprit});
  };
  if (!original_.empty())
    return refuse(fmt::format("this node is a copy of the one at {}", original_), "stop it");
  if (const DatabaseView* idle = FirstThat(view_, [](const DatabaseView& each) { return !each.running; })) {
    if (waited < (idle->failing && !idle->busy ? kStepPatience : kLongPatience)) return;
    return refuse(Heading(view_, *idle) + "this node is not running in any role", {}, idle->id());
  }
  if (const std::string missing = MissingArbiter(); !missing.empty()) return refuse(missing);
  if (const DatabaseView* empty = FirstThat(view_, [](const DatabaseView& each) { return !each.working; })) {
    if (waited < kStepPatience) return;
    return refuse(
        Heading(view_, *empty) + "this node has no complete copy of the database, so it cannot be promoted",
        "promote another standby; if there is none and this file is sound, stop the daemon, release the "
        "file as `redoubt release --help` says, and serve it afresh");
  }
  if (opening_ != 0) return Enter(Stage::kTakingOver);
  // It is on its way to being a standby.
  bool leaving = !handing_.successor.empty();
  for (std::size_t i = 0; i < view_.databases.size(); ++i)
    leaving = leaving || (view_.databases[i].copy.primary && later_[i].epoch != 0);
  if ((leaving || !original_known_) && waited < kLongPatience) return;

  if (leads_ && Writable()) return EndPromotion(decision, {{options_.name + " is already the primary"}});
  if (leads_ && !request.force) {
    if (waited < 1s) return;
    return refuse("this node is already the primary, but takes no writes", {}, view_.databases.front().id());
  }
  if (!HasAllToPromote()) {
    if (waited < 1s || (!view_.complete && waited < kStepPatience)) return;
    return refuse(MissingDatabases() + OfferToForce(kPartialCondition, kPartialAction));
  }
  Enter(Stage::kAskingAround);
}

bool Core::HasAllToPromote() const {
  // It may have them all, though a change to the group has reached only some.
  std::uint64_t digest = 0;
  for (const DatabaseView& database : view_.databases) digest ^= database.id();
  const auto [force, partial] = promotion_->request;
  return view_.whole || (force && (partial || digest == view_.grouping.digest) && view_.complete);
}

std::vector<const PeerReport*> Core::Answers() const {
  std::vector<const PeerReport*> answers;
  for (const auto& [address, contact] : contacts_.all()) {
    if (!contact.answer || contact.settled < promotion_->started || IsTwin(*contact.answer)) continue;
    const auto has = [&](const DatabaseView& each) { return contact.answer->Find(each.id()) != nullptr; };
    if (std::ranges::any_of(view_.databases, has)) answers.push_back(contact.answer.get());
  }
  return answers;
}

void Core::AskAround(Decision& decision) {
  Promotion& promotion = *promotion_;
  std::vector<std::string> addresses = view_.contacts;
  for (const Member& member : others_) addresses.push_back(member.address);
  for (const Later& later : later_) addresses.push_back(later.address);
  // A later epoch may name members that this node has not heard of.
  for (const PeerReport* answer : Answers()) {
    for (const Member& member : answer->members) addresses.push_back(member.address);
  }
  bool settled = true;
  for (const std::string& address : addresses) {
    if (!address.empty() && address != options_.address)
      settled = contacts_.Settle(now_, address, promotion.since, decision) && settled;
  }
  // No primary should step down for a node that cannot then swap the record.
  const bool has_read = arbiter_.read_at() >= promotion.started;
  if (options_.elects && !has_read) decision.request = ArbiterRequest{};
  if (!settled) return;
  const bool has_record = arbiter_.record() != nullptr || promotion.request.force;
  if (options_.elects && (!arbiter_.reachable() || !has_read || !has_record || view_.arbiter_is_full)) {
    if (now_ < promotion.since + 3 * kCallTimeout && !view_.arbiter_is_full) return;
    return EndPromotion(
        decision, {.error = Error(Fault::kUnreachable, fmt::format("a promotion needs {}", ArbiterName())),
                   .culprit = view_.databases.front().id()});
  }

  promotion.primary = nullptr;
  bool named = named_;
  for (const auto& [address, contact] : contacts_.all()) {
    const SharedReport& answer = contact.answer;
    const Copy* const copy = answer ? answer->Find(view_.databases.front().id()) : nullptr;
    if (copy == nullptr || contact.settled < promotion.since || IsTwin(*answer)) continue;
    if (leads_ && IsFedByAnother(*answer)) {
      if (now_ < promotion.since + kStepPatience) return contacts_.Poll(now_, address, kHurry, decision);
      return EndPromotion(
          decision,
          {.error = Error(Fault::kRefused,
                          fmt::format("{} follows the primary of this epoch, so this node is a copy of that",
                                      answer->name),
                          "stop this one")});
    }
    // It is halfway through opening its epoch, and can step down once that is done.
    if (!leads_ && copy->primary && answer->standing && now_ < promotion.since + kStepPatience)
      return contacts_.Poll(now_, address, kHurry, decision);
    promotion.latest_epoch = std::max(promotion.latest_epoch, answer->epoch());
    named = named || (copy->successor == options_.name && answer->epoch() >= epoch_);
    if (!copy->primary || answer->epoch() < (promotion.primary ? promotion.primary->epoch() : epoch_))
      continue;
    promotion.primary = answer;
    promotion.primary_address = address;
  }
  if (leads_ && std::ranges::any_of(later_, &Later::epoch)) {
    return EndPromotion(
        decision, {.error = Error(Fault::kRefused,
                                  "another node has been promoted meanwhile, and this one is rejoining it",
                                  "once it has, run " + OwnCommand("promote"))});
  }
  if (leads_) return Enter(Stage::kForcing);
  if (promotion.primary) return Enter(Stage::kChecking);
  if (named) return Enter(Stage::kTakingOver);
  const bool holds_lease = arbiter_.state() && arbiter_.state()->leader_lease != 0;
  const bool is_automatic = options_.elects && FindObstacle() == Obstacle::kNone;
  const std::string remedy =
      is_automatic  ? "; if it is lost, a standby takes over by itself"
      : holds_lease ? fmt::format("; it still has its lease in {}, so check the network to it", ArbiterName())
                    : "; start it" + OfferToForce("it is lost, and cannot be taking writes");
  SwitchoverFailed(decision,
                   {Fault::kUnreachable, fmt::format("the primary, {}, cannot be reached{}",
                                                     Mention(view_.databases.front().copy.leader), remedy)});
}

void Core::CheckWithPrimary(Decision& decision) {
  Promotion& promotion = *promotion_;
  const std::string name = promotion.primary->name;
  if (promotion.asks == Handover::kNone) {
    const DatabaseView* const astray = FirstThat(view_, [&](const DatabaseView& each) {
      const Copy* const copy = promotion.primary->Find(each.id());
      return !each.working || each.source != name || (copy != nullptr && copy->epoch > each.copy.epoch);
    });
    if (astray != nullptr) {
      // The progress of the others says nothing of this one.
      const BootTime moved = astray->busy || astray->source == name ? promotion.moved : promotion.since;
      if (now_ < moved + kStepPatience && now_ < promotion.since + kLongPatience) return;
      return SwitchoverFailed(
          decision, {Fault::kFailed, Heading(view_, *astray) + "this node is not following " + name},
          astray->id());
    }
    promotion.asks = Handover::kCheck;
    promotion.since = now_;
  }
  const Contacts::Contact& contact = *contacts_.At(promotion.primary_address);
  if (contact.settled >= promotion.since) {
    if (!contact.answer || now_ > promotion.since + kStepPatience)
      return SwitchoverFailed(decision, {Fault::kUnreachable, Mention(name) + " does not answer",
                                         "see " + StatusCommandFor(promotion.primary_address)});
    if (!contact.answer->objection.empty())
      return SwitchoverFailed(decision, Objected(*contact.answer, promotion.primary_address));
    if (contact.answer->grants == Handover::kCheck) {
      promotion.primary = contact.answer;
      DropDelay(decision);
      return Enter(Stage::kCatchingUp);
    }
  }
  contacts_.Poll(now_, promotion.primary_address, contact.asked < promotion.since ? Duration() : Pace(),
                 decision);
}

// Writes pause until this node has applied the step-down, so it gets close first.
void Core::CatchUp(Decision& decision) {
  Promotion& promotion = *promotion_;
  const DatabaseView* const behind = FirstThat(view_, [&](const DatabaseView& each) {
    const Copy* const copy = promotion.primary->Find(each.id());
    return copy != nullptr && each.applied < copy->end.lsa;
  });
  if (behind == nullptr) {
    const bool close = now_ < promotion.since + 50ms || ++promotion.rounds == kCatchUpRoundsMax;
    promotion.primary_heard = now_;
    return Enter(close ? Stage::kAskingForStepDown : Stage::kChecking);
  }
  if (now_ < promotion.moved + kLongPatience) return;
  SwitchoverFailed(decision,
                   {Fault::kFailed, Heading(view_, *behind) + "this node does not catch up with the primary"},
                   behind->id());
}

void Core::AskForStepDown(Decision& decision) {
  Promotion& promotion = *promotion_;
  promotion.asks = Handover::kNow;
  if (named_) {
    promotion.handed_over = true;
    return Enter(Stage::kTakingOver);
  }
  const Contacts::Contact& contact = *contacts_.At(promotion.primary_address);
  if (contact.settled >= promotion.since && contact.answer) {
    if (!contact.answer->objection.empty())
      return SwitchoverFailed(decision, Objected(*contact.answer, promotion.primary_address));
    promotion.primary_heard = contact.heard;
  }
  if (now_ > promotion.primary_heard + 2 * kCallTimeout || now_ > promotion.since + kLongPatience) {
    return SwitchoverFailed(
        decision,
        {Fault::kUnreachable, Mention(promotion.primary->name) + " was lost while it was asked to step down",
         "start it and run " + OwnCommand("promote") +
             (options_.elects ? "" : OfferToForce("it is down and stays down"))});
  }
  contacts_.Poll(now_, promotion.primary_address, contact.asked < promotion.since ? Duration() : kHurry,
                 decision);
}

void Core::AwaitTakeover(Decision& decision) {
  const bool under_way = opening_ != 0 || pledge_ != Pledge();
  const Duration patience = under_way ? kLongPatience : promotion_->request.force ? 1s : kStepPatience;
  // The log of another node's later epoch is no progress, and may never end.
  const bool overtaken = !under_way && !named_ && epoch_ > promotion_->latest_epoch;
  if (now_ < (overtaken ? promotion_->since : promotion_->moved) + patience) return;
  const DatabaseView* const culprit =
      FirstThat(view_, [](const DatabaseView& each) { return !each.copy.primary; });
  SwitchoverFailed(decision,
                   {Fault::kFailed, "the primary has stepped down, but this node has not taken over"},
                   culprit != nullptr ? culprit->id() : 0);
}

void Core::SwitchoverFailed(Decision& decision, const Error& error, std::uint64_t culprit) {
  if (!promotion_->request.force) return EndPromotion(decision, {.error = error, .culprit = culprit});
  // The operator took it that no node leads, and did not know of this one.
  if (const SharedReport& primary = promotion_->primary;
      primary && primary->leads() && primary->epoch() > promotion_->epoch_before) {
    return EndPromotion(
        decision,
        {.error =
             Error(Fault::kRefused,
                   fmt::format("{} leads epoch {}, which is news to this node, and a switchover failed ({})",
                               primary->name, primary->epoch(), error.what()),
                   "if it cannot be taking writes, run this again")});
  }
  if (promotion_->primary)
    decision.promotion_progress.push_back(fmt::format("a switchover failed: {}", error.what()));
  // Another promotion may be under way. Its winner can step down, and need not be deposed.
  const Copy& own = view_.databases.front().copy;
  const bool rival =
      promotion_->primary || std::ranges::any_of(Answers(), [&](const PeerReport* answer) {
        const Copy* const copy = answer->Find(own.database_id);
        return answer->name == own.successor || (copy != nullptr && answer->name == copy->successor);
      });
  Enter(rival ? Stage::kWatchingRival : Stage::kFetching);
}

void Core::WatchRival(Decision& decision) {
  PollMembers(Pace(), decision);
  const auto moved_on = [&](const PeerReport* answer) { return answer->epoch() > promotion_->latest_epoch; };
  if (std::ranges::any_of(Answers(), moved_on)) return Enter(Stage::kAskingAround);
  // Of two that force at once, the one that was handed over to goes on, or else the first by name.
  const std::string& successor = view_.databases.front().copy.successor;
  const auto is_opening = [&](const PeerReport* answer) {
    return answer->standing && !named_ && (answer->name == successor || answer->name < options_.name);
  };
  const Duration patience = std::ranges::any_of(Answers(), is_opening) ? 2 * kStepPatience : 1s;
  if (now_ >= promotion_->since + patience) Enter(Stage::kFetching);
}

// Force goes on without an archive that fails. Where the record counts on that, it is asked again.
bool Core::HasTriedArchive(Decision& decision) {
  if (promotion_->has_tried_archive) return true;
  // An election may be taking it already, and two orders would each restart the other.
  OrderTaking(taking_.occasion.value_or(0));
  const auto is_waiting = [&](const DatabaseView& each) {
    return each.wishes.archives && !each.copy.primary && each.taking.order != taking_.order;
  };
  if (std::ranges::any_of(view_.databases, is_waiting) && now_ < promotion_->moved + kLongPatience)
    return false;
  for (const DatabaseView& database : view_.databases) {
    if (!is_waiting(database) && (database.taking.order != taking_.order || database.taking.failure.empty()))
      continue;
    decision.promotion_progress.push_back(fmt::format(
        "{}the archive may have later commits, which could not be fetched{}{}", Heading(view_, database),
        database.taking.failure.empty() ? "" : ": ", database.taking.failure));
  }
  promotion_->since = promotion_->moved = now_;
  return promotion_->has_tried_archive = true;
}

// The roles turn to whoever is further on by themselves.
void Core::Fetch(Decision& decision) {
  if (!HasTriedArchive(decision)) return;
  const bool stalled = now_ >= promotion_->moved + kStepPatience || now_ >= promotion_->since + 10min;
  bool further = false;
  for (const PeerReport* answer : Answers()) {
    // A primary that goes on writing can never be caught up with.
    if (!IsFurther(*answer) || (answer->leads() && now_ >= promotion_->since + kStepPatience)) continue;
    further = true;
    if (now_ == promotion_->since)
      decision.promotion_progress.push_back(
          fmt::format("fetching log from {}, which is further on", answer->name));
    if (stalled)
      decision.promotion_progress.push_back(
          fmt::format("not all of the log of {} could be fetched", answer->name));
  }
  if (further && !stalled) return;
  DropDelay(decision);
  for (const DatabaseView& database : view_.databases) {
    const Member* const member = database.membership().Find(options_.name);
    const bool in_sync =
        member != nullptr && member->in_sync && member->incarnation == database.copy.incarnation;
    promotion_->found.push_back({database.commit.lsa, in_sync && !database.membership().elects,
                                 database.copy.leader,
                                 DependsOnArchive(database) && !promotion_->request.partial});
  }
  Enter(Stage::kForcing);
}

void Core::DropDelay(Decision& decision) {
  if (std::exchange(promotion_->undelayed, true)) return;
  for (const DatabaseView& database : view_.databases) {
    if (!database.wishes.delayed) continue;
    decision.promotion_progress.push_back(fmt::format(
        "{}this standby has a delay, and is about to apply all that it has held back: {} of log, up to the "
        "commit of {}",
        Heading(view_, database), FormatSize(BytesBetween(database.applied, database.copy.end.lsa)),
        FormatTime(database.commit.time)));
  }
}

void Core::Force(Decision& decision) {
  // The log that it has fetched may have put the database in a group.
  if (opening_ == 0 && !won_ && !HasAllToPromote())
    return EndPromotion(
        decision, {.error = Error(Fault::kRefused,
                                  MissingDatabases() + OfferToForce(kPartialCondition, kPartialAction))});
  if (const LeaderRecord* const record = arbiter_.record();
      record != nullptr && record->leader != options_.name && record->epoch() > promotion_->epoch_before) {
    return EndPromotion(
        decision, {.error = Error(Fault::kRefused,
                                  fmt::format("{} has given epoch {} to {} meanwhile", ArbiterName(),
                                              record->epoch(), record->leader),
                                  "if that node is lost too, and cannot be taking writes, run this again")});
  }
  if (!options_.elects && opening_ == 0 && now_ == promotion_->since) {
    // A successor that does not answer may have opened the next epoch.
    std::uint32_t latest = 0;
    bool handed_elsewhere = false;
    const auto consider = [&](const Copy& copy) {
      if (copy.epoch < latest) return;
      handed_elsewhere = (copy.epoch == latest && handed_elsewhere) ||
                         (!copy.successor.empty() && copy.successor != options_.name);
      latest = copy.epoch;
    };
    for (const DatabaseView& database : view_.databases) {
      consider(database.copy);
      for (const PeerReport* answer : Answers()) {
        if (const Copy* copy = answer->Find(database.id())) consider(*copy);
      }
    }
    for (const Later& later : later_) consider({.epoch = later.epoch});
    BeginOpening(latest + (handed_elsewhere ? 2 : 1), kByForce);
  }
  if (!taking_.problem.empty())
    return EndPromotion(decision, {.error = Error(Fault::kRefused, taking_.problem)});
  const bool waits = opening_ != 0 || taking_.occasion.value_or(0) != 0
                         ? now_ < promotion_->moved + kLongPatience
                         : options_.elects && now_ < promotion_->since + 3 * options_.ttl + kStepPatience;
  if (waits) return;
  const bool lease_is_held = options_.elects && opening_ == 0;
  EndPromotion(
      decision,
      {.error = Error(
           Fault::kFailed, "this node could not open an epoch",
           lease_is_held
               ? fmt::format("{} must answer, and the primary's lease must have run out: stop that node",
                             ArbiterName())
               : ""),
       .culprit = lease_is_held ? 0 : view_.databases.front().id()});
}

void Core::Conclude(Decision& decision) {
  Promotion& promotion = *promotion_;
  // No commit can follow before the first claim. Those that it could not apply were set aside on the way.
  for (std::size_t i = 0; i < std::min(promotion.found.size(), view_.databases.size()); ++i) {
    const Commit& last = view_.databases[i].commit;
    const Promotion::Found& found = promotion.found[i];
    promotion.lines.push_back(fmt::format(
        "{}the last commit here is {}, of {}; any that {} made later are missing{}, and are saved as SQL "
        "when it rejoins",
        Heading(view_, view_.databases[i]), ToString(last.position()), FormatTime(last.time), found.primary,
        found.archived ? " (none that the guard acknowledged, as the archive had those)"
        : found.in_sync && last.lsa >= found.commit
            ? " (none that the guard acknowledged, unless this node had been forgotten)"
            : ""));
  }
  promotion.found.clear();

  // Another promotion may follow this one at once.
  if (leads_ && !Writable()) {
    const auto is_contested = [](const auto& entry) { return !entry.second.alarm.empty(); };
    if (now_ <
        promotion.since + (std::ranges::any_of(tenures_, is_contested) ? kStepPatience : kLongPatience))
      return;
    return EndPromotion(decision,
                        {.lines = promotion.lines,
                         .error = Error(Fault::kFailed, "this node is the primary, but takes no writes yet"),
                         .culprit = view_.databases.front().id()});
  }
  const DatabaseView* const alone = FirstThat(view_, [&](const DatabaseView& each) {
    const Tenure* const tenure = FindTenure(each);
    return tenure != nullptr && each.membership().sync && tenure->claim.copies() < MinInSync(each);
  });
  // Those that answered are about to join, or the archive is.
  if (alone != nullptr && (!Answers().empty() || FindTenure(*alone)->archive.needed()) &&
      now_ < promotion.since + 3s)
    return;
  promotion.lines.push_back(fmt::format("{} is the primary, in epoch {}", options_.name, last_opening_));
  if (alone != nullptr) promotion.lines.push_back(ClaimProblem(*alone, *FindTenure(*alone)));
  EndPromotion(decision, {.lines = promotion.lines, .took_over = promotion.was_standby});
}

}  // namespace redoubt
