#pragma once

#include "shared/decision/in_sync_tracker.h"
#include "shared/decision/view.h"

namespace redoubt {

// The archive's place in one database's in-sync set. It joins and leaves as a standby does, but promises
// nothing.
//
// A commit that waits for it is acknowledged once it is uploaded, and a later read of the record still names
// this epoch. A successor swaps the record first and lists the archive afterwards, so it finds that commit,
// whatever the clocks do.
class ArchiveTracker {
 public:
  void Reset(BootTime now, const DatabaseView& database, bool may_be_named);
  // `alone` says that commits need a second copy, and have no standby for it.
  void Update(BootTime now, const DatabaseView& database, bool alone, bool may_join);

  // These are as in InSyncTracker.
  bool Wanted(BootTime now, bool recorded) const {
    return !tracker_.Wanted(now, AsMembers(recorded)).empty();
  }
  void Proposed(bool named) { tracker_.Proposed(AsMembers(named)); }
  void Recorded(BootTime now, bool named) { tracker_.Recorded(now, AsMembers(named)); }
  bool WaitedFor() const { return !tracker_.WaitedFor().empty(); }
  bool MayBeNamed() const { return !tracker_.MayBeNamed().empty(); }
  bool InSync() const { return !tracker_.InSync().empty(); }
  bool Unsettled() const { return tracker_.Unsettled(); }
  bool Joining() const { return tracker_.Joining(); }
  BootTime PromisedUntil() const { return tracker_.PromisedUntil(); }

  bool needed() const { return needed_; }

  // The least that the record must say of the archive before what is uploaded is acknowledged.
  Lsa LeastInRecord(const DatabaseView& database) const;
  bool AwaitsRead() const { return WaitedFor() && uploaded_ > confirmed_; }
  void ReadSent() { asked_ = uploaded_; }
  void ReadNamesEpoch() { confirmed_ = std::max(confirmed_, asked_); }
  Lsa confirmed() const { return confirmed_; }

 private:
  // The tracker knows it as a member with no name.
  static Members AsMembers(bool named) { return Members(named ? 1 : 0); }

  InSyncTracker tracker_{std::nullopt};
  bool needed_ = false;
  Lsa began_at_, uploaded_, asked_, confirmed_;
};

}  // namespace redoubt
