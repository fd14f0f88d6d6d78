// What the other nodes' reports mean for this one.
#include <fmt/format.h>

#include "shared/base/printed_command.h"
#include "shared/decision/core.h"

namespace redoubt {
namespace {

constexpr Duration kRecent = 9s;

// The copy that a node has in place of a database, after it lost its data or was given other data.
const Copy* Replacement(const PeerReport& report, const DatabaseView& database, bool only_one) {
  if (report.Find(database.id()) != nullptr) return nullptr;
  if (only_one && report.copies.size() == 1) return &report.copies.front();
  const auto namesake = std::ranges::find(report.copies, database.copy.name, &Copy::name);
  return namesake == report.copies.end() ? nullptr : &*namesake;
}

const FollowerProgress* ConnectedFollower(const DatabaseView& database, const std::string& name) {
  const auto found = std::ranges::find_if(database.followers, [&](const FollowerProgress& follower) {
    return follower.connected && follower.node.name == name;
  });
  return found == database.followers.end() ? nullptr : &*found;
}

// Whether a primary that resumed from this log would wait for the node that has it.
bool WouldBeAwaited(const DatabaseView& database) {
  const Members& members = database.membership().members;
  return std::ranges::none_of(members, &Member::in_sync) ||
         std::ranges::any_of(members, [&](const Member& member) {
           return member.in_sync && member.incarnation == database.copy.incarnation;
         });
}

}  // namespace

void Core::ReviewPeers(Decision& decision) {
  LookForOriginal(decision);
  later_.assign(view_.databases.size(), {});
  for (const auto& [address, contact] : contacts_.all()) {
    if (!contact.latest || IsTwin(*contact.latest)) continue;
    for (std::size_t i = 0; i < view_.databases.size(); ++i) {
      const Copy& own = view_.databases[i].copy;
      const Copy* const copy = contact.latest->Find(own.database_id);
      if (copy == nullptr) continue;
      Later& later = later_[i];
      if (copy->epoch > own.epoch && copy->epoch + copy->primary > later.epoch) {
        later = {copy->epoch, copy->leader, address};
      } else if (copy->primary && copy->epoch_id == own.epoch_id && !own.fed && later.epoch == 0 &&
                 now_ < contact.heard + kRecent) {
        later.address = address;  // Its primary may have moved.
      }
    }
  }
  const LeaderRecord* const record = arbiter_.record();
  bool lost = false;
  for (std::size_t i = 0; i < view_.databases.size(); ++i) {
    const DatabaseView& database = view_.databases[i];
    lost = lost || (!database.copy.primary && database.source.empty());
    const Seat* const seat = record != nullptr ? record->Find(database.id()) : nullptr;
    if (seat == nullptr || seat->epoch <= std::max(database.copy.epoch, later_[i].epoch) ||
        seat->leader_incarnation == database.copy.incarnation)
      continue;
    // The archive has all that was acknowledged, so this node can follow that, though the leader is lost.
    if (database.copy.primary && seat->archived != Lsa()) later_[i] = {seat->epoch, record->leader};
    if (record->leader == options_.name) continue;
    later_[i].address = record->address;
    if (database.copy.primary) contacts_.Poll(now_, record->address, kHurry, decision);
  }
  // A primary that has lost its data, or was rolled back, knows nothing of this node until it calls.
  // And a primary that cannot dial this node must hear from it all the same.
  const bool is_member = view_.databases.front().membership().Find(options_.name) != nullptr;
  if (lost || (is_member && !leads_ && now_ > polled_at_ + 5 * kRecent)) PollMembers(1s, decision);
}

// A clone of a disk has the same files, but the original still answers where the log places it.
void Core::LookForOriginal(Decision& decision) {
  original_known_ = true;
  if (Broken(Sabotage::kCopiesTakePart)) return;
  for (const DatabaseView& database : view_.databases) {
    for (const Member& member : database.membership().members) {
      if (member.incarnation != database.copy.incarnation || member.address == options_.address) continue;
      original_known_ = contacts_.Settle(now_, member.address, started_, decision) && original_known_;
      contacts_.Poll(now_, member.address, 1s, decision);
      const SharedReport& answer = contacts_.At(member.address)->answer;
      if (answer && IsTwin(*answer)) original_ = member.address;
    }
  }
}

bool Core::IsTwin(const PeerReport& report) const {
  return !Broken(Sabotage::kCopiesTakePart) && std::ranges::any_of(report.copies, [&](const Copy& copy) {
    const DatabaseView* const own = FindDatabase(copy.database_id);
    return own != nullptr && own->copy.incarnation == copy.incarnation;
  });
}

std::string Core::AlarmAbout(const Contacts::Contact& contact, const DatabaseView& database) const {
  if (!contact.latest) return {};
  const PeerReport& report = *contact.latest;
  const Copy& own = database.copy;
  if (const Copy* const other = Replacement(report, database, view_.databases.size() == 1)) {
    const auto namesake = std::ranges::find(report.members, options_.name, &Member::name);
    if (other->epoch == 0 || now_ >= contact.heard + kRecent || namesake == report.members.end() ||
        namesake->address != options_.address || report.group_id == options_.group_id)
      return {};
    return fmt::format(
        "{0} has another database, and counts this node as a member of it; if this node lost its data, make "
        "sure that another is the primary, and start this one empty with --follow; if that database is given "
        "up, stop {0}",
        report.name);
  }
  const Copy* const copy = report.Find(database.id());
  if (copy == nullptr || copy->epoch != own.epoch) return {};
  if (copy->incarnation == own.incarnation && !Broken(Sabotage::kCopiesTakePart)) return {};
  const bool is_rival = copy->epoch_id != own.epoch_id;
  // One that resumes takes a longer log back. An older report may have been judged before it had.
  if (!is_rival && (!copy->strays || (database.resuming && copy->end.lsa >= own.end.lsa))) return {};
  const std::string finding =
      is_rival ? fmt::format("{} has an epoch {} of its own, as this node has", report.name, own.epoch)
               : fmt::format("the log of {} {} this node's, which may have been rolled back", report.name,
                             copy->end.lsa > own.end.lsa ? "is ahead of" : "differs from");
  // Only the other node knows whether it is fit to lead.
  return fmt::format(
      "{}; choose the node whose data is right, and the other's commits are saved; for {}, see {}{}",
      Mention(finding), Mention(report.name), StatusCommandFor(report.address),
      OfferToForce("that is " + Mention(options_.name)));
}

// Then this node is a copy of the primary, or the member has yet to notice that the primary has restarted.
bool Core::IsFedByAnother(const PeerReport& report) const {
  return !Broken(Sabotage::kCopiesTakePart) &&
         std::ranges::any_of(view_.databases, [&](const DatabaseView& database) {
           const Copy* const copy = report.Find(database.id());
           return database.copy.primary && copy != nullptr && copy->fed &&
                  copy->epoch_id == database.copy.epoch_id &&
                  ConnectedFollower(database, report.name) == nullptr;
         });
}

bool Core::SomeMemberIsFedByAnother(BootTime since) const {
  return std::ranges::any_of(others_, [&](const Member& member) {
    const PeerReport* const answer = contacts_.AnswerOf(member, since);
    return answer != nullptr && IsFedByAnother(*answer);
  });
}

bool Core::Vouches(const Member& member, const DatabaseView& database, BootTime since) const {
  const PeerReport* answer = contacts_.AnswerOf(member, since);
  // One that cannot be dialled still follows this node, and calls it.
  const FollowerProgress* const follower =
      options_.elects ? nullptr : ConnectedFollower(database, member.name);
  const Contacts::Contact* const caller =
      follower != nullptr ? contacts_.At(follower->node.address) : nullptr;
  if (answer == nullptr && caller != nullptr && caller->settled >= since && caller->heard > caller->settled)
    answer = caller->latest.get();
  if (answer == nullptr) return false;
  if (answer->standing && !options_.elects) return false;
  const Copy& own = database.copy;
  const Copy* const copy = answer->Find(database.id());
  if (copy == nullptr) {
    const Copy* const other = Replacement(*answer, database, view_.databases.size() == 1);
    return other != nullptr && (other->database_id == 0 || answer->group_id != options_.group_id);
  }
  // A closed log may hold more than its checkpoint says.
  if (!copy->has_log() && copy->incarnation == member.incarnation) return false;
  if (copy->epoch != own.epoch) return copy->epoch < own.epoch;
  return copy->epoch_id == own.epoch_id &&
         (own.primary ? !copy->strays : won_ || copy->end.lsa <= own.end.lsa);
}

bool Core::AllVouch(const DatabaseView& database, BootTime since) const {
  bool any = false, all = true;
  for (const Member& member : database.membership().members) {
    if (IsSelf(member, database) || (resuming_ && forgotten_.contains(member.name))) continue;
    const bool vouches = Vouches(member, database, since);
    any = any || vouches;
    all = all && vouches;
  }
  return original_known_ && (all || (any && Broken(Sabotage::kAnyMemberConfirms)));
}

bool Core::AllKnowOfMove(const DatabaseView& database, BootTime since) const {
  return AllVouch(database, since) &&
         std::ranges::all_of(database.membership().members, [&](const Member& member) {
           if (IsSelf(member, database)) return true;
           const PeerReport* const answer = contacts_.AnswerOf(member, since);
           return answer != nullptr && !answer->standing &&
                  (answer->group_id == options_.group_id || answer->Find(database.id()) == nullptr);
         });
}

bool Core::IsFurther(const PeerReport& report) const {
  return std::ranges::any_of(view_.databases, [&](const DatabaseView& database) {
    const Copy* const copy = report.Find(database.id());
    return copy != nullptr && copy->has_log() &&
           (copy->epoch > database.copy.epoch ||
            (copy->epoch_id == database.copy.epoch_id && copy->end.lsa > database.copy.end.lsa));
  });
}

void Core::PollMembers(Duration every, Decision& decision) {
  for (const Member& member : others_) contacts_.Poll(now_, member.address, every, decision);
  for (const std::string& address : view_.contacts) contacts_.Poll(now_, address, every, decision);
}

// The arbiter may have been restored from a backup, and name a node that has missed commits since. A node is
// certain of the record while it stays in touch with the arbiter, or with a node that is. Otherwise every
// member that could have gone on without it must answer.
void Core::UpdateCertainty(Decision& decision) {
  const Duration window = CertaintyFor(options_.ttl);
  if (!original_known_) return;
  const BootTime since = std::max(doubt_since_, now_ - options_.ttl);
  if (!Certain() && SomeMemberIsFedByAnother(since)) return;
  for (const auto& [address, contact] : contacts_.all()) {
    if (contact.answer && contact.settled >= doubt_since_ && contact.answer->group_id == options_.group_id &&
        !IsTwin(*contact.answer))
      certain_until_ =
          std::max(certain_until_, contact.settled + std::min(contact.answer->certainty, window));
  }
  if (certain_until_ >= now_ + options_.ttl) return;

  const auto vouched_for = [&](const DatabaseView& database) {
    const Tenure* const tenure = FindTenure(database);
    if (tenure == nullptr) {
      return (AllVouch(database, since) && (won_ || WouldBeAwaited(database))) ||
             IsRestoredAndUnopposed(database, since);
    }
    // Its own log says who may have been in sync, and no one else can have been elected but through the
    // archive.
    if (tenure->archive.MayBeNamed() && !AllVouch(database, since) &&
        !ArchiveShowsNoSuccessor(database, since))
      return false;
    return std::ranges::all_of(tenure->tracker.MayBeNamed(), [&](const Member& member) {
      return database.membership().Find(member.name) == nullptr || Vouches(member, database, since);
    });
  };
  const bool logs_are_open =
      std::ranges::all_of(view_.databases, [](const DatabaseView& each) { return each.copy.has_log(); });
  if (logs_are_open && std::ranges::all_of(view_.databases, vouched_for))
    vouched_until_ = now_ + window - options_.ttl;
  // A leader in a bucket ends its own doubt by a swap, and can then end this node's.
  const bool ends_soon = options_.by_bucket && Certain() && now_ >= certain_until_ && arbiter_.reachable() &&
                         now_ < LeaderOverdueAt();
  PollMembers(!ends_soon && (Certain() || now_ > doubt_since_ + window) ? Round() : kHurry, decision);
}

}  // namespace redoubt
