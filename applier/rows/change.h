// What a commit did to a database's rows and schema.
//
// A commit's changes come in an order that SQL can follow: objects dropped, tables renamed, altered and
// created, each table's rows (those that go before those that come), then indexes, views and triggers.
#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shared/base/clock.h"
#include "shared/log/lsa.h"

namespace redoubt {

// Numbered as in SQLite's file header.
enum class TextEncoding : std::uint8_t { kUtf8 = 1, kUtf16Le = 2, kUtf16Be = 3 };

// Does not own its bytes. Text is in the database's encoding, and need not be valid.
struct Value {
  // kOmitted stands for a long value that a reader can do without: an old one outside the key, or one that
  // an update leaves alone. A row that has no other name than its values never has one.
  enum Type : std::uint8_t { kNull, kInteger, kReal, kText, kBlob, kOmitted };

  static Value Integer(std::int64_t number) { return {kInteger, number, {}}; }
  static Value Real(double number) { return {kReal, std::bit_cast<std::int64_t>(number), {}}; }
  double real() const { return std::bit_cast<double>(integer); }
  // Exact: 1 is not 1.0, and 0.0 is not -0.0.
  friend bool operator==(const Value&, const Value&) = default;

  Type type = kNull;
  std::int64_t integer = 0;  // Or a real's bits.
  std::string_view bytes;
};

struct Column {
  enum Flag : std::uint8_t {
    kKey = 1,        // Part of the primary key.
    kGenerated = 2,  // Stored, but computed by SQLite, so never written.
    kCollated = 4,   // A key column on which "=" may match other text too.
    kNocase = 8,     // The key's index orders it so,
    kRtrim = 16,     // or so.
    kChecked = 32,   // Its table has a CHECK constraint.
  };

  bool Is(Flag flag) const { return (flags & flag) != 0; }
  friend bool operator==(const Column&, const Column&) = default;

  std::string name;
  std::uint8_t flags = 0;
};

// How SQL reaches a table's rowid.
enum class RowidAccess : std::uint8_t {
  kNone,       // WITHOUT ROWID.
  kKeyColumn,  // INTEGER PRIMARY KEY.
  kRowid,
  kUnderscored,
  kOid,
  kShadowed,  // Columns have taken all three names.
};

struct TableLayout {
  // The name by which filters choose it.
  const std::string& subject() const { return owner.empty() ? name : owner; }
  // The word for the rowid in SQL; empty if there is none, or no need of one.
  std::string_view rowid_name() const {
    constexpr std::string_view kNames[] = {"", "", "rowid", "_rowid_", "oid", ""};
    return kNames[static_cast<int>(rowid)];
  }
  // Whether the primary key names this row. It may be missing or, in a table with rowids, hold NULL.
  bool IsKeyed(std::span<const Value> row) const {
    bool has_key = false;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (!columns[i].Is(Column::kKey)) continue;
      if (row[i].type == Value::kNull) return false;
      has_key = true;
    }
    return has_key;
  }
  friend bool operator==(const TableLayout&, const TableLayout&) = default;

  std::string name;
  std::string owner;  // The virtual table of which this is a shadow table.
  TextEncoding encoding = TextEncoding::kUtf8;
  RowidAccess rowid = RowidAccess::kNone;
  std::vector<Column> columns;  // As declared, less the virtual generated ones.
};

// An update that touches a unique column could collide with another row's, as when two rows swap values.
// It comes twice: as kVacate among the deletes, and as kRefill among the inserts.
enum class RowAction : std::uint8_t { kInsert, kDelete, kUpdate, kVacate, kRefill };

constexpr bool HasOldRow(RowAction action) { return action != RowAction::kInsert; }
constexpr bool HasNewRow(RowAction action) {
  return action != RowAction::kDelete && action != RowAction::kVacate;
}

// Whether rows come whole, or with Value::kOmitted wherever that may stand.
enum class Detail : std::uint8_t { kWhole, kAbridged };

// Valid during the call that receives it.
struct RowChange {
  RowAction action{};
  std::int64_t rowid = 0;
  std::span<const Value> old_row, new_row;  // One value for each column, or none.
};

struct SchemaChange {
  enum Action : std::uint8_t {
    kCreate,
    kDrop,
    kRename,
    kAlter,     // A column is added, renamed or dropped.
    kRedefine,  // A table's text changes in its foreign keys or its quoting alone.
    kImplied,   // A kRedefine that the commit's renames have already brought about.
    kReload,    // Forget the table's rows: all that it has follow, as inserts.
    kSet,       // A table's AUTOINCREMENT counter, or the database's user_version or application_id.
  };
  enum Object : std::uint8_t { kTable, kVirtualTable, kIndex, kView, kTrigger, kDatabase };

  bool IsOfTable() const { return object == kTable || object == kVirtualTable; }
  friend bool operator==(const SchemaChange&, const SchemaChange&) = default;

  Action action{};
  Object object{};
  std::string name;
  std::string sql;          // One statement, without its semicolon; empty if there is nothing to run.
  std::string former_name;  // Of kRename.
  // A table's name for filters, before and after the commit; empty where it does not exist.
  std::string former_subject, subject;
  std::vector<std::string> tables;  // The subjects under an index, a view or a trigger.
  std::string problem;              // Of kReload: why rows are missing from what follows.
};

// Tables that trade names pass through names that start with this.
inline constexpr std::string_view kRenamingPrefix = "_redoubt_renaming_";

// Receives one commit's changes after another's.
class ChangeSink {
 public:
  virtual ~ChangeSink() = default;
  // Comes first in a commit that changes tables: an encoded Migration, for filters.
  virtual void Outline(std::string_view /*migration*/) {}
  virtual void Schema(const SchemaChange& change) = 0;
  // Names the table of the rows that follow, and stays valid for them. It may come again among them.
  virtual void Table(const TableLayout& table) = 0;
  virtual void Row(const RowChange& change) = 0;
};

// A commit, or a state of the database, as a reader of changes knows it.
struct CommitMark {
  enum Kind : std::uint8_t {
    kOrdinary,
    kMerged,   // The net effect of all that was committed while the daemon was down.
    kCopy,     // No commit of the application's: tables are loaded afresh.
    kRewound,  // No commit of the application's: commits of an abandoned epoch are undone.
  };

  EpochLsa position;
  std::uint64_t chain = 0;  // The log's checksum there.
  WallTime time;
  Kind kind = kOrdinary;
  bool replaces_all = false;                    // A copy of every chosen table.
  TextEncoding encoding = TextEncoding::kUtf8;  // Of a copy.
};

class CommitSink : public ChangeSink {
 public:
  virtual void Begin(const CommitMark& commit) = 0;
  // A kCreate of something that was there before the changes begin. All come before their commit's changes.
  virtual void Existing(const SchemaChange& /*object*/) {}
  // What the filter knows once this commit is over, if that has changed. See Verdicts::Memory.
  virtual void Remember(const std::string& /*memory*/) {}
  virtual void Commit() = 0;
};

}  // namespace redoubt
