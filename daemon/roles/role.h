#pragma once

#include <optional>

#include "daemon/database/site.h"
#include "daemon/election/facts.h"
#include "shared/snapshot/scan.h"

namespace redoubt {

// If there is one, the role ends, this runs, and the data directory then chooses the next role.
using Sequel = std::optional<Callback>;

// A primary or a standby. Its constructor recovers. Whatever it cannot deal with, it throws, and then a new
// one recovers as after a crash.
class Role {
 public:
  virtual ~Role() = default;

  // These two are for the supervisor's turn.

  // Runs each second, on any news, and after `again`, which it may shorten.
  virtual Sequel Tend(const Intent& intent, Duration& again) = 0;

  // Before a clean stop. False if a follower was left without some commit.
  virtual bool Finish() = 0;

  // The rest is thread-safe.

  // Empty while all is well.
  virtual std::string Problem() const = 0;
  virtual void Describe(v1::DatabaseStatus& status) const = 0;

  // Null while the node has no database that follows its log.
  virtual LiveDatabase* database() = 0;

  // The end of the primary's log, with all that is committed by now. Throws Fault::kUnreachable.
  virtual EpochLsa Head(std::uint32_t hops) = 0;

  // No commit before this is hidden from the database's readers.
  virtual Lsa Applied() const = 0;

  // Says so if the database, its -wal or its -shm has lost its name, which the next turn acts on.
  virtual std::string MissingFile() const = 0;

  // Whether its log has a commit that it cannot apply.
  virtual bool IsStuck() const { return false; }
};

// Notices a position that should move and does not.
class StallWatch {
 public:
  bool Stalled(Lsa position, bool should_move, Duration patience) {
    if (std::exchange(position_, position) != position || !should_move) moved_ = Now();
    return Now() - moved_ > patience;
  }

 private:
  Lsa position_;
  Instant moved_ = Now();
};

// A role's word on its log lasts this long, which is longer than the pause between two turns.
inline constexpr Duration kFreshFor = 2s;

}  // namespace redoubt
