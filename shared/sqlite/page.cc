#include "shared/sqlite/page.h"

#include <xxhash.h>

#include <cstring>

namespace redoubt {

std::uint64_t PageChecksum(PageNumber number, std::string_view image) {
  const bool zeros = image[0] == 0 && std::memcmp(image.data(), image.data() + 1, image.size() - 1) == 0;
  return zeros ? 0 : XXH3_64bits_withSeed(image.data(), image.size(), number);
}

}  // namespace redoubt
