#include <unistd.h>

#include <map>

#include "shared/base/compression.h"
#include "shared/base/random.h"
#include "shared/base/units.h"
#include "shared/bucket/bucket.h"
#include "shared/fs/posix_file.h"

namespace redoubt {
namespace {

class FolderBucket final : public Bucket {
 public:
  explicit FolderBucket(Path root) : root_(std::move(root)) {}

  std::vector<std::string> Folders(const std::string& start) override {
    RequireRoot();
    std::vector<std::string> names = fs_.List(root_);
    std::erase_if(names, [&](const std::string& name) { return !name.starts_with(start); });
    return names;
  }

  // A folder is read in no order, so one pass could miss both an object and its replacement.
  std::vector<ListedObject> List(const std::string& folder) override {
    RequireRoot();
    std::map<std::string, std::uint64_t> sizes;
    for (int pass = 0; pass < 2; ++pass) {
      for (const std::string& name : fs_.List(root_ / folder)) {
        if (sizes.contains(name) || name.ends_with(PendingFile::kSuffix)) continue;
        if (const auto stamp = StampFile(root_ / folder / name)) sizes[name] = stamp->size;
      }
    }
    std::vector<ListedObject> objects;
    objects.reserve(sizes.size());
    for (const auto& [name, bytes] : sizes) objects.push_back({name, bytes});
    return objects;
  }

  std::optional<std::string> Get(const std::string& folder, const std::string& name) override {
    const Path path = root_ / folder / name;
    try {
      const auto file = fs_.Open(path, OpenMode::kRead);
      return ReadBytes(*file, 0, std::min<std::uint64_t>(file->Size(), kObjectBytesMax));
    } catch (const Error&) {
      RequireRoot();
      if (fs_.Exists(path)) throw;
      return std::nullopt;
    }
  }

  void Put(const std::string& folder, const std::string& name, std::string_view bytes) override {
    RequireRoom(bytes.size());
    WithDraft(folder, bytes, [&](PendingFile& draft) { draft.CommitAs(root_ / folder / name); });
  }

  void Remove(const std::string& folder, std::span<const std::string> names) override {
    for (const std::string& name : names) fs_.Remove(root_ / folder / name);
    // A writer that was killed leaves its draft.
    for (const std::string& name : fs_.List(root_ / folder)) {
      if (!name.ends_with(PendingFile::kSuffix)) continue;
      const auto stamp = StampFile(root_ / folder / name);
      if (stamp && stamp->modified() < WallNow() - 24h) fs_.Remove(root_ / folder / name);
    }
  }

  // Each version is a file "NAME.NUMBER", and a link to the next name succeeds for one writer. No lock is
  // held, which a frozen process would keep.
  std::optional<TaggedObject> GetLatest(const std::string& folder, const std::string& name) override {
    for (;;) {
      const std::uint64_t version = LatestVersion(folder, name);
      std::optional<std::string> bytes =
          version == 0 ? std::nullopt : Get(folder, VersionName(name, version));
      // A listing may miss both a version and the one that replaces it.
      if (LatestVersion(folder, name) != version) continue;
      return bytes.transform(
          [&](const std::string& found) { return TaggedObject{found, Tag(version, found)}; });
    }
  }

  std::optional<std::string> Swap(const std::string& folder, const std::string& name, const std::string& tag,
                                  std::string_view bytes) override {
    const std::uint64_t version = std::strtoull(tag.c_str(), nullptr, 16) + 1;
    bool linked = false;
    WithDraft(folder, bytes, [&](PendingFile& draft) {
      draft.file().Sync();
      if (GetLatest(folder, name).value_or(TaggedObject()).tag != tag) return;
      linked =
          ::link(draft.partial_path().c_str(), (root_ / folder / VersionName(name, version)).c_str()) == 0;
      if (!linked && errno != EEXIST) throw SystemError("link", root_.native());
      fs_.SyncFolder(root_ / folder);
    });
    if (!linked) return std::nullopt;
    // A writer that was held up may have taken the name of a version that is long gone.
    const bool is_latest = LatestVersion(folder, name) == version;
    fs_.Remove(root_ / folder / VersionName(name, version - 1));
    return is_latest ? std::optional(Tag(version, bytes)) : std::nullopt;
  }

 private:
  static std::string VersionName(const std::string& name, std::uint64_t version) {
    return fmt::format("{}.{:016x}", name, version);
  }
  static std::string Tag(std::uint64_t version, std::string_view bytes) {
    return fmt::format("{:x} {:x}", version, Checksum(bytes));
  }

  // 0 if there is none.
  std::uint64_t LatestVersion(const std::string& folder, const std::string& name) {
    RequireRoot();
    std::uint64_t latest = 0;
    for (const std::string& file : fs_.List(root_ / folder)) {
      const std::uint64_t version = std::strtoull(file.substr(file.rfind('.') + 1).c_str(), nullptr, 16);
      if (file == VersionName(name, version)) latest = version;
    }
    return latest;
  }

  void WithDraft(const std::string& folder, std::string_view bytes,
                 const std::function<void(PendingFile&)>& place) {
    RequireRoot();
    fs_.MakeFolder(root_ / folder);
    try {
      PendingFile draft(fs_, root_ / folder / fmt::format("{:x}", RandomId()));
      draft.Append(bytes);
      place(draft);
    } catch (const Error& error) {
      // Each new wording of a problem is logged, so the draft's name is left out.
      const std::string_view text = error.what();
      throw Error(Fault::kFailed, fmt::format("cannot write to {}{}", root_.native(),
                                              text.substr(std::min(text.rfind(": "), text.size()))));
    }
  }

  // The application may be on this disk too.
  void RequireRoom(std::uint64_t bytes) const {
    std::error_code unknown;
    const std::filesystem::space_info space = std::filesystem::space(root_, unknown);
    if (unknown || space.capacity == 0 ||
        space.available >= bytes + std::min<std::uint64_t>(space.capacity / 4, kGiB))
      return;
    throw Error(Fault::kFailed,
                fmt::format("the disk under {} has too little space, and redoubt leaves the rest to others",
                            root_.native()),
                "free some, or enlarge the disk");
  }

  // A disk that is not mounted must not pass for an empty archive.
  void RequireRoot() const {
    if (std::error_code unknown; std::filesystem::is_directory(root_, unknown)) return;
    throw Error(Fault::kRefused, fmt::format("there is no folder {}", root_.native()),
                "check the path, mount its disk, or make the folder for a new archive");
  }

  FileSystem& fs_ = RealFileSystem();
  const Path root_;
};

}  // namespace

std::unique_ptr<Bucket> OpenFolderBucket(const Path& root) { return std::make_unique<FolderBucket>(root); }

}  // namespace redoubt
