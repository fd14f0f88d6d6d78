#include "shared/log/lsa.h"

#include <charconv>
#include <utility>

#include "shared/base/error.h"

namespace redoubt {

std::string ToString(Lsa lsa) { return fmt::format("{}:{}", lsa.page(), lsa.offset()); }
std::string ToString(EpochLsa position) {
  return fmt::format("{}/{}", position.epoch, ToString(position.lsa));
}

EpochLsa ParseLsa(std::string_view text) {
  const char* at = text.data();
  const char* const end = at + text.size();
  const auto number = [&](auto& value) {
    const auto result = std::from_chars(at, end, value);
    at = result.ptr;
    return result.ec == std::errc();
  };
  const auto mark = [&](char wanted) {
    if (at == end) return false;
    return *std::exchange(at, at + 1) == wanted;
  };
  std::uint32_t epoch = 0;
  std::uint64_t page = 0, offset = 0;
  if (!(number(epoch) && mark('/') && number(page) && mark(':') && number(offset) && at == end) ||
      page >= Lsa::Max().page() || offset >= kLogPageBytes) {
    throw Error(
        Fault::kUsage, fmt::format("\"{}\" is not an LSA", text),
        "write it as EPOCH/PAGE:OFFSET, such as 2/1043:512, as `redoubt status` and `redoubt log` do");
  }
  return {epoch, {page * kLogPageBytes + offset}};
}

}  // namespace redoubt
