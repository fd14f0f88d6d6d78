#include "daemon/supervisor/first_start.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "primary/capture/wal_tail.h"
#include "primary/role/primary_role.h"
#include "shared/base/logging.h"
#include "shared/fs/access.h"
#include "shared/upkeep/advice.h"

namespace redoubt {

void CheckNewPrimary(const DatabaseOptions& options) {
  const Path& path = options.path;
  if (!IdentifyFile(path)) {
    if (!options.create) {
      throw Error(Fault::kRefused, fmt::format("{} does not exist", path.native()),
                  "check the path; --create starts an empty primary, and --follow a standby");
    }
    if (IdentifyFile(WalPath(path))) {
      throw Error(Fault::kRefused, fmt::format("{} is there without its database", WalPath(path).native()),
                  "put the database back, or move that file away");
    }
    return;
  }
  CheckReplicable(path);
  if (const std::string problem = SecondNameProblem(PosixFile(path, O_RDONLY)); !problem.empty())
    throw Error(Fault::kRefused, problem);
}

std::unique_ptr<DatabaseFile> OpenNewPrimary(const DatabaseOptions& options) {
  CheckNewPrimary(options);
  const Path& path = options.path;
  if (!IdentifyFile(path)) {
    PendingFile empty(RealFileSystem(), path);
    AdoptPermissions(empty, path, 0644);
    empty.Commit();
  }
  auto database = std::make_unique<DatabaseFile>(path);
  if (database->switched_to_wal()) Say(Level::kInfo, options.name, "switched the database to WAL mode");
  if (WalTail(*database).IsFenced()) {
    throw Error(
        Fault::kRefused, fmt::format("{} is a standby's file, or a copy of one", Mention(path.native())),
        fmt::format(
            "name its data directory with --data-dir, or run `redoubt release {}` to make it a new primary",
            DatabaseArguments(path, options.data_dir, options.log_key)));
  }
  return database;
}

void MakeDataDir(const DatabaseOptions& options) {
  if (::geteuid() != 0 || IdentifyFile(options.data_dir) || !IdentifyFile(options.path)) return;
  RealFileSystem().MakeFolder(options.data_dir);
  Access access = AccessOf(options.path);
  access.mode = 0700;
  GiveAccess(PosixFile(options.data_dir, O_RDONLY | O_DIRECTORY | O_NOFOLLOW), access);
}

bool StartsNewPrimary(const DatabaseOptions& options) {
  return options.follow.empty() && !IdentifyFile(DataFolder{nullptr, options.data_dir}.control_file());
}

}  // namespace redoubt
