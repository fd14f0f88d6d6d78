#pragma once

#include <functional>
#include <memory>
#include <string>

#include "shared/base/cancellation.h"
#include "shared/base/outcome.h"
#include "shared/fs/file_system.h"
#include "shared/role/footing.h"
#include "shared/rpc/router.h"
#include "shared/shipping/node_context.h"
#include "shared/upkeep/journal.h"

namespace redoubt {

namespace v1 {
class DatabaseStatus;
}

struct DatabaseHooks {
  // It cannot start without an operator. It goes on trying, unless the daemon chooses to exit.
  ErrorHandler refused = [](const Error&) {};
  // Its role ("primary" once confirmed, "standby" or "replica") is known, or has changed.
  NonBlocking<const std::string& /*role*/, std::uint32_t /*epoch*/> role_changed;
  // Open connections are of no more use, as when a standby's file is a new one.
  Waker must_reconnect;
  // As a primary, it may act until then. Another node may take over afterwards.
  NonBlocking<BootTime> lease_ends;
  // Whether a switchover wants the application stopped, and whether that has yet to happen.
  NonBlocking<bool> dismiss_application;
  std::function<bool()> application_is_active = [] { return false; };
  // As in RoleContext.
  Waker progress;
};

// The life of one database in a daemon, in whatever role: it takes a turn each second and on any news, tries
// again after a failure, and says what is wrong meanwhile. Thread-safe.
class ServedDatabase {
 public:
  virtual ~ServedDatabase() = default;

  // Returns at once. Stop must follow before the object goes.
  void Start() { task_.Wake(); }
  // Never waits for the database's work.
  void Describe(bool brief, v1::DatabaseStatus& status);
  Journal& journal() { return journal_; }
  // Waits until its readers see `target` or, with none, all that the primary has committed by now. It gives
  // up once `interrupted`. With `archived`, its archive must have that too.
  Outcome<EpochLsa> Await(std::optional<EpochLsa> target, Duration timeout,
                          const std::function<bool()>& interrupted, bool archived = false);
  // Serves a call that names this database, as a Server::Handler does.
  void Serve(const AdmittedCall& admitted);
  // Whether redoubt is the cause if a write fails now.
  virtual bool RefusesWrites() = 0;
  // As in Role. These three are for the proxy, and never wait.
  virtual Footing footing() const { return {}; }
  virtual void Look(Glimpse& /*glimpse*/) {}
  // Wherever its primary may be.
  virtual std::vector<std::string> KnownAddresses() const = 0;
  // Asks a primary to close its file and leave it to another program, or to take it back. Both take a while.
  virtual void Lend(bool /*lending*/) {}
  virtual bool IsLent() const { return false; }
  // False for a table replica.
  virtual bool HasLog() const { return false; }
  // Ships what is committed, within a few seconds, and lets go of all files. False if something was left.
  virtual bool Stop() = 0;

 protected:
  enum class Setback {
    kAtStart,  // It has never run, so the daemon may give up.
    kLater,
    kOver,  // It was dealt with.
  };

  ServedDatabase(const std::string& name, Path path, DatabaseHooks hooks);

  // These are for its turns.

  // Returns how soon the next is due.
  virtual Duration Tend() = 0;
  // After that has thrown.
  virtual Setback Recover(const Error& error) = 0;
  virtual void AfterTurn() {}
  bool has_failed() const { return backoff_ > Duration(); }
  void RetryNow();

  // These are for any thread.

  virtual std::string OwnProblem() const = 0;
  virtual void DescribeOwn(bool brief, v1::DatabaseStatus& status) = 0;
  // The end of the primary's log, with all that is committed by now.
  virtual Outcome<EpochLsa> Head(Duration patience) = 0;
  // Empty once its readers see all up to there. Throws if they never will.
  virtual std::string ObstacleToShowing(EpochLsa target) = 0;
  // Likewise, once its archive has all up to there.
  virtual std::string ObstacleToArchiving(EpochLsa target);
  virtual void Dispatch(const AdmittedCall& admitted) = 0;
  std::string Problem() const;
  Waker waker() const { return task_.Waker(); }
  // Waits for a turn that is under way.
  void EndTurns() { task_.Stop(); }

  const DatabaseHooks hooks_;
  Journal journal_;
  Cancellation stopping_;  // It also ends the calls.

 private:
  void TakeTurn();
  Router<> CommonRoutes();
  // Returns the pause before the next attempt.
  Duration NoteFailure(const Error& error, Duration attempt);

  const Path path_;
  const Router<> common_router_ = CommonRoutes();
  std::atomic<Instant> last_turn_ = Now();
  Instant retry_at_, sound_since_ = Instant::max();
  Duration backoff_{};
  Task task_;
};

}  // namespace redoubt
