#pragma once

#include <array>
#include <map>

#include "applier/rows/codec.h"

namespace redoubt {

// Changes in two lines, for `redoubt log`. They show no values.
class CommitSummary final : public ChangeSink {
 public:
  void Schema(const SchemaChange& change) override;
  void Table(const TableLayout& table) override { counts_ = &tables_[table.name]; }
  void Row(const RowChange& change) override;

  // Each is empty if there is nothing to say.
  const std::string& schema_changes() const { return schema_changes_; }
  std::string row_counts() const;

 private:
  std::map<std::string, std::array<std::uint64_t, 3>> tables_;
  std::array<std::uint64_t, 3>* counts_ = nullptr;
  std::string schema_changes_;
};

}  // namespace redoubt
