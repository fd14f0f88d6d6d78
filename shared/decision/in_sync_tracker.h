#pragma once

#include <optional>

#include "shared/decision/members.h"

namespace redoubt {

// The in-sync protocol for one database, whether its record is in the log or with an arbiter.
//
// A primary waits for every standby that the record names, or that a change still under way could make it
// name. So a standby is waited for before it is proposed, and let go only after a record without it is
// stored. Each one that the record names therefore has every acknowledged commit.
class InSyncTracker {
 public:
  // A standby that makes no progress, or does not answer, for `patience` is lost. With none, it never is.
  explicit InSyncTracker(std::optional<Duration> patience) : patience_(patience) {}

  // Starts over with standbys that the record may name.
  void Reset(BootTime now, const Members& standbys);
  // The primary was not running, so the silence was not the standbys' fault.
  void Excuse(BootTime now);
  // `promise` counts from when the poll was sent.
  void Answered(const Member& node, BootTime asked, Duration promise);
  // `flushed` is the end of the log, read while the last result of WaitedFor was in force. New standbys are
  // taken on only if `may_join`.
  void Update(BootTime now, const Members& standbys, const std::vector<FollowerProgress>& followers,
              Lsa flushed, bool may_join);

  // What `recorded` should become: without the lost, and with those that have caught up.
  Members Wanted(BootTime now, const Members& recorded) const;
  void Proposed(const Members& standbys);
  void Recorded(BootTime now, const Members& standbys);
  // Waits no more for the lost, whatever the record says. Only sabotage does this.
  void AbandonLost(BootTime now);

  Members WaitedFor() const { return From(Stage::kWaitedFor); }
  // Those that the record names, may name, or is about to.
  Members MayBeNamed() const { return From(Stage::kCaughtUp); }
  // Those that it is known to name, or that it may have named at the start.
  Members InSync() const { return From(Stage::kRecorded); }
  // Whether only a new record can settle whom to wait for.
  bool Unsettled() const;
  bool Joining() const;
  bool AnyLost(BootTime now) const;
  // Until when all that it may name have promised not to stand; the maximum if there are none.
  BootTime PromisedUntil() const { return PromisedFrom(Stage::kProposed); }
  // The same, of every standby.
  BootTime PromisedByAllUntil() const { return PromisedFrom(Stage::kOutside); }

 private:
  enum class Stage { kOutside, kWaitedFor, kCatchingUp, kCaughtUp, kProposed, kRecorded };

  struct Standby {
    Member node;
    Stage stage = Stage::kOutside;
    bool gone = false;  // It has left, is forgotten, or has lost its log.
    BootTime progressed{}, answered{}, promised_until{};
    Lsa flushed, received;
    Lsa target = Lsa::Max();  // What it must flush to reach the next stage.
  };

  Standby& Entry(const Member& node);
  bool Lost(BootTime now, const Standby& standby) const;
  void Advance(BootTime now, Standby& standby, Lsa flushed, bool may_join);
  Members From(Stage least) const;
  BootTime PromisedFrom(Stage least) const;

  std::optional<Duration> patience_;
  std::vector<Standby> standbys_;
};

// A lease or a promise is used for less than its length, in case the other clock runs fast.
constexpr Duration SafePartOf(Duration length) { return length * 9 / 10; }

}  // namespace redoubt
