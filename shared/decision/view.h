// What a decision is made from: the node's own databases, as they are now.
#pragma once

#include "shared/decision/decision.h"
#include "shared/decision/report.h"
#include "shared/log/log_state.h"

namespace redoubt {

// What this node's options ask for. Where they are silent, the log's settings stand.
struct Wishes {
  std::optional<bool> sync;
  std::optional<unsigned> min_in_sync;
  bool no_failover = false;
  bool delayed = false;
  bool archives = false;
};

// Whether the log says that an arbiter is in use, and this node, by no choice of the operator's, has none.
inline bool MissesArbiter(const Wishes& wishes, bool elects, const Membership& logged) {
  return logged.elects && !elects && !wishes.no_failover;
}

inline bool RunsSync(const Wishes& wishes, bool elects, const Membership& logged) {
  return elects || MissesArbiter(wishes, elects, logged) || wishes.sync.value_or(logged.sync);
}

// What came of Orders::take_archive.
struct Taking {
  BootTime order{};
  Lsa end;  // The archive's. The database shows all of it, or a later history.
  std::string failure;
};

struct DatabaseView {
  Copy copy;
  std::shared_ptr<const Lineage> lineage;
  Commit commit;  // The last in its log.
  Lsa base;       // As in LogState.
  Wishes wishes;
  std::optional<Grouping> regroup;  // What its primary should log, to match the configuration.

  // The last orders have been carried out, and all that follows was read afterwards.
  bool obeyed = false;
  Pledge pledge;                      // As stored.
  std::uint64_t confirmed_epoch = 0;  // The id of the last epoch for which it had a claim with no end.

  bool running = false;  // It has a role.
  bool working = false;  // And that has a database.
  bool failing = false;  // It has no role, and is not getting one.
  bool busy = false;     // With long work that shows its progress.

  // It is the primary, but members may have log that it has lost. It appends nothing until it has a new
  // epoch.
  bool resuming = false;

  // As a primary, with the last claim in force.
  bool fenced = false;
  bool lent = false;                // Another program has the file to itself.
  bool application_active = false;  // The daemon runs one, or a proxy for one, that it has yet to dismiss.
  std::optional<int> writer;        // The process whose transaction was in the way at the last try.
  std::vector<FollowerProgress> followers;
  Lsa archived;  // The archive can restore every commit up to here. 0 if another writer has gone further.
  BootTime
      surveyed{};  // When it last began to look for such a writer, or a later epoch's claim, and found none.
  bool archive_fails = false;
  bool archive_strays = false;  // It has commits of this epoch that this log lacks.

  // As a standby.
  bool restored = false;  // From an archive, and it has found no primary since.
  bool stuck = false;     // Its log has a commit that it cannot apply.
  Lsa applied;
  std::string source;  // The node whose log it streams.
  Taking taking;

  // Whether it can be told which group it is in.
  bool known() const { return copy.has_log() || running; }
  std::uint64_t id() const { return copy.database_id; }
  const Membership& membership() const { return lineage->membership; }
};

struct GroupView {
  std::vector<DatabaseView> databases;  // In the order of their ids. There is at least one.
  Grouping grouping;                    // The latest that their logs have.
  bool whole = true;                    // They are all that it holds, and all say so.
  bool complete = true;                 // No database of this node is still unknown, and might belong here.
  std::string lost;  // A database of the group that this node serves, but empty or made anew.
  std::vector<std::string> contacts;  // Where else a member may be.
  bool arbiter_is_full = false;       // It answers, but refuses changes.
};

}  // namespace redoubt
