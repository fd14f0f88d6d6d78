// How a follower knows what it has not received. Its source stamps messages with the time and with what it
// lacks itself. A stamp may be long on its way, so the follower places it on its own monotonic clock: it was
// made before it arrived, and after the follower's own last message that it echoes.
#pragma once

#include <atomic>
#include <optional>

#include "shared/base/clock.h"
#include "shared/log/lsa.h"

namespace redoubt {

// Commits that were made while the primary's daemon was down or frozen have the time at which it went on.
// Those up to `until` may be as old as `since`.
struct Lateness {
  Lsa until;
  Instant since;

  // For a node that has the log up to `lsa`.
  Duration AgeAfter(Lsa lsa, Instant now) const { return lsa < until ? now - since : Duration(); }
};

// How old the oldest commit is that a node's own log lacks.
struct Arrears {
  Duration behind{};
  Duration uncaptured{};  // The part of that which the primary has yet to log.
  Lateness late;
};

// How fresh this node's own log is.
struct Freshness {
  Duration silence{};       // Since it last knew itself to be following the database.
  Duration clock_offset{};  // The primary's clock minus ours.
  Arrears arrears;
};

// Less is the usual way of a commit, and the commit itself follows at once.
inline constexpr Duration kArrearsWorthTelling = 100ms;

// A source's knowledge of its follower's clock. Thread-safe.
class ClockEcho {
 public:
  void Hear(std::int64_t clock);
  // The least that the follower's clock shows now; 0 if it has not told.
  std::int64_t Least() const;

 private:
  static constexpr std::int64_t kUnknown = INT64_MIN;
  std::atomic<std::int64_t> ahead_by_ = kUnknown;
};

// For a LogChunk::KeepAlive or a ReplicaBatch.
void PutStamp(const Freshness& freshness, const ClockEcho& echo, Lsa follower_has, auto& message) {
  message.set_now((WallNow() + freshness.clock_offset).time_since_epoch().count());
  message.set_silence(freshness.silence.count());
  message.set_clock(Now().time_since_epoch().count());
  message.set_echo(echo.Least());
  message.set_behind(freshness.arrears.behind.count());
  message.set_uncaptured(freshness.arrears.uncaptured.count());
  const Lateness& late = freshness.arrears.late;
  if (late.until <= follower_has) return;
  message.set_late_until(late.until.byte);
  message.set_late_age((Now() - late.since).count());
}

// What a follower makes of the stamps. It reads no clock but the two times that it is given.
class Currency {
 public:
  struct Stamp {
    WallTime now;
    Instant clock, echo;
    Duration silence{};
    Arrears arrears;  // Its `late` is by the source's clock.

    static Stamp Of(const auto& message) {
      return {WallTime(Span(message.now())),
              Instant(Span(message.clock())),
              Instant(Span(message.echo())),
              Span(message.silence()),
              {Span(message.behind()),
               Span(message.uncaptured()),
               {Lsa{message.late_until()}, Instant(Span(message.clock()) - Span(message.late_age()))}}};
    }
  };
  // The age of the oldest commit that has not arrived.
  struct Missing {
    Duration likely{};   // 0 unless there is a sign that one exists.
    Duration at_most{};  // Also if the source has been silent only since its last stamp.
    Duration uncaptured{};
  };

  // Another stream begins, perhaps from another machine.
  void Reconnect() { gap_.reset(); }
  // The follower's readers see the log up to `shown`.
  void NoteStamp(const Stamp& stamp, Lsa shown, Instant now, WallTime wall_now);
  // All that the source had at its last stamp is here.
  void NoteCaughtUp();
  // All commits before this time, by the primary's clock, are here. That clock may have been set back since,
  // so the time is also known to be `least_age` ago or more.
  void NoteCompleteTo(WallTime time, Duration least_age, Instant now, WallTime wall_now);
  void NoteCommitArrived(Instant now) { last_commit_ = now; }

  // `lacking`: the source is known to have more, or is out of contact.
  Missing Judge(bool lacking, Instant now) const;
  Duration clock_offset() const { return clock_offset_; }
  // By how much any age that comes from the stamps may be too small, as the two ways may differ in length.
  Duration doubt() const { return doubt_; }
  Lateness lateness() const { return late_; }
  Duration silence() const { return silence_; }  // The source's own, at its last stamp.

 private:
  // Our monotonic clock minus the source's lies between these.
  struct Gap {
    Duration least{}, most{};
    Instant as_of;
  };

  static Duration Span(std::int64_t microseconds);
  Instant Place(const Stamp& stamp, Instant now);

  std::optional<Gap> gap_;
  Instant stamped_ = Now();
  std::optional<Instant> complete_to_;
  Instant last_commit_;
  Lateness late_;
  Duration doubt_{}, transit_{}, clock_offset_{}, silence_{};
  Arrears arrears_;
};

}  // namespace redoubt
