// What `serve` was asked to do, from the command line or a configuration file.
#pragma once

#include <string>
#include <vector>

#include "applier/audit/audit_options.h"
#include "applier/rows/filter/table_filter.h"
#include "shared/base/clock.h"
#include "shared/base/units.h"
#include "shared/fs/file_system.h"

namespace redoubt {

// etcd grants no shorter lease with its default timing.
inline constexpr int kLeaseSecondsMin = 2, kLeaseSecondsMax = 300;

struct EtcdOptions {
  std::vector<std::string> endpoints;  // None unless failover is automatic.
  std::string prefix = "/redoubt";
  Path authority, certificate, private_key;  // TLS is on if there is an authority.
  std::string user;                          // Empty unless etcd wants a password.
  Path password_file;
  Duration lease_ttl = 4s;
  unsigned priority = 100;

  friend bool operator==(const EtcdOptions&, const EtcdOptions&) = default;
};

struct DatabaseOptions {
  std::string name;  // The file's stem unless given.
  Path path;         // Absolute, with links resolved.
  Path data_dir;     // "<path>-redoubt" unless given.
  bool create = false;
  std::string follow;
  Duration delay{};
  unsigned redo_workers = 2;
  Duration retain = 72h;
  std::uint64_t max_log_size = 0;  // Zero unless given.
  std::uint64_t segment_size = 16 * kMiB;
  Duration verify_every = 24h;
  bool sync = false, no_sync = false;  // With neither, the mode stays as the log has it.
  Duration sync_timeout{};             // Zero unless given.
  unsigned min_in_sync = 0;
  EtcdOptions etcd;
  bool no_etcd = false;  // Else a node whose log says that etcd is in use will not lead without it.

  bool tables = false;
  FilterOptions filter_options;
  TableFilter filter;  // Read from those, so that a changed file counts as a changed option.
  AuditOptions audit;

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
