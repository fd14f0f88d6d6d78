#pragma once

#include "shared/bucket/bucket.h"

namespace redoubt {

// Races writers for objects of its own in that folder, and removes those. Returns how the store's conditional
// writes fail, or nothing if they hold. Throws if the store does not let it tell.
std::optional<std::string> FindFlawInSwaps(Bucket& bucket, const std::string& folder);

}  // namespace redoubt
