// What `serve` was asked to do, from the command line or a configuration file.
#pragma once

#include <array>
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
  bool exec_needs_all = false;  // The application takes writes only where every database is a primary.
  bool behind_proxy = false;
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

  Duration drain = 10s;  // How long the proxy's requests get to finish before the application is stopped.

  friend bool operator==(const ApplicationOptions&, const ApplicationOptions&) = default;
};

// An IPv4 address is mapped into IPv6.
struct Network {
  std::array<unsigned char, 16> address{};
  unsigned bits = 0;

  friend bool operator==(const Network&, const Network&) = default;
};

struct ProxyOptions {
  std::string listen, application;  // Both are empty without a proxy.
  bool reads_locally = false;
  Duration timeout = 30s;
  std::vector<Network> trusted;

  bool in_use() const { return !listen.empty(); }
  friend bool operator==(const ProxyOptions&, const ProxyOptions&) = default;
};

}  // namespace redoubt
