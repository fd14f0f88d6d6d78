#include "applier/audit/audit_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "applier/audit/base_adaptation.h"
#include "applier/rows/text.h"
#include "shared/base/bytes.h"
#include "shared/base/crash_point.h"
#include "shared/fs/checked_file.h"

namespace redoubt {
namespace {

// A padded zero, which the varint that starts the state of version 0.1.0 never is.
constexpr std::string_view kHasGeneration("\x80\0", 2);

}  // namespace

AuditLog::AuditLog(FileSystem& fs, AuditOptions options, std::string database)
    : fs_(fs), options_(std::move(options)), database_(std::move(database)) {}

void AuditLog::Lock() {
  fs_.MakeFolder(StatePath().parent_path());
  lock_ = fs_.TryLock(StatePath().parent_path(), LockMode::kExclusive);
  if (!lock_) {
    throw Error(
        Fault::kRefused,
        fmt::format("another daemon writes the audit log of {} in {}", database_, options_.folder.native()),
        "give each node its own --audit-dir");
  }
}

Path AuditLog::FilePath(std::uint64_t number) const {
  return options_.folder / fmt::format("{}.sql.{}", database_, number);
}

Path AuditLog::StatePath() const { return options_.folder / fmt::format(".{}-audit", database_) / "state"; }

std::vector<std::uint64_t> AuditLog::FileNumbers() const {
  std::vector<std::uint64_t> numbers;
  for (const std::string& name : fs_.List(options_.folder)) {
    std::uint64_t number = 0;
    std::from_chars(name.data() + name.rfind('.') + 1, name.data() + name.size(), number);
    if (name == FilePath(number).filename().native()) numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

// Two files take turns, so that the state always names a whole one.
Path AuditLog::DefinitionsPath(std::uint64_t generation) const {
  return StatePath().replace_filename(fmt::format("definitions.{}", generation % 2));
}

std::string AuditLog::ReadChecked(const Path& file) const {
  if (const std::optional<std::string> bytes = ReadCheckedFile(fs_, file)) return *bytes;
  throw Error(
      Fault::kRefused,
      fmt::format("{} is missing or damaged, so it is not known where the audit log ends", file.native()),
      "move that folder and the audit files away, and a new log begins");
}

void AuditLog::LoadDefinitions() {
  schema_ = PortableSchema(Destination::kReplay);
  missing_.Clear();
  existing_.clear();
  described_ = definitions_changed_ = false;
  if (generation_ != 0) {
    const std::string bytes = ReadChecked(DefinitionsPath(generation_));
    ByteReader reader(bytes);
    described_ = reader.Fixed<std::uint8_t>() != 0;
    schema_.Take(reader);
    missing_.Take(reader);
  }
  PublishProblem();
}

void AuditLog::StoreDefinitions() {
  std::string bytes;
  PutFixed<std::uint8_t>(bytes, described_);
  schema_.Put(bytes);
  missing_.Put(bytes);
  WriteCheckedFile(fs_, DefinitionsPath(++generation_), bytes);
  PublishProblem();
}

void AuditLog::PublishProblem() {
  const auto* const first = missing_.First();
  problem_.Exchange(first == nullptr
                        ? ""
                        : OnOneLine(fmt::format(
                              "the audit log lacks rows of {0}, which cannot be read ({1}); mend or drop {0}",
                              first->first, first->second)));
}

// The state is kHasGeneration, the definitions' generation, the file's number, its size, the last id, and the
// cursor.
void AuditLog::Load() {
  std::uint64_t last_id = 0;
  cursor_ = {};
  generation_ = number_ = size_ = 0;
  stored_state_.clear();
  if (fs_.Exists(StatePath()) || !FileNumbers().empty()) {
    stored_state_ = ReadChecked(StatePath());
    const bool has_generation = stored_state_.starts_with(kHasGeneration);
    ByteReader reader(std::string_view(stored_state_).substr(has_generation ? kHasGeneration.size() : 0));
    if (has_generation) generation_ = reader.Varint();
    number_ = reader.Varint();
    size_ = reader.Varint();
    last_id = reader.Varint();
    cursor_ = DecodeCursor(reader.rest());
  }
  LoadDefinitions();

  file_ = nullptr;
  if (fs_.Exists(FilePath(number_))) file_ = fs_.Open(FilePath(number_), OpenMode::kWrite);
  if (file_ && file_->Size() > size_) file_->Truncate(size_);
  if (size_ > 0 && (!file_ || file_->Size() < size_)) {  // The operator has archived or emptied it.
    file_ = nullptr;
    ++number_;
    size_ = 0;
  }
  text_.clear();
  writer_.emplace(
      [this](std::string_view text) {
        text_ += text;
        if (text_.size() >= 256 * kKiB) WriteText();
      },
      last_id, SqlWriter::Rowids::kAll);
  loaded_ = true;
  Flush();
}

void AuditLog::WriteText() {
  if (text_.empty()) return;
  if (!file_) {
    file_ = fs_.Open(FilePath(number_), OpenMode::kCreate);
    fs_.SyncFolder(options_.folder);
  }
  unsynced_ = true;
  file_->WriteAt(size_, text_);
  size_ += text_.size();
  text_.clear();
}

void AuditLog::Begin(const CommitMark& commit) {
  if (!loaded_) throw Error(Fault::kFailed, "the audit log has yet to be opened again");
  if (file_ && !unsynced_ && text_.empty() &&
      (!fs_.Exists(FilePath(number_)) || fs_.Open(FilePath(number_), OpenMode::kRead)->Size() != size_)) {
    const ChangeCursor set_by_owner = cursor_;
    Load();
    cursor_ = set_by_owner;
  }
  commit_ = commit;
  if (cursor_.position.lsa == Lsa() && !commit.replaces_all) {
    text_ += fmt::format("-- These changes follow commit {}, of {}\n", ToString(commit.position),
                         FormatTime(commit.time));
  }
  writer_->Begin(commit);
  if (!commit.replaces_all) return;
  missing_.Clear();
  definitions_changed_ = true;
  for (const SchemaChange& drop : cursor_.objects.Drops()) Schema(drop);
}

void AuditLog::Existing(const SchemaChange& object) {
  if (!described_) existing_.push_back(object);
}

// By the first change, all that was there before it has been named.
void AuditLog::AdaptExisting() {
  if (described_) return;
  const std::vector<SchemaChange> existing = std::exchange(existing_, {});
  described_ = definitions_changed_ = true;
  const BaseAdaptation adaptation = AdaptBase(existing, schema_);
  for (const SchemaChange& object : existing) {
    cursor_.objects.Note(object);
    for (const std::string& sentence : schema_.LeftOutOf(object.object, object.name))
      writer_->Remark(sentence);
  }
  writer_->Script(adaptation.schema_writes, adaptation.statements);
}

void AuditLog::WriteAdapted(const SchemaChange& change) {
  const std::vector<std::string> said = schema_.LeftOutOf(change.object, change.name);
  const std::vector<SchemaChange> adapted = schema_.Adapt(change);
  if (change.action == SchemaChange::kImplied) return;
  if (adapted.empty() || adapted.back().sql != change.sql) {
    writer_->Remark("at the source: " + change.sql);
    for (const std::string& sentence : schema_.LeftOutOf(change.object, change.name)) {
      if (!std::ranges::contains(said, sentence)) writer_->Remark(sentence);
    }
  }
  for (const SchemaChange& each : adapted) writer_->Schema(each);
}

void AuditLog::Schema(const SchemaChange& change) {
  AdaptExisting();
  definitions_changed_ |= missing_.Note(change);
  if (change.sql.empty()) return writer_->Schema(change);
  definitions_changed_ |= change.action != SchemaChange::kSet && change.action != SchemaChange::kReload;
  // One that an earlier filter left behind would be in the way.
  if (const auto* const known = cursor_.objects.Find(change.object, change.name);
      known != nullptr && change.action == SchemaChange::kCreate) {
    WriteAdapted({.action = SchemaChange::kDrop,
                  .object = known->kind,
                  .name = known->name,
                  .sql = DropSql(known->kind, known->name)});
  }
  cursor_.objects.Note(change);
  WriteAdapted(change);
}

void AuditLog::Table(const TableLayout& table) {
  AdaptExisting();
  const auto is_generated = [](const Column& column) { return column.Is(Column::kGenerated); };
  const PortableTable* portable =
      std::ranges::any_of(table.columns, is_generated) ? schema_.FindTable(table.name) : nullptr;
  if (portable == nullptr) return writer_->Table(table);
  table_ = table;
  for (Column& column : table_.columns) {
    if (!portable->Computes(column.name)) column.flags &= ~Column::kGenerated;
  }
  writer_->Table(table_);
}

void AuditLog::Commit() {
  if (!existing_.empty()) AdaptExisting();
  writer_->Commit();
  cursor_.position = commit_.position;
  cursor_.chain = commit_.chain;
  if (size_ + text_.size() >= options_.file_bytes) Flush();
}

void AuditLog::Flush() {
  WriteText();
  if (std::exchange(unsynced_, false)) file_->Sync();
  CrashPoint("audit-written");
  const bool rolls = size_ >= options_.file_bytes;
  if (rolls) {
    file_ = nullptr;
    ++number_;
    size_ = 0;
    writer_->StartFile();
  }
  if (std::exchange(definitions_changed_, false)) StoreDefinitions();

  std::string state(kHasGeneration);
  PutVarint(state, generation_);
  PutVarint(state, number_);
  PutVarint(state, size_);
  PutVarint(state, writer_->last_id());
  state += EncodeCursor(cursor_);
  if (state == stored_state_) return;
  WriteCheckedFile(fs_, StatePath(), state);
  stored_state_ = state;

  if (options_.files_kept == 0) return;
  const std::vector<std::uint64_t> numbers = FileNumbers();
  for (std::size_t at = 0; at + options_.files_kept < numbers.size(); ++at) fs_.Remove(FilePath(numbers[at]));
}

void AuditLog::Rollback(const Error* /*failure*/) {
  loaded_ = unsynced_ = false;
  lock_ = nullptr;  // The folder may be another by now.
  Lock();
  Load();
}

}  // namespace redoubt
