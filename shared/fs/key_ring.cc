#include "shared/fs/key_ring.h"

#include <absl/strings/ascii.h>
#include <sodium.h>

#include "shared/base/bytes.h"
#include "shared/base/error.h"
#include "shared/fs/secret_file.h"

namespace redoubt {
namespace {

constexpr std::string_view kKeyLineStart = "redoubt-encryption-key:";

void StartSodium() { REDOUBT_CHECK(sodium_init() >= 0); }

std::string Hash(std::span<const unsigned char> bytes, std::span<const unsigned char> key, std::size_t size) {
  std::string digest(size, '\0');
  crypto_generichash(reinterpret_cast<unsigned char*>(digest.data()), size, bytes.data(), bytes.size(),
                     key.data(), key.size());
  return digest;
}

std::uint64_t IdOfKey(std::span<const unsigned char> key) {
  return Load<std::uint64_t>(Hash(key, {}, crypto_generichash_BYTES_MIN).data()) | 1;
}

}  // namespace

KeyRing::KeyRing(Path file) : file_(std::move(file)) {
  StartSodium();
  for (std::string line : ReadSecretLines(file_, "the key file")) {
    absl::AsciiStrToLower(&line);
    std::erase(line, ' ');
    Key& key = keys_.emplace_back();
    const std::size_t digits = 2 * key.bytes.size();
    if (!line.starts_with(kKeyLineStart) || line.size() != kKeyLineStart.size() + digits ||
        sodium_hex2bin(key.bytes.data(), key.bytes.size(), &line[kKeyLineStart.size()], digits, nullptr,
                       nullptr, nullptr) != 0) {
      keys_.clear();
      break;
    }
    key.id = IdOfKey(key.bytes);
  }
  if (!keys_.empty()) return;
  throw Error(Fault::kUsage, fmt::format("{} is not a file of encryption keys", file_.native()),
              "name one that `redoubt keygen FILE --encryption` has made, and not the cluster key");
}

KeyRing KeyRing::Ephemeral() {
  StartSodium();
  KeyRing ring;
  Key& key = ring.keys_.emplace_back();
  crypto_aead_xchacha20poly1305_ietf_keygen(key.bytes.data());
  key.id = IdOfKey(key.bytes);
  return ring;
}

std::string KeyRing::Generate() {
  const Key key = Ephemeral().keys_.front();
  std::array<char, 2 * sizeof key.bytes + 1> digits{};
  sodium_bin2hex(digits.data(), digits.size(), key.bytes.data(), key.bytes.size());
  return fmt::format("# Key {:08x}. Without it, what it has encrypted cannot be restored.\n{}{}\n",
                     static_cast<std::uint32_t>(key.id), kKeyLineStart, digits.data());
}

std::string KeyRing::DescribeMissing(std::uint64_t id) const {
  return fmt::format("the key {:08x}, {}", static_cast<std::uint32_t>(id),
                     keys_.empty() ? "and none was given" : fmt::format("which {} lacks", file_.native()));
}

std::string Blinder::Digest(std::string_view value) const {
  constexpr std::size_t kDigestBytes = 20;
  return Hash({reinterpret_cast<const unsigned char*>(value.data()), value.size()},
              ring_.keys().front().bytes, kDigestBytes);
}

}  // namespace redoubt
