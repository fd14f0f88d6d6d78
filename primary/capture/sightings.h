#pragma once

#include <deque>
#include <mutex>

#include "primary/capture/wal_tail.h"
#include "shared/log/lsa.h"
#include "shared/monitor/lag_meter.h"

namespace redoubt {

// When each commit in the -wal was first seen. While capture has work in hand, a timer goes on looking, so a
// commit that is captured late keeps its time, and counts as lag meanwhile. Thread-safe, and never blocks.
class Sightings {
 public:
  Sightings(const WalIndex& index, LagMeter& lags);

  // These are for the capturing thread.
  void BeginPass();
  // For the commit that ends there.
  WallTime TimeOf(const WalPosition& end);
  // That commit is in the log, at `lsa`.
  void NoteLogged(Lsa lsa);
  // `whole`: it got to where the -wal ended when it began.
  void EndPass(const WalPosition& reached, bool whole);
  // For any other record: no commit that follows it was seen earlier.
  WallTime TimeOfGap() const;

  // The log up to here can be shipped.
  void NoteShippable(Lsa end);
  // The age of the oldest commit that cannot be shipped yet.
  Duration Backlog();
  // The last commit that was made while the daemon stood still, and when that began. The LSA is 0 for none.
  std::pair<Lsa, Instant> LastLate() const;
  // Before the first pass: no daemon has looked since then. Recovery has logged that commit, if any.
  void NoteAbsence(Instant since, Lsa logged_meanwhile);

 private:
  // The commits up to this frame, since the sighting before.
  struct Sighting {
    std::uint64_t number = 0, salts = 0;
    FrameNumber frame = 0;
    WallTime time;
    Instant since;  // Their lag counts from here.
    bool is_late = false;
  };
  struct Logged {
    Lsa lsa;
    Instant since;
    std::uint64_t commits = 0;
  };

  void Watch();
  // These need the mutex held.
  void Look();
  void ForgetBefore(const WalPosition& position);

  const WalIndex& index_;
  LagMeter& lags_;

  mutable std::mutex mutex_;
  std::deque<Sighting> uncaptured_;
  std::deque<Logged> unshippable_;
  WalPosition captured_;
  std::uint64_t sightings_ = 0, before_pass_ = 0;
  Instant looked_at_ = Now(), commit_since_;
  std::pair<Lsa, Instant> late_;
  bool commit_is_late_ = false, in_pass_ = false, watching_ = false;

  Task watcher_;
};

}  // namespace redoubt
