#pragma once

#include "applier/history/history.h"

namespace redoubt {

// Writes the commits that end after `from` and by `to` as replayable SQL, and returns how many there were.
// A replay stops where it would overwrite what has changed since.
// `from` lies between transactions, as a commit's LSA does. The file appears whole and durable, or not at
// all. If a commit cannot be read, the file ends before it, and says so.
std::uint64_t ExportSql(const History& history, Lsa from, Lsa to, const Path& file);

// Whether it could read them all.
bool CanExportSql(const History& history, Lsa from, Lsa to);

}  // namespace redoubt
