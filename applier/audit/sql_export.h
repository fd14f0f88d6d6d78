#pragma once

#include "shared/log/log_reader.h"

namespace redoubt {

// Writes the commits that end after `from` and by `to` as replayable SQL, and returns how many there were.
// `from` lies between transactions, as a commit's LSA does. The file appears whole and durable, or not at
// all.
std::uint64_t ExportSql(const LogFolder& log, Lsa from, Lsa to, const Path& file);

}  // namespace redoubt
