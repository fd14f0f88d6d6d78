#pragma once

#include "shared/snapshot/snapshot.h"
#include "shared/store/control.h"

namespace redoubt {

// The layout of a data directory. Each folder under history/ has the same, for a log that was replaced.
struct DataFolder {
  FileSystem* fs = nullptr;
  Path path;

  Path control_file() const { return path / "control"; }
  Path ages_file() const { return path / "ages"; }
  Path tables_file() const { return path / "tables"; }
  Path consumers_file() const { return path / "consumers"; }
  Path archive_file() const { return path / "archive"; }
  LogFolder log() const { return {fs, path / "log"}; }
  SnapshotFolder snapshots() const { return {fs, path / "snapshots"}; }
  Path scratch() const { return path / "scratch"; }  // Emptied at each start.
  Path history() const { return path / "history"; }
  Path diverged() const { return path / "diverged"; }  // Only an operator removes these.

  // Nothing if there is no control file. Throws Fault::kRefused if it is damaged.
  std::optional<Control> ReadControl() const;
  // Nothing then too.
  std::optional<Control> ReadControlIfSound() const;
  // The snapshots that the log can bring up to the commit at `target`, newest first.
  std::vector<Snapshot> SnapshotsFor(Lsa target) const;
  // Runs `use` with the newest of those, and with older ones for as long as it throws Fault::kDamaged.
  // Throws Fault::kNotKept if there is none.
  void WithSnapshotFor(const Commit& target, const std::function<void(const Snapshot&)>& use) const;
  // What each page's checksum must be at that commit. Empty if the snapshots and the log cannot tell.
  PageChecksums ChecksumsAt(const Commit& target, const Progress& progress) const;
};

// A log on its way to history/ or diverged/ waits under this and the name of that folder.
inline constexpr std::string_view kLeavingPrefix = "leaving-for-";

// Names that sort by time.
std::string FolderNameFor(WallTime time);
Path NewDatedFolder(FileSystem& fs, const Path& parent);

inline Path DefaultDataDir(const Path& database) { return database.native() + "-redoubt"; }

// Marks the data directory of a table replica, which keeps the rest of its state in its database.
inline Path TableReplicaMark(const Path& data_dir) { return data_dir / "table-replica"; }

// As Home::folder.
std::uint64_t FolderMark(const Path& data_dir);

}  // namespace redoubt
