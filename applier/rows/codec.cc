#include "applier/rows/codec.h"

#include <algorithm>
#include <utility>

#include "shared/base/bytes.h"

namespace redoubt {
namespace {

constexpr char kGoesOnFromLast = 1, kGoesOnInNext = 2, kOmitsValues = 4;
constexpr std::uint8_t kTableEntry = 5, kSchemaEntry = 6, kOutlineEntry = 7;
constexpr std::uint64_t kFirstBytesCode = 3, kOmittedCode = std::uint64_t{1} << 40;
// A payload this full takes no further entry, so that few entries are split.
constexpr std::size_t kPayloadBytesFull = 128 * kKiB;
// SQLite's hard limits: the columns of a table, and the size of a row (twice, for an update).
constexpr std::uint64_t kColumnsMax = 32767, kEntryBytesMax = 4 * kGiB + kMiB;

void PutSigned(std::string& out, std::int64_t number) {
  PutVarint(out, (static_cast<std::uint64_t>(number) << 1) ^ static_cast<std::uint64_t>(number >> 63));
}

std::int64_t ReadSigned(ByteReader& in) {
  const std::uint64_t zigzag = in.Varint();
  return static_cast<std::int64_t>((zigzag >> 1) ^ -(zigzag & 1));
}

Error MalformedChange(std::string_view what) {
  return {Fault::kDamaged, fmt::format("a change record has {}", what)};
}

template <typename Enum>
Enum ReadChoice(ByteReader& in, Enum first, Enum last) {
  const auto choice = static_cast<Enum>(in.Fixed<std::uint8_t>());
  if (choice < first || choice > last) throw MalformedChange("a field of an unknown kind");
  return choice;
}

Value ReadValue(ByteReader& in) {
  const std::uint64_t code = in.Varint();
  if (code == Value::kNull) return {};
  if (code == Value::kInteger) return Value::Integer(ReadSigned(in));
  if (code == Value::kReal) return {Value::kReal, in.Fixed<std::int64_t>(), {}};
  if (code == kOmittedCode) return {Value::kOmitted};
  return {code % 2 == 1 ? Value::kText : Value::kBlob, 0, in.Take((code - kFirstBytesCode) / 2)};
}

void ReadTable(ByteReader& in, TableLayout& table) {
  table.name = in.Counted();
  table.owner = in.Counted();
  table.encoding = ReadChoice(in, TextEncoding::kUtf8, TextEncoding::kUtf16Be);
  table.rowid = ReadChoice(in, RowidAccess::kNone, RowidAccess::kShadowed);
  const std::uint64_t count = in.Varint();
  if (count == 0 || count > kColumnsMax) throw MalformedChange("an impossible number of columns");
  table.columns.resize(count);
  for (Column& column : table.columns) {
    column.name = in.Counted();
    column.flags = in.Fixed<std::uint8_t>();
  }
}

SchemaChange ReadSchemaChange(ByteReader& in) {
  SchemaChange change;
  change.action = ReadChoice(in, SchemaChange::kCreate, SchemaChange::kSet);
  change.object = ReadChoice(in, SchemaChange::kTable, SchemaChange::kDatabase);
  for (std::string* text : {&change.name, &change.sql, &change.former_name, &change.former_subject,
                            &change.subject, &change.problem}) {
    *text = in.Counted();
  }
  for (std::uint64_t count = in.Varint(); count > 0; --count) change.tables.emplace_back(in.Counted());
  return change;
}

}  // namespace

bool OmitsValues(std::string_view payload) { return (payload[0] & kOmitsValues) != 0; }

void ChangeEncoder::Outline(std::string_view migration) {
  StartEntry(RecordType::kSchemaChange);
  payload_.push_back(kOutlineEntry);
  PutString(migration);
}

void ChangeEncoder::Schema(const SchemaChange& change) {
  StartEntry(RecordType::kSchemaChange);
  payload_ += {kSchemaEntry, static_cast<char>(change.action), static_cast<char>(change.object)};
  for (const std::string* text : {&change.name, &change.sql, &change.former_name, &change.former_subject,
                                  &change.subject, &change.problem}) {
    PutString(*text);
  }
  PutVarint(payload_, change.tables.size());
  for (const std::string& table : change.tables) PutString(table);
}

void ChangeEncoder::Table(const TableLayout& table) {
  table_ = &table;
  table_written_ = false;
}

void ChangeEncoder::Row(const RowChange& change, Detail detail) {
  StartRow(change.action, change.rowid);
  const bool key_is_rowid = table_->rowid == RowidAccess::kKeyColumn, is_old = HasOldRow(change.action);
  const std::span<const Value> row = is_old ? change.old_row : change.new_row;
  const auto omits = [&](std::size_t i) {
    return is_old && detail == Detail::kAbridged && IsOmissible(*table_, i, row[i].bytes.size());
  };
  for (std::size_t i = 0; i < row.size(); ++i) {
    Put(omits(i)                                              ? Value{Value::kOmitted}
        : key_is_rowid && table_->columns[i].Is(Column::kKey) ? Value{}
                                                              : row[i]);
  }
  if (!is_old || !HasNewRow(change.action)) return;
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (change.new_row[i] == row[i] && !(omits(i) && change.action == RowAction::kRefill)) continue;
    StartChangedColumn(i);
    Put(change.new_row[i]);
  }
  EndChangedColumns();
}

void ChangeEncoder::StartRow(RowAction action, std::int64_t rowid) {
  StartEntry(RecordType::kRowChange);
  if (!table_written_) PutTable();
  payload_.push_back(static_cast<char>(action));
  if (table_->rowid != RowidAccess::kNone) PutSigned(payload_, rowid);
}

void ChangeEncoder::Put(const Value& value) {
  if (value.type == Value::kOmitted) {
    payload_[0] |= kOmitsValues;
    return PutVarint(payload_, kOmittedCode);
  }
  if (value.type >= Value::kText) {
    StartBytes(value.type, value.bytes.size());
    return PutBytes(value.bytes);
  }
  payload_.push_back(static_cast<char>(value.type));
  if (value.type == Value::kInteger) PutSigned(payload_, value.integer);
  if (value.type == Value::kReal) PutFixed(payload_, value.integer);
}

void ChangeEncoder::StartBytes(Value::Type type, std::uint64_t size) {
  PutVarint(payload_, kFirstBytesCode + 2 * size + (type == Value::kBlob ? 1 : 0));
}

void ChangeEncoder::PutBytes(std::string_view bytes) {
  for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), kPayloadBytesFull))) {
    payload_.append(bytes.substr(0, kPayloadBytesFull));
    EmitFullPayloads();
  }
}

void ChangeEncoder::StartChangedColumn(std::size_t column) { PutVarint(payload_, column + 1); }

void ChangeEncoder::EndChangedColumns() { PutVarint(payload_, 0); }

void ChangeEncoder::Flush() {
  EmitFullPayloads();
  if (payload_.size() > 1) emit_(type_, payload_);
  Discard();
}

void ChangeEncoder::Absorb(ChangeEncoder& other) {
  if (other.payload_.size() == 1) return;
  StartEntry(other.type_);
  payload_[0] |= other.payload_[0];
  PutBytes(std::string_view(other.payload_).substr(1));
  table_written_ = false;
  other.Discard();
}

void ChangeEncoder::Discard() {
  payload_.assign(1, '\0');
  table_written_ = false;
}

void ChangeEncoder::StartEntry(RecordType type) {
  if (type != type_ || payload_.size() >= kPayloadBytesFull || (payload_[0] & kGoesOnFromLast) != 0) Flush();
  type_ = type;
}

void ChangeEncoder::PutTable() {
  payload_.push_back(kTableEntry);
  PutString(table_->name);
  PutString(table_->owner);
  payload_ += {static_cast<char>(table_->encoding), static_cast<char>(table_->rowid)};
  PutVarint(payload_, table_->columns.size());
  for (const Column& column : table_->columns) {
    PutString(column.name);
    payload_.push_back(static_cast<char>(column.flags));
  }
  table_written_ = true;
}

void ChangeEncoder::PutString(std::string_view text) {
  PutVarint(payload_, text.size());
  PutBytes(text);
}

void ChangeEncoder::EmitFullPayloads() {
  while (payload_.size() > kPayloadBytesMax) {
    payload_[0] |= kGoesOnInNext;
    emit_(type_, std::string_view(payload_).substr(0, kPayloadBytesMax));
    payload_.erase(1, kPayloadBytesMax - 1);
    payload_[0] = kGoesOnFromLast;
  }
}

void ChangeParser::Feed(std::string_view payload, ChangeSink& sink) {
  ByteReader in(payload);
  const int flags = in.Fixed<std::uint8_t>() & ~kOmitsValues;
  if (flags > (kGoesOnFromLast | kGoesOnInNext) || ((flags & kGoesOnFromLast) != 0) != inside_entry()) {
    throw MalformedChange("a piece missing");
  }
  if (flags == 0) return Parse(in.rest(), sink);
  if (pieces_size_ > kEntryBytesMax) throw MalformedChange("a row larger than SQLite allows");
  const std::string_view piece = in.rest();
  char* const smaller = pieces_.release();
  char* const grown = static_cast<char*>(std::realloc(smaller, pieces_size_ + piece.size() + 1));
  pieces_.reset(grown != nullptr ? grown : smaller);
  if (grown == nullptr) throw Error(Fault::kFailed, "there is too little memory for a large row");
  pieces_size_ += piece.copy(grown + pieces_size_, piece.size());
  if ((flags & kGoesOnInNext) != 0) return;
  const auto whole = std::move(pieces_);
  Parse({whole.get(), std::exchange(pieces_size_, 0)}, sink);
}

void ChangeParser::Parse(std::string_view entries, ChangeSink& sink) {
  bool have_table = false;
  for (ByteReader in(entries); !in.empty();) {
    const auto kind = ReadChoice<std::uint8_t>(in, 0, kOutlineEntry);
    if (kind == kOutlineEntry) {
      sink.Outline(in.Counted());
      continue;
    }
    if (kind == kSchemaEntry) {
      sink.Schema(ReadSchemaChange(in));
      continue;
    }
    if (kind == kTableEntry) {
      ReadTable(in, table_);
      have_table = true;
      sink.Table(table_);
      continue;
    }
    if (!have_table) throw MalformedChange("a row of no table");

    RowChange change{static_cast<RowAction>(kind), table_.rowid == RowidAccess::kNone ? 0 : ReadSigned(in)};
    std::vector<Value>& row = HasOldRow(change.action) ? old_row_ : new_row_;
    row.clear();
    for (const Column& column : table_.columns) {
      row.push_back(ReadValue(in));
      if (table_.rowid == RowidAccess::kKeyColumn && column.Is(Column::kKey)) {
        row.back() = Value::Integer(change.rowid);
      }
    }
    if (HasOldRow(change.action) && HasNewRow(change.action)) {
      new_row_ = old_row_;
      while (const std::uint64_t column = in.Varint()) {
        if (column > new_row_.size()) throw MalformedChange("a column past its table's last");
        new_row_[column - 1] = ReadValue(in);
      }
    }
    if (HasOldRow(change.action)) change.old_row = old_row_;
    if (HasNewRow(change.action)) change.new_row = new_row_;
    sink.Row(change);
  }
}

}  // namespace redoubt
