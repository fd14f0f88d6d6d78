#pragma once

#include "applier/audit/audit_options.h"
#include "applier/rows/filter/table_filter.h"
#include "shared/role/served_database.h"

namespace redoubt {

struct TableReplicaOptions {
  std::string name;
  Path path, data_dir, log_key;
  std::string follow;
  TableFilter filter;
  AuditOptions audit;
};

// Returns at once, and starts in the background.
std::shared_ptr<ServedDatabase> ServeTableReplica(const TableReplicaOptions& options, const NodeContext& node,
                                                  DatabaseHooks hooks);

}  // namespace redoubt
