#include "shared/store/log_key.h"

#include <algorithm>

#include "shared/base/crash_point.h"
#include "shared/base/logging.h"
#include "shared/store/data_folder.h"

namespace redoubt {
namespace {

// Only what redoubt has put there, since the database and audit files may lie in the data directory too.
bool MayHoldValues(const Path& data_dir, const Path& file) {
  const std::string root = (data_dir / "").native();
  if (!file.native().starts_with(root)) return false;
  std::string_view name = std::string_view(file.native()).substr(root.size());
  if (name.ends_with(PendingFile::kSuffix)) name.remove_suffix(PendingFile::kSuffix.size());
  if (name == "tables" || name == "events" || name.starts_with("scratch/") || name.starts_with("history/"))
    return true;
  // Also those of a log that was set aside, or is on its way.
  const Path folder = file.parent_path().filename();
  return (folder == "log" && name.ends_with(".log")) ||
         (folder == "snapshots" && (name.ends_with(".snapshot") || name == "snapshots/new"));
}

// Visits the files that the key is for, but for those in scratch/, which each start empties. What fails is
// given to `failed`, and passed over unless that throws.
void ForEachCovered(SealedDisk& disk, const Path& data_dir, const std::function<void(const Path&)>& visit,
                    const std::function<void(const Error&)>& failed) {
  const DataFolder folder{&disk, data_dir};
  const std::array roots{folder.log().path, folder.snapshots().path, folder.history(), folder.diverged()};
  for (std::vector<Path> left{data_dir}; !left.empty();) {
    const Path path = std::move(left.back());
    left.pop_back();
    try {
      if (std::error_code unknown; !std::filesystem::is_directory(path, unknown)) {
        if (disk.Covers(path)) visit(path);
      } else if (path.parent_path() != data_dir || std::ranges::contains(roots, path) ||
                 path.filename().native().starts_with(kLeavingPrefix)) {
        for (const std::string& name : disk.List(path)) left.push_back(path / name);
      }
    } catch (const Error& error) {
      failed(error);
    }
  }
}

bool IsPartial(const Path& file) { return file.native().ends_with(PendingFile::kSuffix); }

}  // namespace

SealedDisk DataDisk(FileSystem& inner, const Path& data_dir, const Path& key_file) {
  return {inner, KeyRing::IfGiven(key_file), std::bind_front(MayHoldValues, data_dir)};
}

void RequireLogKeys(SealedDisk& disk, const Path& data_dir) {
  const auto check = [&](const Path& file) {
    if (!IsPartial(file)) disk.IsCurrent(file);
  };
  // What cannot be read, or a running daemon has just removed, says nothing about the key.
  ForEachCovered(disk, data_dir, check, [](const Error& error) {
    if (error.fault() == Fault::kRefused) throw Error(error);
  });
}

std::string LogKeyProblem(const SealedDisk& disk) {
  if (!disk.has_key()) return {};
  const std::uint64_t id = disk.ring().keys().front().id;
  try {
    const KeyRing now(disk.ring().file());
    if (std::ranges::contains(now.keys(), id, &KeyRing::Key::id)) return {};
    return fmt::format(
        "the data directory is encrypted with {}, so this node could not start again; put it back",
        now.DescribeMissing(id));
  } catch (const Error& error) {
    return fmt::format("this node could not start again without its log key: {}", error.what());
  }
}

std::size_t ApplyLogKey(SealedDisk& disk, const Path& data_dir, const Progress& progress) {
  if (!disk.has_key()) return 0;
  std::vector<Path> outdated;
  std::uint64_t done = 0, total = 0;
  const auto note = [&](const Path& file) {
    if (IsPartial(file)) {
      disk.Remove(file);
    } else if (!disk.IsCurrent(file)) {
      outdated.push_back(file);
      total += disk.Open(file, OpenMode::kRead)->Size();
    }
  };
  ForEachCovered(disk, data_dir, note, [](const Error& error) { throw Error(error); });
  for (const Path& file : outdated) {
    const auto old = disk.Open(file, OpenMode::kRead);
    const std::uint64_t failures = disk.failures();
    PendingFile copy(disk, file);
    for (std::uint64_t offset = 0, size = old->Size(); offset < size; offset += kMiB) {
      const std::string bytes = ReadBytes(*old, offset, kMiB);
      copy.Append(bytes);
      progress("encrypting the data directory", done += bytes.size(), total);
    }
    if (disk.failures() != failures)
      Say(Level::kWarning, {},
          fmt::format("{} has damaged or torn parts, which stay wrong under the new key", file.native()));
    CrashPoint("log-key-copied");
    copy.Commit();
  }
  return outdated.size();
}

}  // namespace redoubt
