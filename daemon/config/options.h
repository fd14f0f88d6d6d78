// What `serve` was asked to do, from the command line or a configuration file.
#pragma once

#include <string>
#include <vector>

#include "applier/audit/audit_options.h"
#include "applier/rows/filter/table_filter.h"
#include "shared/archive/archive_options.h"
#include "shared/cluster/failover_options.h"
#include "shared/decision/view.h"
#include "shared/upkeep/workspace.h"

namespace redoubt {

struct DatabaseOptions : StorageOptions {
  bool create = false;
  std::string follow;
  Duration delay{};
  Duration sync_timeout{};              // Zero unless given.
  bool sync = false, no_sync = false;   // With neither, the mode stays as the log has it.
  std::optional<unsigned> min_in_sync;  // Likewise.
  std::string group;                    // Likewise, if empty.
  bool group_is_needed = true;          // False if only --exec-on always has made the group.
  bool exec_needs_all = false;          // --exec runs only where every database is a primary.
  FailoverOptions failover;
  bool no_failover =
      false;  // Else a node whose log says that an arbiter is in use will not lead without one.

  bool tables = false;
  FilterOptions filter_options;
  TableFilter filter;  // Read from those, so that a changed file counts as a changed option.
  AuditOptions audit;
  ArchiveOptions archive;

  Wishes wishes() const {
    return {sync || no_sync ? std::optional(sync) : std::nullopt, min_in_sync, no_failover,
            delay > Duration(), archive.in_use()};
  }
  friend bool operator==(const DatabaseOptions&, const DatabaseOptions&) = default;
};

// Shell commands that follow the roles of a daemon's databases.
struct ApplicationOptions {
  std::string exec;
  bool exec_always = false;  // Else it runs only while every database is a primary.
  std::string on_role_change;

  friend bool operator==(const ApplicationOptions&, const ApplicationOptions&) = default;
};

}  // namespace redoubt
