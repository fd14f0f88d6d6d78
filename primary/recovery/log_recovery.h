#pragma once

#include "primary/recovery/primary_file.h"
#include "shared/shipping/neighbours.h"

namespace redoubt {

// Readies the log of a node that may be a primary, starting one if it has none. False if it is not one.
bool RecoverOwnLog(const Workspace& work, Neighbours& neighbours, PrimaryFile& file);

}  // namespace redoubt
