#include "applier/history/commit_summary.h"

#include <fmt/format.h>

#include "applier/rows/text.h"

namespace redoubt {
namespace {

void AddPart(std::string& line, std::string_view part) {
  line += (line.empty() ? "" : "; ") + OnOneLine(part);
}

}  // namespace

void CommitSummary::Schema(const SchemaChange& change) {
  if (change.action == SchemaChange::kImplied) return;
  if (change.action != SchemaChange::kReload) return AddPart(schema_changes_, change.sql);
  AddPart(schema_changes_,
          "reload " + change.name + (change.problem.empty() ? "" : " (" + change.problem + ")"));
}

void CommitSummary::Row(const RowChange& change) {
  if (change.action == RowAction::kVacate) return;
  ++(*counts_)[static_cast<int>(std::min(change.action, RowAction::kUpdate))];
}

std::string CommitSummary::row_counts() const {
  constexpr const char* kVerbs[] = {"inserted", "deleted", "updated"};
  std::string line;
  for (const auto& [name, counts] : tables_) {
    std::string part = name + ":";
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] > 0) part += fmt::format(" {} {}", counts[i], kVerbs[i]);
    }
    AddPart(line, part);
  }
  return line;
}

}  // namespace redoubt
