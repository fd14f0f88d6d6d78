#include "applier/table/reload_advice.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "applier/rows/text.h"
#include "shared/base/printed_command.h"
#include "shared/base/text.h"

namespace redoubt {

std::string ReloadCommandFor(const std::string& database, const std::string& table) {
  // The command reads a list of patterns, in which a name is quoted as in SQL and cannot span lines.
  std::string pattern = table;
  std::ranges::replace_if(pattern, IsControl, '*');
  const bool bare = !table.empty() && std::ranges::all_of(table, [](char each) {
    return absl::ascii_isalnum(each) || each == '_';
  });
  return DaemonCommand("reload", OwnAddress(), database, bare ? pattern : QuoteName(pattern));
}

}  // namespace redoubt
