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
}

void Core::ConfirmUploads() {
  if (!RecordNamesThisNode()) return;
  for (auto& [id, tenure] : tenures_) {
    if (arbiter_.SeatOf(id) != nullptr) tenure.archive.ReadNamesEpoch();
  }
}

// A node that wins through the archive leaves its claim there before it opens its epoch.
bool Core::ArchiveShowsNoSuccessor(const DatabaseView& database, BootTime since) {
  if (!Certain() && arbiter_.reachable() && survey_since_ < since) survey_since_ = now_;
  return database.archived != Lsa() && database.surveyed >= since;
}

bool Core::DependsOnArchive(const DatabaseView& database) const {
  const Seat* const seat = arbiter_.SeatOf(database.id());
  const bool gives_it_up = Forced() && promotion_->request.partial;
  return seat != nullptr && seat->archived != Lsa() && !database.copy.primary && !gives_it_up &&
         !Includes(seat->in_sync, SelfIn(database));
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
    OrderTaking(arbiter_.record()->version);
    const Taking& taking = database.taking;
    const bool is_over = taking.order == taking_.order;
    const std::string flaw =
        !database.wishes.archives ? "this node has no --archive; restart it with the primary's"
        : !is_over                ? ""
        : !taking.failure.empty() ? "it cannot be read: " + taking.failure
        : taking.end < arbiter_.SeatOf(database.id())->archived
            ? "this node's --archive lacks them; give it the primary's, or put back what was removed"
            : "";
    taken = taken && is_over && flaw.empty();
    if (flaw.empty()) continue;
    taking_.problem = fmt::format("the archive was the second copy of the last commits to {}, and {}{}",
                                  Mention(database.copy.name), flaw,
                                  OfferToForce("those commits are given up", "promote --force --partial"));
  }
  return taken;
}

// No member could have gone on without the arbiter, as there was none, and the lease shows if that node
// lives.
bool Core::IsHeirOfLoneNode(const DatabaseView& database, BootTime since) const {
  const Members& members = database.membership().members;
  if (!database.restored || members.size() != 1 || !view_.contacts.empty()) return false;
  if (IsSelf(members.front(), database)) return true;
  const Contacts::Contact* const contact = contacts_.At(members.front().address);
  return contact != nullptr && contact->settled >= since &&
         (!contact->answer || contact->answer->Find(database.id()) == nullptr);
}

}  // namespace redoubt
