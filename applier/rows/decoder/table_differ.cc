#include "applier/rows/decoder/table_differ.h"

namespace redoubt {

// The rows of a list of pages, one after another.
class TableDiffer::Cursor {
 public:
  Cursor(const DatabasePages& database, std::span<const PageNumber> pages, bool has_rowids)
      : database_(database), rest_(pages), has_rowids_(has_rowids) {
    Settle();
  }

  explicit operator bool() const { return page_.has_value(); }
  const Cell& cell() const { return cell_; }
  CellPlace place() const { return {page_->number(), index_}; }

  void Next() {
    const std::int64_t last = cell_.rowid;
    ++index_;
    Settle();
    if (has_rowids_ && page_ && cell_.rowid <= last) throw Unreadable("rows are out of order");
  }

  // Takes both past the equal short rows that lie ahead on their pages. False if there are none.
  bool SkipEqualRows(Cursor& other) {
    const unsigned count = page_->CountEqualRows(index_, *other.page_, other.index_);
    if (count == 0) return false;
    for (Cursor* cursor : {this, &other}) {
      cursor->index_ += count - 1;
      cursor->Next();
    }
    return true;
  }

  Cursor Following() const {
    Cursor next = *this;
    next.Next();
    return next;
  }

 private:
  void Settle() {
    while (!page_ || index_ >= page_->row_count()) {
      if (rest_.empty()) return page_.reset();
      page_.emplace(database_, rest_.front(), has_rowids_);
      rest_ = rest_.subspan(1);
      index_ = 0;
    }
    cell_ = page_->Row(index_);
  }

  const DatabasePages& database_;
  std::span<const PageNumber> rest_;
  bool has_rowids_;
  std::optional<TreePage> page_;
  unsigned index_ = 0;
  Cell cell_;
};

std::optional<std::int64_t> TableDiffer::Run(const Job& job) {
  job_ = &job;
  greatest_inserted_.reset();
  const bool may_collide = job.shape.has_unique_index() && !job.pages.old_pages.empty();
  inserts_ = may_collide ? &deferred_.encoder() : &out_;
  deferred_.Discard();
  out_.Table(job.shape.layout());
  inserts_->Table(job.shape.layout());
  if (job.shape.layout().rowid == RowidAccess::kNone) {
    JoinByKey();
  } else {
    JoinByRowid();
  }
  deferred_.MoveTo(out_, emit_);
  return greatest_inserted_;
}

bool TableDiffer::IsUnchanged(const Cursor& old_row, const Cursor& new_row) const {
  if (!old_row || !new_row || !job_->equal_cells_are_equal_rows) return false;
  const Cell& cell = new_row.cell();
  return old_row.cell() == cell && (cell.overflow == 0 || !map_.IsTouched(cell.overflow));
}

void TableDiffer::NoteKept(const Cursor& new_row) {
  if (new_row.cell().overflow != 0) map_.NoteKeptChain(new_row.place().page, new_row.cell().overflow);
}

TableRow TableDiffer::LoadOld(const Cell& cell) {
  old_record_.Load(job_->before, cell);
  return {job_->shape, old_record_, job_->old_fields};
}

TableRow TableDiffer::LoadNew(const Cursor& cursor) {
  new_record_.Load(job_->after, cursor.cell());
  map_.NoteWrittenChain(cursor.place().page, new_record_.chain());
  return {job_->shape, new_record_};
}

void TableDiffer::JoinByRowid() {
  Cursor old_row(job_->before, job_->pages.old_pages, true),
      new_row(job_->after, job_->pages.new_pages, true);
  while (old_row || new_row) {
    if (old_row && new_row && job_->equal_cells_are_equal_rows && old_row.SkipEqualRows(new_row)) continue;
    if (!new_row || (old_row && old_row.cell().rowid < new_row.cell().rowid)) {
      TableRow row = LoadOld(old_row.cell());
      Write(out_, RowAction::kDelete, old_row.cell().rowid, row);
      old_row.Next();
      continue;
    }
    if (!old_row || new_row.cell().rowid < old_row.cell().rowid) {
      TableRow row = LoadNew(new_row);
      Write(*inserts_, RowAction::kInsert, new_row.cell().rowid, row);
    } else {
      if (IsUnchanged(old_row, new_row)) {
        NoteKept(new_row);
      } else {
        Update(new_row.cell().rowid, LoadOld(old_row.cell()), LoadNew(new_row));
      }
      old_row.Next();
    }
    new_row.Next();
  }
}

// Passes over most unchanged rows without reading their keys. Which it misses matters only to speed.
void TableDiffer::ForEachUnmatched(const auto& on_old, const auto& on_new, bool note_kept) {
  Cursor old_row(job_->before, job_->pages.old_pages, false),
      new_row(job_->after, job_->pages.new_pages, false);
  while (old_row || new_row) {
    bool step_old = static_cast<bool>(old_row), step_new = static_cast<bool>(new_row);
    if (IsUnchanged(old_row, new_row)) {
      if (note_kept) NoteKept(new_row);
    } else {
      if (step_old && step_new) {
        step_new = !IsUnchanged(old_row.Following(), new_row);
        step_old = !step_new || !IsUnchanged(old_row, new_row.Following());
      }
      if (step_old) on_old(old_row);
      if (step_new) on_new(new_row);
    }
    if (step_old) old_row.Next();
    if (step_new) new_row.Next();
  }
}

// The order of keys depends on collations that only the application may have, so keys are looked up instead.
void TableDiffer::JoinByKey() {
  const auto pass = [](const Cursor&) {};
  const bool all_go = job_->pages.new_pages.empty();
  KeyIndex unmatched(scratch_);
  if (!all_go) {
    ForEachUnmatched([&](const Cursor& row) { unmatched.Add(LoadOld(row.cell()).Key(), row.place()); }, pass,
                     false);
    ForEachUnmatched(
        pass,
        [&](const Cursor& cursor) {
          TableRow row = LoadNew(cursor);
          const std::optional<CellPlace> place = unmatched.empty() ? std::nullopt : unmatched.Take(row.Key());
          if (!place) return Write(*inserts_, RowAction::kInsert, 0, row);
          const TreePage page(job_->before, place->page);
          Update(0, LoadOld(page.Row(place->index)), row);
        },
        true);
    if (unmatched.empty()) return;
  }
  ForEachUnmatched(
      [&](const Cursor& cursor) {
        TableRow row = LoadOld(cursor.cell());
        if (all_go || unmatched.Take(row.Key())) Write(out_, RowAction::kDelete, 0, row);
      },
      pass, false);
}

void TableDiffer::Write(ChangeEncoder& out, RowAction action, std::int64_t rowid, TableRow& row) {
  out.StartRow(action, rowid);
  row.PutAll(out, HasOldRow(action) ? detail_ : Detail::kWhole);
  if (action == RowAction::kInsert || action == RowAction::kRefill) greatest_inserted_ = rowid;
}

void TableDiffer::Update(std::int64_t rowid, TableRow old_row, TableRow new_row) {
  const TableShape& shape = job_->shape;
  bool key_changed = false, unique_changed = false;
  changed_columns_.clear();
  for (std::size_t column = 0; column < shape.stored().size(); ++column) {
    if (old_row.Equals(column, new_row)) continue;
    changed_columns_.push_back(column);
    key_changed |= shape.layout().columns[column].Is(Column::kKey);
    unique_changed |= shape.stored()[column].unique;
  }
  if (changed_columns_.empty()) return;
  if (key_changed) {
    Write(out_, RowAction::kDelete, rowid, old_row);
    return Write(*inserts_, RowAction::kInsert, rowid, new_row);
  }
  if (unique_changed) Write(out_, RowAction::kVacate, rowid, old_row);
  ChangeEncoder& out = unique_changed ? *inserts_ : out_;
  Write(out, unique_changed ? RowAction::kRefill : RowAction::kUpdate, rowid, old_row);
  auto changed = changed_columns_.begin();
  for (std::size_t column = 0; column < shape.stored().size(); ++column) {
    if (changed != changed_columns_.end() && *changed == column) {
      ++changed;
    } else if (!unique_changed || !old_row.Omits(column, detail_)) {
      continue;  // A refill is an insert, which needs every value.
    }
    out.StartChangedColumn(column);
    new_row.Put(column, out);
  }
  out.EndChangedColumns();
}

}  // namespace redoubt
