#include "shared/store/data_folder.h"

#include "shared/base/outcome.h"

#include <algorithm>

namespace redoubt {

std::optional<Control> DataFolder::ReadControlIfSound() const {
  constexpr std::uint64_t kControlBytesMax = 16 * kMiB;
  if (!fs->Exists(control_file())) return std::nullopt;
  const auto file = fs->Open(control_file(), OpenMode::kRead);
  return DecodeControl(ReadBytes(*file, 0, std::min(file->Size(), kControlBytesMax)));
}

std::optional<Control> DataFolder::ReadControl() const {
  if (!fs->Exists(control_file())) return std::nullopt;
  if (std::optional<Control> control = ReadControlIfSound()) return control;
  throw Error(Fault::kRefused, fmt::format("{} is damaged", control_file().native()),
              "start its daemon, which says how to go on");
}

std::vector<Snapshot> DataFolder::SnapshotsFor(Lsa target) const {
  const std::vector<Lsa> segments = log().Segments();
  const auto state = AnalyzeLog(log(), target);
  if (!state) return {};
  std::vector<Snapshot> usable = snapshots().List();
  std::erase_if(usable, [&](const Snapshot& snapshot) {
    return snapshot.end.lsa > target || snapshot.start < std::max(state->base, segments.front());
  });
  std::ranges::reverse(usable);
  return usable;
}

void DataFolder::WithSnapshotFor(const Commit& target,
                                 const std::function<void(const Snapshot&)>& use) const {
  std::optional<Error> first_error;
  for (const Snapshot& snapshot : SnapshotsFor(target.lsa)) {
    try {
      return use(snapshot);
    } catch (const Error& error) {
      if (error.fault() != Fault::kDamaged) throw;
      if (!first_error) first_error = error;
    }
  }
  if (first_error) throw Error(*first_error);
  throw Error(Fault::kNotKept, fmt::format("{} has no sound snapshot from before the commit at {}",
                                           path.native(), ToString(target.position())));
}

PageChecksums DataFolder::ChecksumsAt(const Commit& target, const Progress& progress) const {
  PageChecksums checksums;
  const std::optional<Error> loss = LossIn([&] {
    WithSnapshotFor(target, [&](const Snapshot& snapshot) {
      checksums = ExpectedChecksums(snapshot, log(), target, progress);
    });
    checksums.resize(std::size_t{target.page_count} + 1);
  });
  return loss ? PageChecksums() : checksums;
}

std::string FolderNameFor(WallTime time) {
  std::string name = FormatTime(time);
  std::erase(name, ':');
  return name;
}

Path NewDatedFolder(FileSystem& fs, const Path& parent) {
  for (WallTime time = WallNow();; time += 1us) {
    if (Path folder = parent / FolderNameFor(time); !fs.Exists(folder)) return folder;
  }
}

// Some file systems number their inodes afresh when they are mounted, so the birth time comes first.
std::uint64_t FolderMark(const Path& data_dir) {
  const FileIdentity identity = IdentifyFile(data_dir).value_or(FileIdentity());
  return (identity.birth_nanoseconds != 0 ? identity.birth_nanoseconds : identity.inode) * 2 + 1;
}

}  // namespace redoubt
