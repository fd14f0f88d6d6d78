#pragma once

#include "daemon/config/parameter.h"
#include "shared/archive/archive_options.h"

namespace redoubt {

// How to reach an archive and read it, but not its URL.
Parameters AccessParametersOf(ArchiveOptions& archive);
// All that `serve` takes.
Parameters ParametersOf(ArchiveOptions& archive);

// Whether the text starts with a scheme, of whatever kind.
bool IsUrl(std::string_view text);
// As BucketOptions::url. Throws Fault::kUsage.
std::string ArchiveUrl(const std::string& text);

// Checks the options against each other. Throws Fault::kUsage.
void Complete(const ArchiveOptions& archive);

}  // namespace redoubt
