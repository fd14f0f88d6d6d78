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
  bool stopped_cleanly = false;
  HeaderCounters counters;
  FileIdentity wal;
  // Only while no checkpoint is writing. With the -wal, the file then held just what the log says.
  std::optional<FileStamp> database;
  std::optional<FileStamp> empty_wal;
};

// Differs after each start of the machine.
std::uint64_t ThisBoot();

class FileTrust {
 public:
  explicit FileTrust(const DataFolder& folder) : fs_(*folder.fs), folder_(folder.path) {}

  // What was found wrong with the file. From then on it is taken only if it equals the log, or is adopted.
  std::optional<std::string> damage() const;
  // The first finding stands.
  void NoteDamage(const std::string& finding) const;

  bool IsAdopted(const FileIdentity& file) const;
  void Adopt(const FileIdentity& file) const;

  // Ends both, once the file and the log agree again.
  void Settle() const;

  // Nothing if it is missing, damaged or of another epoch.
  std::optional<Witness> ReadWitness(std::uint64_t epoch_id) const;
  void WriteWitness(const Witness& witness, bool durably) const;

 private:
  std::string Read(const char* name) const;

  FileSystem& fs_;
  Path folder_;
};

}  // namespace redoubt
