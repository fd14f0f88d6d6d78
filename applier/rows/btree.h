// SQLite's b-tree pages and records, read with every offset checked.
#pragma once

#include <functional>
#include <stdexcept>
#include <vector>

#include "applier/rows/change.h"
#include "shared/sqlite/page.h"

namespace redoubt {

// The database's own content makes no sense. Unlike an Error, this never leaves the decoder.
struct Unreadable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One state of a database, with what its header says.
class DatabasePages {
 public:
  explicit DatabasePages(PageView& view);

  PageImage Read(PageNumber number) const;
  PageNumber count() const { return count_; }
  std::uint32_t usable_size() const { return usable_size_; }
  TextEncoding encoding() const { return encoding_; }
  PageNumber first_free_trunk() const { return HeaderField(32); }
  std::int32_t user_version() const { return static_cast<std::int32_t>(HeaderField(60)); }
  std::int32_t application_id() const { return static_cast<std::int32_t>(HeaderField(68)); }
  bool IsPointerMap(PageNumber number) const;
  // The pointer map that tells of a page, or 0 if the database has none.
  PageNumber PointerMapOf(PageNumber number) const;

 private:
  std::uint32_t HeaderField(std::size_t offset) const;

  PageView& view_;
  PageNumber count_;
  PageImage first_;
  std::uint32_t usable_size_ = 0;
  TextEncoding encoding_ = TextEncoding::kUtf8;
};

// Valid while its page is.
struct Cell {
  // Equal cells hold equal rows, unless their overflow pages have changed.
  friend bool operator==(const Cell&, const Cell&) = default;

  std::int64_t rowid = 0;
  std::uint64_t size = 0;  // Of the whole record.
  PageNumber overflow = 0;
  std::string_view local;
};

class TreePage {
 public:
  static constexpr int kDepthMax = 20;  // As in SQLite.

  TreePage(const DatabasePages& pages, PageNumber number);
  // Also checks the kind of tree.
  TreePage(const DatabasePages& pages, PageNumber number, bool has_rowids);

  PageNumber number() const { return number_; }
  bool is_leaf() const { return is_leaf_; }
  bool has_rowids() const { return has_rowids_; }
  // Rows sit in leaves and, in a table without rowids, in interior pages too.
  unsigned row_count() const { return is_leaf_ || !has_rowids_ ? cell_count_ : 0; }
  unsigned child_count() const { return is_leaf_ ? 0 : cell_count_ + 1; }
  Cell Row(unsigned index) const;
  PageNumber Child(unsigned index) const;
  // For leaves with rowids: how many short rows from `index` on are those of `other` from `other_index` on.
  unsigned CountEqualRows(unsigned index, const TreePage& other, unsigned other_index) const;

 private:
  std::string_view CellBytes(unsigned index) const;

  PageNumber number_;
  PageImage image_;
  std::string_view usable_;
  const char* pointers_;
  unsigned cell_count_;
  bool is_leaf_, has_rowids_;
};

// Replaces `chain` with the cell's overflow pages.
void ReadOverflowChain(const DatabasePages& pages, const Cell& cell, std::vector<PageNumber>& chain);

// A row's record. Its values are read when asked for, and long ones piece by piece, so a row of any size
// takes little memory. Nothing throws Unreadable once Load has returned.
class StoredRecord {
 public:
  struct Field {
    Value value;  // Text and blobs have their bytes only if `whole`.
    std::uint64_t offset = 0, size = 0;
    bool whole = true;
  };

  void Load(const DatabasePages& pages, const Cell& cell);
  std::size_t field_count() const { return fields_.size(); }
  const Field& field(std::size_t index) const { return fields_[index]; }
  const std::vector<PageNumber>& chain() const { return chain_; }
  // At least one of the field's bytes from `skip` on. Valid until the next call.
  std::string_view Piece(const Field& field, std::uint64_t skip);
  std::string Bytes(const Field& field);

 private:
  Field ReadField(std::uint64_t serial_type, std::uint64_t offset);

  const DatabasePages* pages_ = nullptr;
  Cell cell_;
  std::vector<PageNumber> chain_;
  std::vector<Field> fields_;
  PageImage piece_page_;
};

// Visits a whole tree in key order, passing over what is Unreadable. Returns the first such problem, if any.
using RowVisitor = std::function<void(const Cell& cell, StoredRecord& record)>;
std::string ForEachRow(const DatabasePages& pages, PageNumber root, bool has_rowids, const RowVisitor& visit);

}  // namespace redoubt
