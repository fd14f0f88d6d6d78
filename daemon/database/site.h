#pragma once

#include <atomic>
#include <set>

#include "daemon/database/journal.h"
#include "daemon/roles/role_machine.h"
#include "daemon/rows/change_service.h"
#include "daemon/served_database.h"
#include "primary/shipping/followers.h"
#include "replica/peer_directory.h"
#include "shared/base/cancellation.h"
#include "shared/base/guarded.h"
#include "shared/sqlite/database_file.h"
#include "shared/store/file_trust.h"
#include "shared/store/sparing_disk.h"

namespace redoubt {

// What a promotion or the election wants of the role.
struct Intent {
  bool promoting = false;  // Follow the primary itself or, failing that, whoever is furthest on.
  bool undelayed = false;
  bool forced = false;             // Under --etcd: stand, whatever the in-sync set says.
  std::set<std::string> answered;  // The members that a forced promotion has reached.
  std::uint32_t open_epoch = 0;    // Unless the log has come that far.
  std::uint64_t stand_on = 0;      // As in Decision.
  std::uint64_t stood_on = 0;      // The same, once it is durable and in force.
  std::string leader_address;
};

// All that one database keeps across its roles. Thread-safe, but for the last group of members.
class Site {
 public:
  // Throws Fault::kRefused if another process has the data directory.
  Site(const DatabaseOptions& options, const NodeContext& node, Journal& journal, Waker wake);

  bool elects() const { return !options.etcd.endpoints.empty(); }
  // Says so if the cluster uses etcd and this node, by no choice of the operator's, does not.
  std::string MissingElection() const;
  Peer Self() const;
  // Wherever a member, or a later primary, may be.
  std::vector<std::string> KnownAddresses() const;

  RoleState state() const { return state_.Get(); }
  RoleState Apply(RoleEvent event);

  // Ends the role, which then recovers as after a crash. The first error counts.
  void Fail(const Error& error);
  ErrorHandler FailureHandler();
  std::optional<Error> TakeFailure() { return failure_.Exchange(std::nullopt); }

  // Each role has its own, cancelled when it ends.
  std::shared_ptr<Cancellation> cancellation() const { return cancellation_.Get(); }
  void RenewCancellation() { cancellation_.Exchange(std::make_shared<Cancellation>()); }
  // Shows in `status` and the daemon's log, and throws once the present role ends.
  Progress progress() const;

  // Opens the database, unless the last role left it open.
  DatabaseFile& OpenDatabase();

  const DatabaseOptions& options;
  const NodeContext& node;
  Journal& journal;
  const Waker wake;
  const Instant started = Now();

  Guarded<Intent> intent;
  std::atomic<std::uint32_t> epochs_opened = 0;
  std::atomic<bool> confirmed = false;  // As a primary: no member knows of a later epoch.
  // What this node's followers are told of how current its log is.
  std::atomic<Instant> fresh_until = Now();
  std::atomic<Duration> clock_offset{};
  std::atomic<Instant> next_inspection;
  Broadcast damage_found;
  // Writes to a standby's file that were not its own, and how many of them a check has covered.
  std::atomic<std::uint64_t> suspicions = 0, suspicions_cleared = 0;

 private:
  Freshness CurrentFreshness() const;

  Guarded<RoleState> state_;
  Guarded<std::optional<Error>> failure_;
  Guarded<std::shared_ptr<Cancellation>> cancellation_{std::make_shared<Cancellation>()};

 public:
  SparingDisk disk;
  Store store;
  const FileTrust trust{store.folder()};
  Followers followers;
  ChangeService changes;
  PeerDirectory peers;

  // These belong to the supervisor's turn. A clean change of role hands them on, and so needs no scan.
  std::unique_ptr<DatabaseFile> database;
  std::optional<Commit> shown;  // By a fenced database.
  PageChecksums checksums;      // Of its pages, if AreChecksumsOf says so.

  // A primary's file is not one to go on from. With `refusal`, it is known to be so while it has those
  // stamps.
  bool file_is_refused = false;
  using FileStamps = std::array<std::optional<FileStamp>, 2>;
  std::optional<std::pair<FileStamps, Error>> refusal;

  Lsa redo_failed_at, redo_failed_before;  // The last commit shown, and how far redo had read.
  int redo_failures = 0;                   // How often again in that place, though recovery ran between.
};

}  // namespace redoubt
