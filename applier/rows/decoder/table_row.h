#pragma once

#include "applier/rows/btree.h"
#include "applier/rows/codec.h"
#include "applier/rows/schema/table_shape.h"

namespace redoubt {

// A stored record, seen as a row of a table's layout.
class TableRow {
 public:
  // `fields` says where each column is in the record, if not where `shape` has it.
  TableRow(TableShape& shape, StoredRecord& record, std::span<const std::size_t> fields = {})
      : shape_(shape), record_(record), fields_(fields) {}

  void PutAll(ChangeEncoder& out, Detail detail = Detail::kWhole);
  bool Omits(std::size_t column, Detail detail);
  void Put(std::size_t column, ChangeEncoder& out);
  bool Equals(std::size_t column, TableRow& other);
  // Bytes that are equal for two rows of a table without rowids exactly if their keys are identical.
  std::string Key();

 private:
  StoredRecord::Field FieldOf(std::size_t column);

  TableShape& shape_;
  StoredRecord& record_;
  std::span<const std::size_t> fields_;
};

}  // namespace redoubt
