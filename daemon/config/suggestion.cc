#include "daemon/config/suggestion.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

namespace redoubt {
namespace {

// Without what varies between the command line and a file.
std::string Bare(std::string_view name) {
  std::string bare = absl::AsciiStrToLower(std::string(name));
  std::erase_if(bare, [](char c) { return c == '-' || c == '_'; });
  return bare;
}

// Whether that many letters dropped, added, changed or swapped make one into the other.
bool IsWithin(std::string_view one, std::string_view other, unsigned slips) {
  const std::size_t same = std::ranges::mismatch(one, other).in1 - one.begin();
  one.remove_prefix(same);
  other.remove_prefix(same);
  if (one.empty() || other.empty()) return one.size() + other.size() <= slips;
  if (slips-- == 0) return false;
  const bool swapped = one.size() > 1 && other.size() > 1 && one[0] == other[1] && one[1] == other[0];
  return IsWithin(one.substr(1), other, slips) || IsWithin(one, other.substr(1), slips) ||
         IsWithin(one.substr(1), other.substr(1), slips) ||
         (swapped && IsWithin(one.substr(2), other.substr(2), slips));
}

}  // namespace

std::optional<std::string> Suggest(std::string_view word, const std::vector<std::string>& names) {
  const std::string typed = Bare(word);
  const unsigned slips_max = typed.size() < 3 ? 0 : typed.size() < 7 ? 1 : 2;
  auto found = names.end();
  for (unsigned slips = 0; slips <= slips_max && found == names.end(); ++slips)
    found = std::ranges::find_if(names,
                                 [&](const std::string& name) { return IsWithin(typed, Bare(name), slips); });
  if (found == names.end() && typed.size() >= 3)
    found =
        std::ranges::find_if(names, [&](const std::string& name) { return Bare(name).starts_with(typed); });
  if (found == names.end()) return std::nullopt;
  return fmt::format("did you mean {}?", *found);
}

}  // namespace redoubt
