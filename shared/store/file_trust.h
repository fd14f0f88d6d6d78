// What a primary keeps, beside its log, for judging its database file at the next start. Each part is a small
// file of its own, so that a command can write one under a daemon, and a daemon on a full disk.
#pragma once

#include "shared/sqlite/header.h"
#include "shared/store/data_folder.h"

namespace redoubt {

// The database's files as the daemon last saw them.
struct Witness {
  std::uint64_t epoch_id = 0;
  std::uint64_t boot = 0;
  std::uint64_t place = 0;  // See PlaceOf.
  bool stopped_cleanly = false;
  HeaderCounters counters;
  FileIdentity wal;
  // Only while no checkpoint is writing. With the -wal, the file then held just what the log says.
  std::optional<FileStamp> database;
  std::optional<FileStamp> empty_wal;
};

// A file that the operator vouches for, as it was then. What is written to it afterwards is judged as a gap.
struct Adoption {
  FileIdentity file;
  std::uint64_t checksum = 0;
  HeaderCounters counters;
  bool malformed = false;
};

// Stands for a name in a folder, by whatever path that is reached.
std::uint64_t PlaceOf(const Path& database);

// BootId as a number.
std::uint64_t ThisBoot();

// Changes whenever what was written under these two folders, and not flushed, may have been lost: with each
// start of the machine, and each mount. It is odd.
std::uint64_t PageCacheMark(const Path& one, const Path& other);

class FileTrust {
 public:
  explicit FileTrust(const DataFolder& folder) : fs_(*folder.fs), folder_(folder.path) {}

  // What was found wrong with the file. From then on it is taken only if it equals the log, or is adopted.
  std::optional<std::string> damage() const;
  // The first finding stands. It ends an adoption.
  void NoteDamage(const std::string& finding) const;

  std::optional<Adoption> AdoptionOf(const FileIdentity& file) const;
  // It ends a finding of damage.
  void Adopt(const Adoption& adoption) const;

  // Ends both, once the file and the log agree again.
  void Settle() const;

  // Nothing if it is missing, damaged or of another epoch.
  std::optional<Witness> ReadWitness(std::uint64_t epoch_id) const;
  void WriteWitness(const Witness& witness, bool durably) const;

 private:
  std::string Read(const char* name) const;
  void Remove(const char* name) const;

  FileSystem& fs_;
  Path folder_;
};

}  // namespace redoubt
