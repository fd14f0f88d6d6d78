#pragma once

#include "shared/archive/archive_reader.h"
#include "shared/fs/sealed_disk.h"

namespace redoubt {

// What a command is to read: a data directory, or an archive.
struct LogSource {
  Path data_dir, log_key;
  ArchiveOptions archive;
  std::string database, branch;

  // Throws if it has none.
  std::shared_ptr<Archive> RequireArchive() const;
};

// A log that a command reads, whether or not its daemon runs. Retention leaves it alone meanwhile.
class OpenFolder {
 public:
  // Of an archive, only this much is shown.
  enum class Need { kMoment, kRest };

  // These throw if there is no log.
  OpenFolder(const Path& path, const Path& log_key) { OpenDataDir(path, log_key); }
  OpenFolder(const LogSource& source, const ArchiveReader::Start& start, Need need);

  const DataFolder& folder() const { return folder_; }
  const LogState& state() const { return state_; }     // At the log's last sound record.
  const Control& control() const { return control_; }  // Empty if it is missing or damaged.
  std::uint64_t FileMode() const { return part_.view ? part_.view->FileMode() : control_.file_mode; }
  // Whether it ends with its last commit, however long ago that was. An idle primary archives nothing.
  bool has_no_heartbeats() const { return part_.is_latest; }
  // As a command line names it.
  const std::string& arguments() const { return arguments_; }
  // Empty unless it is a part of an archive.
  const std::string& archived_ranges() const { return ranges_; }

  // What is wrong, if flushed log lies past `state`.
  std::optional<Error> DamageAtEnd() const;
  // Throws that.
  void CheckEnd() const;

 private:
  void OpenDataDir(const Path& path, const Path& log_key);

  std::optional<SealedDisk> disk_;
  DataFolder folder_;
  std::unique_ptr<File> lock_;
  std::optional<ReaderMark> mark_;
  ArchiveReader::Part part_;
  Control control_;
  LogState state_;
  std::string arguments_, ranges_;
};

}  // namespace redoubt
