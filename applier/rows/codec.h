// Changes as bytes: in the row cache, on the way to a table replica, and in logs of format 1.
//
//   payload := flags:u8 entry*     1: it goes on from the last payload, 2: in the next, 4: it omits a value
//   entry   := action:u8 [rowid] value*                        0 insert, 1 delete, 3 vacate
//            | action:u8 [rowid] value* (column+1 value)* 0    2 update, 4 refill: the old row, and changes
//            | 5 name owner encoding:u8 rowid_access:u8 count (name flags:u8)*       the table of later rows
//            | 6 action:u8 object:u8 name sql former_name former_subject subject problem count table*
//            | 7 migration
//   value   := 0 | 1 integer | 2 real:f64 | 3+2n text[n] | 4+2n blob[n] | 2^40 for one that is omitted
//
// Numbers are varints, signed ones zigzagged; strings are counted. An INTEGER PRIMARY KEY is stored as null,
// and read as the rowid. Only an entry too large for one payload is split, and every payload that does not
// go on from another names its table again, so it needs no earlier one.
#pragma once

#include <cstdlib>
#include <functional>
#include <memory>

#include "applier/rows/change.h"
#include "shared/log/record.h"

namespace redoubt {

using EmitPayload = std::function<void(RecordType type, std::string_view payload)>;

// Whether an abridged row leaves out an old value of this size.
inline bool IsOmissible(const TableLayout& table, std::size_t column, std::uint64_t bytes) {
  return bytes >= 32 * kKiB && table.rowid != RowidAccess::kShadowed &&
         !table.columns[column].Is(Column::kKey);
}
bool OmitsValues(std::string_view payload);

// Packs changes into payloads of at most kPayloadBytesMax.
class ChangeEncoder final : public ChangeSink {
 public:
  explicit ChangeEncoder(EmitPayload emit) : emit_(std::move(emit)) {}

  void Outline(std::string_view migration) override;
  void Schema(const SchemaChange& change) override;
  void Table(const TableLayout& table) override;
  void Row(const RowChange& change) override { Row(change, Detail::kWhole); }
  void Row(const RowChange& change, Detail detail);

  // A row piece by piece, for values too large to hold.
  void StartRow(RowAction action, std::int64_t rowid);
  void Put(const Value& value);
  void StartBytes(Value::Type type, std::uint64_t size);
  void PutBytes(std::string_view bytes);
  void StartChangedColumn(std::size_t column);
  void EndChangedColumns();

  // Emits what is waiting.
  void Flush();
  // Moves what is waiting in `other`, which has emitted nothing, behind what is waiting here.
  void Absorb(ChangeEncoder& other);
  void Discard();

 private:
  void StartEntry(RecordType type);
  void PutTable();
  void PutString(std::string_view text);
  void EmitFullPayloads();

  EmitPayload emit_;
  RecordType type_ = RecordType::kRowChange;
  std::string payload_ = std::string(1, '\0');
  const TableLayout* table_ = nullptr;
  bool table_written_ = false;
};

// Reads payloads in the order of their writing. Throws Fault::kDamaged.
class ChangeParser {
 public:
  void Feed(std::string_view payload, ChangeSink& sink);
  bool inside_entry() const { return pieces_ != nullptr; }

 private:
  void Parse(std::string_view entries, ChangeSink& sink);

  // Grown by realloc, which moves a large block without copying it.
  std::unique_ptr<char, void (*)(void*)> pieces_{nullptr, std::free};
  std::size_t pieces_size_ = 0;
  TableLayout table_;
  std::vector<Value> old_row_, new_row_;
};

}  // namespace redoubt
