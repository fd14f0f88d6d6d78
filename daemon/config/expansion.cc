#include "daemon/config/expansion.h"

#include <cstdlib>

#include "shared/base/error.h"
#include "shared/cluster/password_file.h"

namespace redoubt {
namespace {

std::string ValueOf(std::string_view name, const Path& folder) {
  constexpr std::string_view kFile = "file:";
  if (name.starts_with(kFile)) return ReadPasswordFile(folder / name.substr(kFile.size()));
  // An empty value could turn one path or bucket into another.
  const char* const value = std::getenv(std::string(name).c_str());
  if (value != nullptr && *value != '\0') return value;
  throw Error(Fault::kUsage,
              fmt::format("the variable {} is {}", name, value == nullptr ? "not set" : "empty"),
              "set it, or write $${ for a plain ${");
}

}  // namespace

std::string Expand(std::string_view text, const Path& folder) {
  std::string out;
  for (std::size_t start = 0; (start = text.find("${")) != text.npos;) {
    out += text.substr(0, start);
    const bool is_escaped = start > 0 && text[start - 1] == '$';
    const std::size_t end = is_escaped ? start + 1 : text.find('}', start);
    if (end == text.npos)
      throw Error(Fault::kUsage, "a ${ has no }", "close it, or write $${ for a plain ${");
    out += is_escaped ? "{" : ValueOf(text.substr(start + 2, end - start - 2), folder);
    text.remove_prefix(end + 1);
  }
  return out += text;
}

}  // namespace redoubt
