// Opening and closing a primary's database, and refusing one that cannot be trusted.
#pragma once

#include "daemon/database/site.h"

namespace redoubt {

// Throws Fault::kRefused if the file is missing, unreadable or unsupported, or is as it was when refused.
DatabaseFile& OpenPrimaryDatabase(Site& site);

// After a failure. The application goes on as it would alone.
void ClosePrimaryDatabase(Site& site) noexcept;

// Call it once the file is closed. It is then not read again until it changes.
void RememberRefusal(Site& site, const Error& error);

// Names the ways out. `finding` is a whole clause.
Error RefuseFile(Site& site, const std::string& finding);
// The same, but it holds from now on, whatever is written to the file.
Error DistrustFile(Site& site, const std::string& finding);

}  // namespace redoubt
