#include "applier/rows/decoder/spill.h"

#include "applier/rows/statement.h"
#include "shared/base/random.h"
#include "shared/fs/sealed_disk.h"

namespace redoubt {
namespace {

constexpr std::size_t kKeyMemoryBytesMax = 8 * kMiB, kKeyOverheadBytes = 80;

Connection OpenKeyDatabase(const Path& folder) {
  RealFileSystem().MakeFolder(folder);
  const Path path = std::filesystem::absolute(folder) / fmt::format("redoubt-{:x}", RandomId());
  RealFileSystem().Open(path, OpenMode::kCreate);
  Connection connection(path, SQLITE_OPEN_READWRITE);
  connection.Execute(
      "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
      "PRAGMA secure_delete = OFF; PRAGMA cache_size = -16384;"
      "BEGIN; CREATE TABLE places(key BLOB PRIMARY KEY, page, cell) WITHOUT ROWID");
  RealFileSystem().Remove(path);
  return connection;
}

}  // namespace

DeferredRows::DeferredRows(Scratch scratch)
    : scratch_(std::move(scratch)),
      encoder_([this](RecordType, std::string_view payload) { Keep(payload); }) {}

void DeferredRows::Keep(std::string_view payload) {
  if (!file_) file_ = OpenNamelessFile(*scratch_.fs, scratch_.folder);
  file_->WriteAt(end_, payload);
  end_ += payload.size();
  sizes_.push_back(static_cast<std::uint32_t>(payload.size()));
}

void DeferredRows::MoveTo(ChangeEncoder& out, const EmitPayload& emit) {
  if (!file_) return out.Absorb(encoder_);
  encoder_.Flush();
  out.Flush();
  std::uint64_t offset = 0;
  for (const std::uint32_t size : sizes_) {
    emit(RecordType::kRowChange, ReadBytes(*file_, offset, size));
    offset += size;
  }
  Discard();
}

void DeferredRows::Discard() {
  encoder_.Discard();
  file_.reset();
  sizes_.clear();
  end_ = 0;
}

struct KeyIndex::OnDisk {
  Connection connection;
  Statement add{connection, "INSERT OR IGNORE INTO places VALUES (?, ?, ?)"};
  Statement find{connection, "SELECT page, cell FROM places WHERE key = ?"};
  Statement remove{connection, "DELETE FROM places WHERE key = ?"};
  std::optional<Blinder> blinder;  // SQLite writes this file, so it cannot be encrypted.

  std::string Stored(const std::string& key) const { return blinder ? blinder->Digest(key) : key; }
};

KeyIndex::KeyIndex(Scratch scratch) : scratch_(std::move(scratch)) {}

KeyIndex::~KeyIndex() = default;

void KeyIndex::Add(const std::string& key, CellPlace place) {
  ++size_;
  memory_bytes_ += key.size() + kKeyOverheadBytes;
  if (memory_bytes_ <= kKeyMemoryBytesMax) return void(in_memory_.emplace(key, place));
  if (!on_disk_) {
    on_disk_.reset(new OnDisk{OpenKeyDatabase(scratch_.folder)});
    if (Encrypts(*scratch_.fs)) on_disk_->blinder.emplace();
  }
  const std::string stored = on_disk_->Stored(key);
  on_disk_->add.BindBlob(stored).Bind(place.page).Bind(place.index).Run();
}

std::optional<CellPlace> KeyIndex::Take(const std::string& key) {
  if (const auto entry = in_memory_.extract(key)) {
    --size_;
    return entry.mapped();
  }
  if (!on_disk_) return std::nullopt;
  const std::string stored = on_disk_->Stored(key);
  if (!on_disk_->find.BindBlob(stored).Next()) return std::nullopt;
  const CellPlace place{static_cast<PageNumber>(on_disk_->find.Integer(0)),
                        static_cast<unsigned>(on_disk_->find.Integer(1))};
  on_disk_->find.Run();
  on_disk_->remove.BindBlob(stored).Run();
  --size_;
  return place;
}

}  // namespace redoubt
