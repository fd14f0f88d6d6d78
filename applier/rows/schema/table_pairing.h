#pragma once

#include "applier/rows/schema/schema.h"

namespace redoubt {

// One table before and after a commit; null where it does not exist.
struct TablePair {
  const SchemaObject* before = nullptr;
  const SchemaObject* after = nullptr;
};

// Guesses which table became which. Any pairing gives right rows; a good one gives few, and lets filters
// follow a rename. In doubt it sees a rename, since that keeps an excluded table excluded.
std::vector<TablePair> PairTables(const Schema& before, const Schema& after);

}  // namespace redoubt
