#include "applier/rows/missing_rows.h"

namespace redoubt {

bool MissingRows::Note(const SchemaChange& change) {
  if (!change.problem.empty()) {
    problems_[change.name] = change.problem;
    return true;
  }
  // A schema that can be read again is copied whole, and that ends with the header's fields.
  if (change.object == SchemaChange::kDatabase) return problems_.erase("sqlite_schema") > 0;
  if (!change.IsOfTable()) return false;
  if (change.action == SchemaChange::kReload || change.action == SchemaChange::kDrop)
    return problems_.erase(change.name) > 0;
  if (change.action != SchemaChange::kRename) return false;
  auto moved = problems_.extract(change.former_name);
  if (!moved) return false;
  problems_[change.name] = std::move(moved.mapped());
  return true;
}

void MissingRows::Put(std::string& out) const {
  PutVarint(out, problems_.size());
  for (const auto& [table, problem] : problems_) {
    PutCounted(out, table);
    PutCounted(out, problem);
  }
}

void MissingRows::Take(ByteReader& reader) {
  for (std::uint64_t count = reader.Varint(); count > 0; --count) {
    const std::string table(reader.Counted());
    problems_[table] = reader.Counted();
  }
}

}  // namespace redoubt
