#include "daemon/recovery/primary_file.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "daemon/offline/advice.h"
#include "daemon/recovery/orphaned_wal.h"
#include "shared/base/logging.h"

namespace redoubt {
namespace {

Site::FileStamps StampFiles(const Path& database) {
  return {StampFile(database), StampFile(WalPath(database))};
}

void NoteDamage(const Site& site, const std::string& finding) {
  try {
    site.trust.NoteDamage(finding);
  } catch (const Error& error) {
    Say(Level::kError, site.options.name, error.what());  // The finding is the error to report.
  }
}

}  // namespace

Error RefuseFile(Site& site, const std::string& finding) {
  site.file_is_refused = true;
  const std::string target = DatabaseArguments(site.options.path, site.options.data_dir);
  return {
      Fault::kRefused, finding + ", so it is not replicated",
      fmt::format("to get the logged database back, stop the application and run `redoubt restore "
                  "--in-place {0}`; to go on from the file as it is, stop the daemon and run `redoubt adopt "
                  "{0}`",
                  target)};
}

Error DistrustFile(Site& site, const std::string& finding) {
  NoteDamage(site, finding);
  return RefuseFile(site, finding);
}

DatabaseFile& OpenPrimaryDatabase(Site& site) {
  const Path& path = site.options.path;
  if (!site.database) {
    const std::optional<FileStamp> stamp = StampFile(path);
    if (!stamp) throw RefuseFile(site, path.native() + " is missing");
    const bool adopted = site.trust.AdoptionOf(stamp->identity).has_value();
    if (site.refusal && site.refusal->first == StampFiles(path) && !adopted)
      throw Error(site.refusal->second);
    site.refusal.reset();
    site.file_is_refused = false;

    // Another file may give way to the logged one again.
    const auto refuse = stamp->identity == site.store.control().file ? DistrustFile : RefuseFile;
    if (stamp->size == 0 && site.Self().log.commit.lsa != Lsa())
      throw refuse(site, path.native() + " is empty");
    CheckReplicable(path);
    try {
      site.OpenDatabase();
    } catch (const Error& error) {
      if (error.fault() != Fault::kDamaged) throw;
      throw refuse(site, fmt::format("{} cannot be read ({})", path.native(), error.what()));
    }
    if (site.database->switched_to_wal())
      Say(Level::kInfo, site.options.name, "switched the database to WAL mode");
  }
  site.database->EntrustToKeeper();
  return *site.database;
}

void ClosePrimaryDatabase(Site& site) noexcept {
  const std::unique_ptr<DatabaseFile> database = std::move(site.database);
  if (!database) return;
  try {
    if (database->wal_is_orphaned()) {
      if (const auto kept = SetWalAside(*database, site.store.folder())) site.journal.Note("gap", *kept);
    }
    if (!database->Leave())
      NoteDamage(site, WalPath(database->path()).native() + " was deleted while it held commits");
  } catch (const std::exception& error) {
    Say(Level::kError, site.options.name, error.what());
  }
}

void RememberRefusal(Site& site, const Error& error) {
  if (site.file_is_refused && error.fault() == Fault::kRefused && !site.refusal)
    site.refusal.emplace(StampFiles(site.options.path), error);
}

}  // namespace redoubt
