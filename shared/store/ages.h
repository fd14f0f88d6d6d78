// How old the things in a data directory are, by the monotonic clock, across restarts.
//
//   The file: u64 XXH3 of the rest, u32 version, the boot's id, and varints: the monotonic clock, the time of
//   day, a count of marks and for each its LSA past the last one's and its age; a count of entries of
//   history/ and for each its name and age; two LSAs for each of the last large change and gap; the
//   shortening's cause and room. Times are microseconds.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "shared/fs/file_system.h"
#include "shared/log/log_state.h"
#include "shared/store/timeline.h"

namespace redoubt {

struct ClockReading {
  std::string boot;  // Empty if unknown.
  Instant monotonic;
  WallTime wall;

  static ClockReading Take();
};

// How much time has surely passed between two readings, whatever the time of day did.
Duration TimeBetween(const ClockReading& earlier, const ClockReading& later);

struct AgedLsa {
  Lsa lsa;
  Duration age{};  // At least.
};

// Why the window was last cut short, if it has not recovered.
struct Shortening {
  enum Cause : std::uint8_t { kNone, kCap, kSpace };
  Cause cause = kNone;
  std::uint64_t room = 0;  // The bytes that this cause allowed then.
  friend bool operator==(const Shortening&, const Shortening&) = default;
};

// What it does not know counts as new, so losing the file only keeps data longer. Thread-safe.
class Ages {
 public:
  Ages(FileSystem& fs, Path file);

  // A log has been opened in this state, which is empty if the log is new.
  void Begin(const LogState& state);
  // The log has been flushed up to here.
  void Note(const LogState& state);
  // Another node has had this part of the log for that long.
  void Learn(AgedLsa aged);
  // Ages up to this are kept finely.
  void SetDelay(Duration delay);

  // The least that the log up to `lsa` can be old.
  Duration Of(Lsa lsa) const;
  // The same for a stretch of the log, leaving out what is brand new.
  std::vector<AgedLsa> Between(Lsa from, Lsa to) const;
  // Call it often, with the primary's time of day.
  void NoteClock(WallTime now);
  // `claimed`, which comes from times of day and is finer, unless that clock was set and it cannot be true of
  // `lsa`.
  Duration Checked(Lsa lsa, Duration claimed) const;
  Upheavals upheavals() const;

  // The ages of the entries of history/, which are these and no others.
  std::map<std::string, Duration> OfHistory(const std::vector<std::string>& names);
  void NoteHistory(const std::string& name, Duration age);

  Shortening shortening() const;
  void SetShortening(Shortening shortening);

  // Neither fails: on a full disk the file stays as it was.
  void Save();
  void SaveIfDue();

 private:
  void Load();
  std::string Encode();

  FileSystem& fs_;
  const Path file_;
  std::mutex save_mutex_;  // Taken before `mutex_`.

  mutable std::mutex mutex_;  // Never held across I/O.
  LogTimeline timeline_;      // Its clock is Now(), as is that of `history_`.
  std::map<std::string, Duration> history_;
  Upheavals upheavals_;
  Shortening shortening_;
  Duration delay_{};
  Duration uncounted_{};   // What the time of day says that a reboot took, beyond what is sure.
  Duration clock_lead_{};  // Of the primary's time of day over our monotonic clock.
  Instant clock_steady_since_ = Now();
  std::size_t thin_at_ = 0;
  Instant next_save_ = Instant::min();
};

}  // namespace redoubt
