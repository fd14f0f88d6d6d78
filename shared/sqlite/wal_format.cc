#include "shared/sqlite/wal_format.h"

#include "shared/base/bytes.h"

namespace redoubt {
namespace {

template <auto LoadWord>
WalChecksum SumWords(WalChecksum sum, std::string_view bytes) {
  auto [first, second] = sum;
  for (const char *at = bytes.data(), *end = at + bytes.size(); at < end; at += 8) {
    first += LoadWord(at) + second;
    second += LoadWord(at + 4) + first;
  }
  return {first, second};
}

}  // namespace

WalChecksum ContinueWalChecksum(WalChecksum sum, std::string_view bytes, bool big_endian) {
  return big_endian ? SumWords<LoadBig32>(sum, bytes) : SumWords<Load<std::uint32_t>>(sum, bytes);
}

WalChecksum FrameChecksum(WalChecksum previous, std::string_view frame, bool big_endian) {
  const WalChecksum sum = ContinueWalChecksum(previous, frame.substr(0, kFrameSaltsOffset), big_endian);
  return ContinueWalChecksum(sum, frame.substr(kFrameHeaderBytes), big_endian);
}

WalChecksum LoadWalChecksum(const char* at) { return {LoadBig32(at), LoadBig32(at + 4)}; }

void StoreWalChecksum(char* at, WalChecksum sum) {
  StoreBig32(at, sum[0]);
  StoreBig32(at + 4, sum[1]);
}

}  // namespace redoubt
