#include "shared/upkeep/advice.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "shared/store/data_folder.h"

namespace redoubt {

std::string ShellWord(const std::string& text) {
  const bool plain = std::ranges::all_of(text, [](char each) {
    return absl::ascii_isalnum(each) || std::string_view("/._-+:@").find(each) != std::string_view::npos;
  });
  return plain ? text : "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'";
}

std::string DatabaseArguments(const Path& database, const Path& data_dir) {
  return ShellWord(database) +
         (data_dir == DefaultDataDir(database) ? "" : " --data-dir " + ShellWord(data_dir));
}

}  // namespace redoubt
