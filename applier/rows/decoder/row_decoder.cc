#include "applier/rows/decoder/row_decoder.h"

#include <algorithm>

#include "applier/rows/decoder/table_copy.h"
#include "applier/rows/decoder/table_differ.h"
#include "applier/rows/filter/outlining.h"

namespace redoubt {
namespace {

// For filters, where nothing is known of the tables before but their names.
void OutlineAllTables(PageView& database, const EmitPayload& emit) {
  try {
    Migration migration = MakingOf(OutlineTables(Schema(DatabasePages(database))));
    for (TableStep& step : migration)
      step.before = {step.after->name, step.after->owner, step.after->is_virtual};
    ChangeEncoder out(emit);
    out.Outline(EncodeMigration(migration));
    out.Flush();
  } catch (const Unreadable&) {
    // Then no rows follow.
  }
}

}  // namespace

// What is known of the database as the last commit left it.
class RowDecoder::State {
 public:
  State(const Scratch& scratch, const DatabasePages& pages)
      : schema_(std::make_unique<Schema>(pages)),
        sequences_(pages, schema_->sequence_root()),
        out_([this](RecordType type, std::string_view payload) { emit_(type, payload); }),
        differ_(scratch, map_, out_, emit_) {
    map_.AddTree(pages, Schema::kRoot);
    map_.AddTree(pages, schema_->sequence_root());
    for (const SchemaObject& object : schema_->objects()) {
      if (object.kind == SchemaChange::kTable) map_.AddTree(pages, object.root);
    }
  }

  // False if the state no longer describes the database.
  bool Decode(PageView& before, PageView& after, std::span<const PageNumber> changed, const EmitPayload& emit,
              Detail detail) {
    emit_ = std::ref(emit);
    differ_.set_detail(detail);
    sound_ = true;
    try {
      const DatabasePages old_pages(before), new_pages(after);
      before_ = &old_pages;
      after_ = &new_pages;
      DecodeCommit(changed);
    } catch (const Unreadable& error) {
      ReportUnreadableSchema(error, out_);
      sound_ = false;
    }
    out_.Flush();
    return sound_;
  }

 private:
  struct DecodedTable {
    const SchemaObject *before, *after;  // The first is null unless the table was kept.
    std::optional<std::int64_t> greatest_inserted;
  };

  void DecodeCommit(std::span<const PageNumber> changed) {
    if (!changed.empty() && changed[0] == Schema::kRoot && OnlyHeaderChanged()) changed = changed.subspan(1);
    const std::vector<PageNumber>& roots = map_.Touch(*before_, *after_, changed);
    decoded_.clear();
    if (map_.IsTouched(Schema::kRoot)) {
      DecodeMigration();
    } else {
      for (const PageNumber root : roots) {
        if (const SchemaObject* table = schema_->TableAt(root)) DecodeTable(*schema_, {{table, table}, true});
      }
      DecodeSequences(*schema_);
    }
    SetHeaderFields(before_, *after_, out_);
    map_.Finish();
  }

  // Most commits change the file's header, and few the schema that shares its page.
  bool OnlyHeaderChanged() const {
    constexpr std::size_t kHeaderBytes = 100;
    return before_->count() > 0 && after_->count() > 0 &&
           std::string_view(*before_->Read(1)).substr(kHeaderBytes) ==
               std::string_view(*after_->Read(1)).substr(kHeaderBytes);
  }

  void DecodeMigration() {
    auto schema = std::make_unique<Schema>(*after_, schema_.get());
    const SchemaPlan plan = PlanMigration(*schema_, *schema);
    FollowTree(before_->count() > 0 ? Schema::kRoot : 0, after_->count() > 0 ? Schema::kRoot : 0);
    out_.Outline(EncodeMigration(
        OutlineMigration(*before_, *schema_, *after_, *schema, {plan.tables.begin(), plan.tables.end()})));
    // It is settled with the first table.
    if (after_->encoding() != before_->encoding() && after_->encoding() != TextEncoding::kUtf8) {
      out_.Schema({.action = SchemaChange::kSet,
                   .object = SchemaChange::kDatabase,
                   .sql = after_->encoding() == TextEncoding::kUtf16Le ? "PRAGMA encoding = 'UTF-16le'"
                                                                       : "PRAGMA encoding = 'UTF-16be'"});
    }
    for (const SchemaChange& change : plan.before_rows) out_.Schema(change);
    for (const PlannedTable& table : plan.tables) {
      if (!table.kept && table.before != nullptr) FollowTree(table.before->root, 0);
      if (table.after != nullptr && table.after->kind == SchemaChange::kTable) DecodeTable(*schema, table);
    }
    DecodeSequences(*schema);
    for (const SchemaChange& change : plan.after_rows) out_.Schema(change);
    schema_ = std::move(schema);
  }

  void DecodeTable(const Schema& schema, const PlannedTable& table) {
    DecodedTable& decoded =
        decoded_.emplace_back(DecodedTable{table.kept ? table.before : nullptr, table.after});
    const PageNumber old_root = table.kept ? table.before->root : 0;
    const bool share = !(table.alter && table.alter->moves_fields);
    if (share && old_root == table.after->root && !map_.IsTouched(old_root)) return;
    try {
      TableShape& shape = schema.ShapeOf(*table.after);
      map_.Compare(*before_, old_root, *after_, table.after->root, share, difference_);
      if (!table.kept && table.before != nullptr) out_.Schema(ReloadOf(*table.after));
      const auto old_fields =
          table.alter ? std::span(table.alter->old_fields) : std::span<const std::size_t>();
      decoded.greatest_inserted = differ_.Run({*before_, *after_, difference_, shape, old_fields, share});
    } catch (const Unreadable&) {
      decoded.greatest_inserted = ReloadTable(*after_, schema, *table.after, out_);
      if (table.after->shape) {
        sound_ = false;
      } else {
        FollowTree(old_root, table.after->root);
      }
    }
  }

  void DecodeSequences(const Schema& schema) {
    const PageNumber old_root = schema_->sequence_root(), new_root = schema.sequence_root();
    if (old_root == 0 && new_root == 0) return;
    Sequences::ByName touched;
    if (old_root != new_root || map_.IsTouched(old_root)) {
      FollowTree(old_root, new_root);
      touched = sequences_.Update(*before_, difference_.old_pages, *after_, difference_.new_pages);
    }
    const auto earlier = [&](const SchemaObject& table) {
      const std::string name = Sequences::LiteralOf(table.name);
      return touched.contains(name) ? touched.at(name) : sequences_.Of(name);
    };
    std::set<const SchemaObject*> done;
    for (const DecodedTable& table : decoded_) {
      if (!touched.empty()) done.insert(table.after);
      // Rows that were no table's may have had the name that this one takes, and then count as its own.
      Sequences::Values had = table.before == nullptr ? Sequences::Values() : earlier(*table.before);
      const std::string name = Sequences::LiteralOf(table.after->name);
      if (&schema != schema_.get() && TableOfSequence(*schema_, name) == nullptr)
        std::ranges::copy(earlier(*table.after), std::back_inserter(had));
      SetSequence(schema, *table.after, had, table.greatest_inserted, sequences_.Of(name), out_);
    }
    // A counter may be set while its table's rows are left alone.
    for (const auto& [name, values] : touched) {
      const Sequences::Values now = sequences_.Of(name);
      if (const SchemaObject* table = TableOfSequence(schema, name)) {
        if (!done.contains(table)) SetSequence(schema, *table, values, std::nullopt, now, out_);
      } else if (TableOfSequence(*schema_, name) == nullptr ? now != values : !now.empty()) {
        SetStraySequence(name, now, out_);
      }
    }
  }

  // Keeps the map right for a tree whose rows are not passed on.
  void FollowTree(PageNumber old_root, PageNumber new_root) {
    try {
      map_.Compare(*before_, old_root, *after_, new_root, new_root != 0, difference_);
      std::vector<PageNumber> chain;
      for (const PageNumber number : difference_.new_pages) {
        const TreePage page(*after_, number);
        for (unsigned i = 0; i < page.row_count(); ++i) {
          ReadOverflowChain(*after_, page.Row(i), chain);
          map_.NoteWrittenChain(number, chain);
        }
      }
    } catch (const Unreadable&) {
      sound_ = false;
    }
  }

  std::unique_ptr<Schema> schema_;
  Sequences sequences_;
  PageMap map_;
  EmitPayload emit_;
  ChangeEncoder out_;
  TableDiffer differ_;

  // Of the commit in hand.
  const DatabasePages *before_ = nullptr, *after_ = nullptr;
  bool sound_ = true;
  PageMap::Difference difference_;
  std::vector<DecodedTable> decoded_;
};

RowDecoder::RowDecoder(Scratch scratch) : scratch_(std::move(scratch)) {}

RowDecoder::~RowDecoder() = default;

void RowDecoder::Decode(PageView& before, PageView& after, std::span<const PageNumber> changed,
                        const EmitPayload& emit, Detail detail) {
  std::unique_ptr<State> state = std::move(state_);
  try {
    if (!state) state = std::make_unique<State>(scratch_, DatabasePages(before));
  } catch (const Unreadable&) {
    OutlineAllTables(after, emit);
    return CopyTables(after, [](const auto&) { return true; }, true, emit);
  }
  if (state->Decode(before, after, changed, emit, detail)) state_ = std::move(state);
}

}  // namespace redoubt
