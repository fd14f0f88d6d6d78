#include "applier/rows/decoder/spill.h"

#include "applier/rows/statement.h"
#include "shared/base/random.h"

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

DeferredRows::DeferredRows(Path folder)
    : folder_(std::move(folder)), encoder_([this](RecordType, std::string_view payload) { Keep(payload); }) {}

void DeferredRows::Keep(std::string_view payload) {
  if (!file_) file_ = OpenNamelessFile(RealFileSystem(), folder_);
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
};

KeyIndex::KeyIndex(Path folder) : folder_(std::move(folder)) {}

KeyIndex::~KeyIndex() = default;

void KeyIndex::Add(const std::string& key, CellPlace place) {
  ++size_;
  memory_bytes_ += key.size() + kKeyOverheadBytes;
  if (memory_bytes_ <= kKeyMemoryBytesMax) return void(in_memory_.emplace(key, place));
  if (!on_disk_) on_disk_.reset(new OnDisk{OpenKeyDatabase(folder_)});
  on_disk_->add.BindBlob(key).Bind(place.page).Bind(place.index).Run();
}

std::optional<CellPlace> KeyIndex::Take(const std::string& key) {
  if (const auto entry = in_memory_.extract(key)) {
    --size_;
    return entry.mapped();
  }
  if (!on_disk_ || !on_disk_->find.BindBlob(key).Next()) return std::nullopt;
  const CellPlace place{static_cast<PageNumber>(on_disk_->find.Integer(0)),
                        static_cast<unsigned>(on_disk_->find.Integer(1))};
  on_disk_->find.Run();
  on_disk_->remove.BindBlob(key).Run();
  --size_;
  return place;
}

}  // namespace redoubt
