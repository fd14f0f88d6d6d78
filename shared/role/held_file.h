#pragma once

#include "shared/log/payloads.h"
#include "shared/snapshot/scan.h"
#include "shared/sqlite/database_file.h"

namespace redoubt {

// What a role hands to the next, so that a clean change of role needs no scan. Any part may be missing.
struct HeldFile {
  std::unique_ptr<DatabaseFile> database;
  std::optional<Commit> shown;  // By a fenced database.
  PageChecksums checksums;      // Of its pages, if AreChecksumsOf says so.

  DatabaseFile& Open(const Path& path) {
    if (!database) database = std::make_unique<DatabaseFile>(path);
    return *database;
  }
  void Close() {
    shown.reset();
    database.reset();
  }
};

}  // namespace redoubt
