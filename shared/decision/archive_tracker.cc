#include "shared/decision/archive_tracker.h"

namespace redoubt {

void ArchiveTracker::Reset(BootTime now, const DatabaseView& database, bool may_be_named) {
  tracker_.Reset(now, AsMembers(may_be_named));
  began_at_ = database.copy.end.lsa;
}

// A successor must not be content with an archive that an earlier run wrote elsewhere, nor go back before a
// rebase whose snapshot has gone.
Lsa ArchiveTracker::LeastInRecord(const DatabaseView& database) const {
  return std::min(uploaded_, std::max(database.base, Lsa{began_at_.byte + 1}));
}

void ArchiveTracker::Update(BootTime now, const DatabaseView& database, bool alone, bool may_join) {
  if (!database.wishes.archives && !WaitedFor()) return;
  uploaded_ = database.archived;
  const bool has_epoch = uploaded_ > database.lineage->current().start;
  needed_ = database.wishes.archives && alone;
  // Heartbeats after the last commit do not go up.
  const Lsa end = database.copy.end.lsa, flushed = uploaded_ >= database.commit.lsa ? end : uploaded_;
  const FollowerProgress progress{.connected = has_epoch, .seeded = true, .flushed = flushed};
  tracker_.Update(now, AsMembers(needed_), {progress}, end, may_join);
}

}  // namespace redoubt
