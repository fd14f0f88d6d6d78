#include "primary/recovery/primary_file.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "primary/recovery/orphaned_wal.h"
#include "shared/base/logging.h"
#include "shared/upkeep/advice.h"

namespace redoubt {
namespace {

FileRefusal::Stamps StampFiles(const Path& database) {
  return {StampFile(database), StampFile(WalPath(database))};
}

}  // namespace

PrimaryFile::~PrimaryFile() {
  try {
    if (const std::unique_ptr<DatabaseFile> database = std::move(held_.database)) {
      if (database->wal_is_orphaned()) {
        if (const auto kept = SetWalAside(*database, work_.store.folder())) work_.journal.Note("gap", *kept);
      }
      if (!database->Leave())
        NoteDamage(WalPath(database->path()).native() + " was deleted while it held commits");
    }
    if (refused_now_) refusal_.stamps = StampFiles(work_.options.path);
  } catch (const std::exception& error) {
    Say(Level::kError, work_.options.name, error.what());
  }
}

DatabaseFile& PrimaryFile::Open() {
  const Path& path = work_.options.path;
  if (!held_.database) {
    const std::optional<FileStamp> stamp = StampFile(path);
    if (!stamp) throw Refuse(path.native() + " is missing");
    const bool adopted = work_.trust().AdoptionOf(stamp->identity).has_value();
    if (refusal_.error && refusal_.stamps == StampFiles(path) && !adopted) throw Error(*refusal_.error);
    refusal_ = {};

    // Another file may give way to the logged one again.
    const auto refuse = [&](const std::string& finding) {
      return stamp->identity == work_.store.control().file ? Distrust(finding) : Refuse(finding);
    };
    if (stamp->size == 0 && work_.store.Summarize().log.commit.lsa != Lsa())
      throw refuse(path.native() + " is empty");
    CheckReplicable(path);
    try {
      held_.Open(path);
    } catch (const Error& error) {
      if (error.fault() != Fault::kDamaged) throw;
      throw refuse(fmt::format("{} cannot be read ({})", path.native(), error.what()));
    }
    if (database().switched_to_wal())
      Say(Level::kInfo, work_.options.name, "switched the database to WAL mode");
  }
  database().EntrustToKeeper();
  return database();
}

Error PrimaryFile::Refuse(const std::string& finding) {
  refused_now_ = true;
  refusal_ = {Error(
      Fault::kRefused, Mention(finding) + ", so it is not replicated",
      fmt::format("to get the logged database back, stop the application and run `redoubt restore "
                  "--in-place {0}`; to go on from the file as it is, stop the daemon and run "
                  "`redoubt adopt {0}`",
                  DatabaseArguments(work_.options.path, work_.options.data_dir, work_.options.log_key)))};
  return *refusal_.error;
}

Error PrimaryFile::Distrust(const std::string& finding) {
  NoteDamage(finding);
  return Refuse(finding);
}

void PrimaryFile::NoteDamage(const std::string& finding) const {
  try {
    work_.trust().NoteDamage(finding);
  } catch (const Error& error) {
    Say(Level::kError, work_.options.name, error.what());  // The finding is the error to report.
  }
}

}  // namespace redoubt
