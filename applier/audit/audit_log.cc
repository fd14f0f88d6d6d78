#include "applier/audit/audit_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include <utility>
#include "applier/rows/text.h"
#include "shared/base/bytes.h"
#include "shared/base/compression.h"
#include "shared/base/crash_point.h"

namespace redoubt {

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

// The state is a u64 XXH3 of the rest, the file's number, its size, the last id, and the cursor.
void AuditLog::Load() {
  std::uint64_t last_id = 0;
  const std::vector<std::uint64_t> numbers = FileNumbers();
  const auto unusable = [&] {
    return Error(Fault::kRefused,
                 fmt::format("{} is missing or damaged, so it is not known where the audit log ends",
                             StatePath().native()),
                 "move that folder and the audit files away, and a new log begins");
  };
  cursor_ = {};
  number_ = size_ = 0;
  stored_state_.clear();
  if (fs_.Exists(StatePath())) {
    const auto file = fs_.Open(StatePath(), OpenMode::kRead);
    const std::string bytes = ReadBytes(*file, 0, file->Size());
    ByteReader reader(bytes);
    if (bytes.size() < 8 || reader.Fixed<std::uint64_t>() != Checksum(std::string_view(bytes).substr(8)))
      throw unusable();
    stored_state_ = reader.rest();
    number_ = reader.Varint();
    size_ = reader.Varint();
    last_id = reader.Varint();
    cursor_ = DecodeCursor(reader.rest());
  } else if (!numbers.empty()) {
    throw unusable();
  }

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
  for (const SchemaChange& drop : cursor_.objects.Drops()) Schema(drop);
}

void AuditLog::Schema(const SchemaChange& change) {
  // One that an earlier filter left behind would be in the way.
  if (const auto* const known = cursor_.objects.Find(change.object, change.name);
      known != nullptr && change.action == SchemaChange::kCreate) {
    writer_->Schema(
        {.action = SchemaChange::kDrop, .object = known->kind, .sql = DropSql(known->kind, known->name)});
  }
  cursor_.objects.Note(change);
  writer_->Schema(change);
}

void AuditLog::Commit() {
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
  }

  std::string state;
  PutVarint(state, number_);
  PutVarint(state, size_);
  PutVarint(state, writer_->last_id());
  state += EncodeCursor(cursor_);
  if (state == stored_state_) return;
  std::string checked;
  PutFixed(checked, Checksum(state));
  WriteFileAtomically(fs_, StatePath(), checked + state);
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
