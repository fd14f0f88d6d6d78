#include "daemon/dashboard/assets.h"

#include <algorithm>

namespace redoubt {

const Asset* FindAsset(std::string_view path) {
  using std::string_view_literals::operator""sv;
  static constexpr Asset kAssets[] = {
#include "dashboard_assets.inc"
  };
  const auto* found = std::ranges::find(kAssets, path == "/" ? "/index.html" : path, &Asset::path);
  return found == std::end(kAssets) ? nullptr : found;
}

}  // namespace redoubt
