#include "applier/rows/decoder/table_row.h"

#include <algorithm>

#include "shared/base/bytes.h"

namespace redoubt {

StoredRecord::Field TableRow::FieldOf(std::size_t column) {
  const TableShape::Stored& stored = shape_.stored()[column];
  const std::size_t index = fields_.empty() ? stored.field : fields_[column];
  if (index >= record_.field_count()) {
    const Value& value = shape_.Default(column);
    return {.value = value, .size = value.bytes.size()};
  }
  StoredRecord::Field field = record_.field(index);
  if (stored.is_real && field.value.type == Value::kInteger) {
    field.value = Value::Real(static_cast<double>(field.value.integer));
  }
  return field;
}

void TableRow::PutAll(ChangeEncoder& out, Detail detail) {
  for (std::size_t column = 0; column < shape_.stored().size(); ++column)
    Omits(column, detail) ? out.Put({Value::kOmitted}) : Put(column, out);
}

bool TableRow::Omits(std::size_t column, Detail detail) {
  return detail == Detail::kAbridged && !record_.chain().empty() &&
         IsOmissible(shape_.layout(), column, FieldOf(column).size);
}

void TableRow::Put(std::size_t column, ChangeEncoder& out) {
  const StoredRecord::Field field = FieldOf(column);
  if (field.whole) return out.Put(field.value);
  out.StartBytes(field.value.type, field.size);
  for (std::uint64_t done = 0; done < field.size;) {
    const std::string_view piece = record_.Piece(field, done);
    out.PutBytes(piece);
    done += piece.size();
  }
}

bool TableRow::Equals(std::size_t column, TableRow& other) {
  const StoredRecord::Field ours = FieldOf(column), theirs = other.FieldOf(column);
  if (ours.whole && theirs.whole) return ours.value == theirs.value;
  if (ours.value.type != theirs.value.type || ours.size != theirs.size) return false;
  for (std::uint64_t done = 0; done < ours.size;) {
    const std::string_view a = record_.Piece(ours, done), b = other.record_.Piece(theirs, done);
    const std::size_t common = std::min(a.size(), b.size());
    if (a.data() != b.data() && a.substr(0, common) != b.substr(0, common)) return false;
    done += common;
  }
  return true;
}

std::string TableRow::Key() {
  if (record_.field_count() < shape_.key_fields()) throw Unreadable("a row lacks part of its key");
  std::string key;
  for (std::size_t i = 0; i < shape_.key_fields(); ++i) {
    const StoredRecord::Field& field = record_.field(i);
    key.push_back(static_cast<char>(field.value.type));
    if (field.value.type >= Value::kText) {
      PutCounted(key, record_.Bytes(field));
    } else {
      PutFixed(key, std::byteswap(field.value.integer));  // So that an index of keys fills in order.
    }
  }
  return key;
}

}  // namespace redoubt
