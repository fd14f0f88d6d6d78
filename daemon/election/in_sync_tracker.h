#pragma once

#include "daemon/election/facts.h"

namespace redoubt {

// Whom a primary waits for. That always includes every standby that etcd names, or that a swap still under
// way could make it name. So a standby is waited for before it is proposed, and let go only after a swap
// without it has succeeded.
class InSyncTracker {
 public:
  // A standby that makes no progress, or does not answer, for `patience` is lost.
  explicit InSyncTracker(Duration patience) : patience_(patience) {}

  // Starts over with standbys that etcd may name.
  void Reset(BootTime now, const Members& standbys);
  // The primary was not running, so the silence was not the standbys' fault.
  void Excuse(BootTime now);
  void Answered(BootTime asked, const PeerReport& answer);
  // New standbys are taken on only if `may_join`.
  void Update(BootTime now, const NodeView& view, bool may_join);

  // What `recorded` should become: without the lost, and with those that have caught up.
  Members Wanted(BootTime now, const Members& recorded) const;
  void Proposed(const Members& standbys);
  void Recorded(BootTime now, const Members& standbys);
  // Waits no more for the lost, whatever etcd says. Only sabotage does this.
  void AbandonLost(BootTime now);

  Members WaitedFor() const;
  // Those that etcd is known to name, or that it may have named at the start.
  Members InSync() const;
  // Whether only a swap can settle whom to wait for.
  bool Unsettled() const;
  bool Joining() const;
  bool AnyLost(BootTime now) const;
  // Until when all that etcd may name have promised not to stand; the maximum if there are none.
  BootTime PromisedUntil() const;

 private:
  enum class Stage { kOutside, kWaitedFor, kCatchingUp, kCaughtUp, kProposed, kRecorded };

  struct Standby {
    Member node;
    Stage stage = Stage::kOutside;
    BootTime progressed{}, answered{}, promised_until{};
    Lsa flushed;
    Lsa target = Lsa::Max();  // What it must flush to reach the next stage.
  };

  Standby& Entry(const Member& node);
  bool Lost(BootTime now, const Standby& standby) const;
  void Advance(BootTime now, Standby& standby, const NodeView& view, bool may_join);
  Members From(Stage least) const;

  Duration patience_;
  std::vector<Standby> standbys_;
};

// A lease or a promise is used for less than its length, in case the other clock runs fast.
constexpr Duration SafePartOf(Duration length) { return length * 9 / 10; }

}  // namespace redoubt
