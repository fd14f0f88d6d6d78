#include "shared/sqlite/page.h"

#include <fmt/format.h>

#include "shared/base/bytes.h"
#include "shared/base/compression.h"

namespace redoubt {

std::uint64_t PageChecksum(PageNumber number, std::string_view image) {
  return AllZeros(image) ? 0 : Checksum(image, number);
}

std::string NamePages(const std::vector<PageNumber>& pages) {
  constexpr std::size_t kPagesNamed = 10;
  const std::size_t named = std::min(pages.size(), kPagesNamed);
  return fmt::format("page {}{}", fmt::join(pages.begin(), pages.begin() + named, ", page "),
                     named < pages.size() ? fmt::format(" and {} more", pages.size() - named) : "");
}

}  // namespace redoubt
