#pragma once

#include "shared/upkeep/workspace.h"

namespace redoubt {

// A standby's next database, beside its place. A seed leaves it there, so that its pages are written once.
// Otherwise it is built from the node's own snapshot.
class StagedDatabase {
 public:
  static PendingFile Create(FileSystem& fs, const Path& database) { return {fs, PathBeside(database)}; }
  static void Discard(FileSystem& fs, const Path& database);

  // Takes up what a seed has left, if that shows the commit which the control file names. `checksums` are
  // those that the seed gave, if it ran in this process, and spare a scan.
  StagedDatabase(const Workspace& work, PageChecksums checksums);

  const std::optional<Commit>& shown() const { return shown_; }
  // Returns the checksums of its pages, if they are at hand. Throws as Rebuild does.
  PageChecksums BringTo(const Commit& target);
  // Only after that.
  PendingFile& file() { return *file_; }

 private:
  static Path PathBeside(const Path& database) { return database.native() + "-seed"; }

  const Workspace& work_;
  std::optional<PendingFile> file_;
  std::optional<Commit> shown_;
  PageChecksums checksums_;
};

// The checksums of a file's pages, as the log has them. `visit` gets the pages too, with their offset.
PageChecksums ReadPlainFile(File& file, const Progress& progress,
                            const std::function<void(std::uint64_t, std::string_view)>& visit = {});

}  // namespace redoubt
