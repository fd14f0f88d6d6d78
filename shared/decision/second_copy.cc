// The archive in the in-sync set: when a primary counts on it, and how a successor gets what it has.
#include <fmt/format.h>

#include "shared/base/printed_command.h"
#include "shared/decision/core.h"

namespace redoubt {

void Core::TrackArchive(const DatabaseView& database, Tenure& tenure, bool may_join) {
  const Seat* const seat = arbiter_.SeatOf(database.id());
  const auto is_recorded = [&](const Member& member) {
    return seat == nullptr || Includes(seat->in_sync, member);
  };
  const bool alone = MinInSync(database) == 1 && std::ranges::none_of(tenure.tracker.InSync(), is_recorded);
  tenure.archive.Update(now_, database, alone, may_join);
  // Whatever has taken the record from a bucket may have taken the archive too.
  if (survey_since_ < arbiter_.lost_since()) survey_since_ = now_;
}

// A primary whose disk was rolled back would otherwise let the archive go, and with it acknowledged commits.
bool Core::MayLackArchivedCommits(const DatabaseView& database) const {
  if (database.archive_strays) return true;
  // With no record, an archive that fails holds up nothing.
  if (arbiter_.lost_since())
    return database.wishes.archives && database.surveyed == BootTime() && database.archived == Lsa() &&
           !database.archive_fails;
  const Seat* const seat = arbiter_.SeatOf(database.id());
  if (seat == nullptr || seat->archived == Lsa()) return false;
  return database.copy.end.lsa < seat->archived || (database.wishes.archives && database.archived == Lsa());
}

// The position is kept fresh, so that a successor notices another archive than this one, or objects that are
// gone.
Lsa Core::ArchiveInSeat(const DatabaseView& database, const Tenure& tenure, const Seat* seat,
                        bool& differs) const {
  const Lsa recorded = seat != nullptr ? seat->archived : Lsa();
  const bool was_named = recorded != Lsa();
  const bool named = seat != nullptr && tenure.archive.Wanted(now_, was_named) &&
                     database.membership().archived && (database.obeyed || was_named);
  // A swap also ends a doubt for good, and with it the looks at the archive.
  const bool is_stale = now_ >= certain_until_ ||
                        (database.archived > recorded &&
                         (now_ >= swapped_at_ + 1min || recorded < tenure.archive.LeastInRecord(database)));
  differs = differs || tenure.archive.Unsettled() || named != was_named || named != tenure.archive.InSync() ||
            (named && is_stale);
  return !named ? Lsa() : database.archived != Lsa() ? database.archived : recorded;
}

bool Core::MayConfirmUploads(const DatabaseView& database, const Tenure& tenure) const {
  const Seat* const seat = arbiter_.SeatOf(database.id());
  return seat != nullptr &&
         (seat->archived == Lsa() || seat->archived >= tenure.archive.LeastInRecord(database));
}

void Core::ConfirmUploads() {
  if (!RecordNamesThisNode()) return;
  for (auto& [id, tenure] : tenures_) {
    if (MayConfirmUploads(*FindDatabase(id), tenure)) tenure.archive.ReadNamesEpoch();
  }
}

// A node that wins through the archive leaves its claim there before it opens its epoch.
bool Core::ArchiveShowsNoSuccessor(const DatabaseView& database, BootTime since) {
  if (!Certain() && arbiter_.reachable() && survey_since_ < since) survey_since_ = now_;
  return database.archived != Lsa() && database.surveyed >= since;
}

bool Core::DependsOnArchive(const DatabaseView& database) const {
  const Seat* const seat = arbiter_.SeatOf(database.id());
  if (database.copy.primary || (Forced() && promotion_->request.partial)) return false;
  // With no record, that is not known. This node may also be looking in the wrong place.
  if (arbiter_.record() == nullptr)
    return Forced() && database.wishes.archives && database.membership().elects && MinInSync(database) == 1;
  return seat != nullptr && seat->archived != Lsa() && !Includes(seat->in_sync, SelfIn(database));
}

void Core::OrderTaking(std::uint64_t occasion) {
  taking_.renewed = true;
  if (std::exchange(taking_.occasion, occasion) != occasion)
    taking_.order = std::max(now_, taking_.order + 1us);
}

bool Core::HasTakenArchive() {
  bool taken = true;
  taking_.problem.clear();
  for (const DatabaseView& database : view_.databases) {
    if (!DependsOnArchive(database)) continue;
    const Seat* const seat = arbiter_.SeatOf(database.id());
    OrderTaking(seat != nullptr ? arbiter_.record()->version : UINT64_MAX);
    const Taking& taking = database.taking;
    const bool is_over = taking.order == taking_.order;
    const std::string flaw =
        !database.wishes.archives ? "this node has no --archive; restart it with the primary's"
        : !is_over                ? ""
        : !taking.failure.empty() ? "it cannot be read: " + taking.failure
        : taking.end == Lsa() || (seat != nullptr && taking.end < seat->archived)
            ? "this node's --archive lacks them; give it the primary's, or put back what was removed"
            : "";
    taken = taken && is_over && flaw.empty();
    if (flaw.empty()) continue;
    taking_.problem =
        fmt::format("the archive {} the second copy of the last commits to {}, and {}{}",
                    seat != nullptr ? "was" : "may have been", Mention(database.copy.name), flaw,
                    OfferToForce("those commits are given up", "promote --force --partial"));
  }
  return taken;
}

// No node can be going on without the arbiter if none is a primary, or if the log names only one, which needs
// its lease.
bool Core::IsRestoredAndUnopposed(const DatabaseView& database, BootTime since) const {
  const Members& members = database.membership().members;
  const auto is_no_primary = [&](const Member& member) {
    if (IsSelf(member, database)) return true;
    const Contacts::Contact* const contact = contacts_.At(member.address);
    if (contact == nullptr || contact->settled < since) return false;
    const Copy* const copy = contact->answer ? contact->answer->Find(database.id()) : nullptr;
    return copy == nullptr || !copy->primary;
  };
  return database.restored && (members.size() == 1 || AllVouch(database, since)) &&
         std::ranges::all_of(members, is_no_primary);
}

}  // namespace redoubt
