#pragma once

#include <optional>

#include "shared/base/outcome.h"
#include "shared/decision/view.h"
#include "shared/role/footing.h"
#include "shared/role/held_file.h"
#include "shared/upkeep/upkeep.h"

namespace redoubt {

// What a role is given. Each role's workspace is cancelled when it ends.
struct RoleContext {
  Upkeep::Context upkeep;
  Waker wake;      // Asks for a turn.
  Waker news;      // Its view has changed.
  Waker progress;  // Its footing may reach further, or a glimpse may have found its commit.
};

// Why a role should end. The data directory then chooses the next.
struct Ending {
  std::function<void(const Workspace&, HeldFile&)> sequel;  // If set, it runs in between.
  bool superseded = false;   // A primary that could not resume is to run only so that it can yield.
  bool opens_epoch = false;  // The file shows the whole log, so the ordered epoch can be opened.
};

// A primary or a standby. It decides nothing about roles, and carries out its group's orders. Its constructor
// recovers. Whatever it cannot deal with, it throws, and then a new one recovers as after a crash.
class Role {
 public:
  virtual ~Role() = default;

  // These three are for the supervisor's turn.

  // Runs each second, on any news, and after `again`, which it may shorten. By its return, whatever
  // membership the orders have is logged, and a standby that is to follow no one has stopped.
  virtual std::optional<Ending> Tend(const Orders& orders, Duration& again) = 0;
  // Before a clean stop. False if a follower was left without some commit.
  virtual bool Finish() = 0;
  // Ends all its work. Nothing else is called afterwards.
  virtual HeldFile End() = 0;

  // The rest is thread-safe.

  // Adds what only the role knows.
  virtual void Show(DatabaseView& view) const = 0;
  // In force on return. Only a primary has one.
  virtual void Hold(const Claim& /*claim*/) {}
  // Makes all that this node shows by now give rows.
  virtual void CatchUp() {}
  // Whether it is a primary that claims its place, and whether guarded writes then go ahead.
  virtual bool Leads() const { return false; }
  virtual bool AllowsWrites() const { return false; }

  // These two never wait for the database's work. The first leaves out the tenure.
  virtual Footing footing() const { return {}; }
  // Takes the glimpse at the first call, and gives it its commit as soon as it can.
  virtual void Look(Glimpse& /*glimpse*/) {}

  // Empty while all is well.
  virtual std::string Problem() const = 0;
  virtual void Describe(v1::DatabaseStatus& status) const = 0;

  // Null while the node has no database that follows its log.
  virtual LiveDatabase* database() = 0;
  // The end of the primary's log, with all that is committed by now.
  virtual Outcome<EpochLsa> Head(std::uint32_t hops, Duration patience) = 0;
  // No commit before this is hidden from the database's readers.
  virtual Lsa Applied() const = 0;
  // Nor from the readers of its rows.
  virtual Lsa Settled() const { return Applied(); }
  // Says so if the database, its -wal or its -shm has lost its name, which the next turn acts on.
  virtual std::string MissingFile() const = 0;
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
