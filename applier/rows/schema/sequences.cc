#include "applier/rows/schema/sequences.h"

#include <deque>

#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

std::string FieldLiteral(StoredRecord& record, std::size_t field, TextEncoding encoding) {
  if (field >= record.field_count()) return "NULL";
  Value value = record.field(field).value;
  const std::string bytes = value.type >= Value::kText ? record.Bytes(record.field(field)) : "";
  value.bytes = bytes;
  if (value.type == Value::kText && !bytes.contains('\0') && encoding == TextEncoding::kUtf8)
    return Sequences::LiteralOf(bytes);
  if (const auto text = value.type == Value::kText ? ToUtf8(bytes, encoding) : std::nullopt;
      text && !text->contains('\0'))
    return Sequences::LiteralOf(*text);
  std::string literal;
  AppendLiteral(literal, value, encoding);
  return literal;
}

struct LeafCells {
  LeafCells(const DatabasePages& database, std::span<const PageNumber> leaves) {
    for (const PageNumber number : leaves) {
      const TreePage& page = pages.emplace_back(database, number, true);
      for (unsigned i = 0; i < page.row_count(); ++i) cells.push_back(page.Row(i));
    }
  }

  std::deque<TreePage> pages;
  std::vector<Cell> cells;
};

}  // namespace

Sequences::Sequences(const DatabasePages& pages, PageNumber root) {
  if (root == 0) return;
  ForEachRow(pages, root, true, [&](const Cell& cell, StoredRecord& record) {
    const std::string name = FieldLiteral(record, 0, pages.encoding());
    rows_[name][cell.rowid] = FieldLiteral(record, 1, pages.encoding());
  });
}

Sequences::ByName Sequences::Update(const DatabasePages& before, std::span<const PageNumber> old_leaves,
                                    const DatabasePages& after, std::span<const PageNumber> new_leaves) {
  ByName earlier;
  StoredRecord record;
  const auto touch = [&](const DatabasePages& pages, const Cell& cell) {
    record.Load(pages, cell);
    std::string name = FieldLiteral(record, 0, pages.encoding());
    if (!earlier.contains(name)) earlier[name] = Of(name);
    return name;
  };
  const LeafCells old_rows(before, old_leaves), new_rows(after, new_leaves);
  auto was = old_rows.cells.begin(), is = new_rows.cells.begin();
  while (was != old_rows.cells.end() || is != new_rows.cells.end()) {
    const bool has_old = was != old_rows.cells.end(), has_new = is != new_rows.cells.end();
    if (has_old && has_new && *was == *is && is->overflow == 0) {
      ++was;
      ++is;
    } else if (has_old && (!has_new || was->rowid <= is->rowid)) {
      const std::string name = touch(before, *was);
      rows_[name].erase(was++->rowid);
      if (rows_[name].empty()) rows_.erase(name);
    } else {
      const std::string name = touch(after, *is);
      rows_[name][is++->rowid] = FieldLiteral(record, 1, after.encoding());
    }
  }
  return earlier;
}

Sequences::Values Sequences::Of(const std::string& literal) const {
  Values values;
  if (const auto found = rows_.find(literal); found != rows_.end()) {
    for (const auto& [rowid, value] : found->second) values.push_back(value);
  }
  return values;
}

std::vector<std::string> Sequences::Literals() const {
  std::vector<std::string> literals;
  literals.reserve(rows_.size());
  for (const auto& [literal, values] : rows_) literals.push_back(literal);
  return literals;
}

std::string Sequences::LiteralOf(std::string_view table) { return QuoteText(table); }

std::optional<std::string> Sequences::TableIn(const std::string& literal) {
  const SqlToken token{literal};
  return token.IsString() ? std::optional(token.Name()) : std::nullopt;
}

}  // namespace redoubt
