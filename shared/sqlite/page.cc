#include "shared/sqlite/page.h"

#include "shared/base/bytes.h"
#include "shared/base/compression.h"

namespace redoubt {

std::uint64_t PageChecksum(PageNumber number, std::string_view image) {
  return AllZeros(image) ? 0 : Checksum(image, number);
}

}  // namespace redoubt
