#pragma once

#include <optional>
#include <string>
#include <vector>

namespace redoubt {

// "did you mean X?", of the name that `word` is most likely a slip for. Nothing if none is near.
std::optional<std::string> Suggest(std::string_view word, const std::vector<std::string>& names);

}  // namespace redoubt
