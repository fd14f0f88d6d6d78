#include "applier/changes/batch_writer.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>

#include "applier/rows/text.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

constexpr std::size_t kBatchBytes = 128 * kKiB, kPieceBytes = kMiB;

// Sends a message of a known size as it is serialized.
class PieceStream final : public google::protobuf::io::CopyingOutputStream {
 public:
  PieceStream(const std::function<void(const Message&)>& send, std::size_t size) : send_(send), left_(size) {}

  // An exception must not pass through protobuf, whose destructors write.
  bool Write(const void* bytes, int size) override {
    try {
      for (std::string_view rest(static_cast<const char*>(bytes), size); !rest.empty();) {
        const std::size_t count = std::min(rest.size(), kPieceBytes);
        left_ -= count;
        v1::ChangeBatch piece;
        piece.set_piece(rest.data(), count);
        piece.set_last_piece(left_ == 0);
        send_(piece);
        rest.remove_prefix(count);
      }
    } catch (...) {
      failure_ = std::current_exception();
    }
    return !failure_;
  }

  void ThrowIfFailed() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  const std::function<void(const Message&)>& send_;
  std::size_t left_;
  std::exception_ptr failure_;
};

// A name for the rowid that no column has.
std::string RowidKeyName(const TableLayout& table) {
  if (table.rowid != RowidAccess::kShadowed) return std::string(table.rowid_name());
  std::string name = "_rowid__";
  while (
      std::ranges::any_of(table.columns, [&](const Column& column) { return SameName(column.name, name); }))
    name += '_';
  return name;
}

}  // namespace

void BatchWriter::Begin(const CommitMark& commit) {
  commit_ = commit;
  lsa_.clear();
}

v1::Change& BatchWriter::Start(v1::Change::Op op) {
  if (lsa_.empty()) lsa_ = ToString(commit_.position);
  v1::Change& change = *batch_.add_changes();
  change.set_op(op);
  change.set_lsa(lsa_);
  change.set_time_microseconds(commit_.time.time_since_epoch().count());
  return change;
}

void BatchWriter::End() {
  const std::size_t bytes = batch_.changes().rbegin()->ByteSizeLong();
  if (bytes <= kPieceBytes) {
    batch_bytes_ += bytes;
    if (batch_bytes_ >= kBatchBytes) Flush();
    return;
  }
  const std::unique_ptr<v1::Change> change(batch_.mutable_changes()->ReleaseLast());
  if (bytes > INT_MAX) {
    throw Error(Fault::kRefused, "a change of " + table_name_ + " is over 2 GiB", "exclude that table");
  }
  Flush();
  PieceStream pieces(send_, bytes);
  {
    google::protobuf::io::CopyingOutputStreamAdaptor buffered(&pieces, kPieceBytes);
    change->SerializeToZeroCopyStream(&buffered);
  }
  pieces.ThrowIfFailed();
}

bool BatchWriter::Flush() {
  if (batch_.changes().empty()) return false;
  send_(batch_);
  // Cleared messages keep their buffers, which is quick, but a large value's should not stay.
  if (batch_bytes_ > 2 * kBatchBytes) v1::ChangeBatch().Swap(&batch_);
  batch_.Clear();
  batch_bytes_ = 0;
  return true;
}

void BatchWriter::Schema(const SchemaChange& change) {
  const bool reload = change.action == SchemaChange::kReload;
  if (change.action == SchemaChange::kImplied || (!reload && change.sql.empty())) return;
  v1::Change& sent = Start(reload ? v1::Change::RELOAD : v1::Change::DDL);
  sent.set_table(
      EscapeInvalid(change.IsOfTable() || change.tables.empty() ? change.name : change.tables.front()));
  sent.set_sql(EscapeInvalid(change.sql));
  sent.set_note(EscapeInvalid(change.problem));
  End();
}

void BatchWriter::Table(const TableLayout& table) {
  table_ = &table;
  table_name_ = EscapeInvalid(table.name);
  rowid_name_ = RowidKeyName(table);
  column_names_.clear();
  for (const Column& column : table.columns) column_names_.push_back(EscapeInvalid(column.name));
}

void BatchWriter::SetField(v1::Field& field, const std::string& name, const Value& value) const {
  field.set_name(name);
  if (value.type == Value::kInteger) field.set_integer(value.integer);
  if (value.type == Value::kReal) field.set_real(value.real());
  if (value.type == Value::kBlob) field.set_blob(value.bytes.data(), value.bytes.size());
  if (value.type != Value::kText) return;
  std::optional<std::string> text = ToUtf8(value.bytes, table_->encoding);
  text ? field.set_text(std::move(*text)) : field.set_invalid_text(value.bytes.data(), value.bytes.size());
}

void BatchWriter::Row(const RowChange& change) {
  if (change.action == RowAction::kVacate) return;                 // Its refill is the update.
  if (std::ranges::equal(change.old_row, change.new_row)) return;  // Only a column that is left out changed.
  v1::Change& sent = Start(change.action == RowAction::kInsert   ? v1::Change::INSERT
                           : change.action == RowAction::kDelete ? v1::Change::DELETE
                                                                 : v1::Change::UPDATE);
  sent.set_table(table_name_);
  const std::span<const Value> row = change.old_row.empty() ? change.new_row : change.old_row;
  const bool keyed = table_->IsKeyed(row);
  if (!keyed) SetField(*sent.add_key(), rowid_name_, Value::Integer(change.rowid));
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (keyed && table_->columns[i].Is(Column::kKey)) SetField(*sent.add_key(), column_names_[i], row[i]);
    if (!change.old_row.empty()) SetField(*sent.add_old_row(), column_names_[i], change.old_row[i]);
    if (!change.new_row.empty()) SetField(*sent.add_new_row(), column_names_[i], change.new_row[i]);
  }
  End();
}

void BatchWriter::Commit() {
  if (lsa_.empty() && !commit_.replaces_all) return;
  v1::Change& sent = Start(v1::Change::COMMIT);
  if (commit_.kind != CommitMark::kOrdinary)
    sent.set_note(commit_.kind == CommitMark::kMerged ? "merged" : "copy");
  End();
}

void BatchWriter::Heartbeat(const CommitMark& last, WallTime now) {
  Begin({.position = last.position, .time = now});
  if (last.position.lsa != Lsa()) Start(v1::Change::HEARTBEAT);
}

}  // namespace redoubt
