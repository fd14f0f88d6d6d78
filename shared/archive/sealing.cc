#include "shared/archive/sealing.h"

#include <sodium.h>
#include <zstd.h>

#include "shared/archive/archive_options.h"
#include "shared/base/bytes.h"
#include "shared/base/compression.h"
#include "shared/bucket/bucket.h"

namespace redoubt {
namespace {

constexpr std::string_view kObjectMagic = "rdba";
constexpr std::uint32_t kObjectVersion = 1;
constexpr std::size_t kPlainHeaderBytes = 16, kNonceBytes = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES,
                      kTagOfSealBytes = crypto_aead_xchacha20poly1305_ietf_ABYTES;
constexpr int kCompressionLevel = 1;

unsigned char* Unsigned(std::string& bytes, std::size_t offset = 0) {
  return reinterpret_cast<unsigned char*>(bytes.data() + offset);
}

// A sum of the header's own tells a damaged id from another key's.
std::uint64_t MarkedId(std::uint64_t id) {
  std::string bytes;
  PutFixed(bytes, static_cast<std::uint32_t>(id));
  return Checksum(bytes) << 32 | static_cast<std::uint32_t>(id);
}

}  // namespace

EncryptionKeys::EncryptionKeys(const Path& file)
    : ring_(file == ArchiveOptions::kNoKey ? KeyRing() : KeyRing(file)) {}

std::uint64_t EncryptionKeys::Mark() const {
  std::string ids;
  for (const KeyRing::Key& key : ring_.keys()) PutFixed(ids, MarkedId(key.id));
  return Checksum(ids);
}

std::string EncryptionKeys::Seal(std::string_view name, std::string_view content) const {
  const auto& keys = ring_.keys();
  std::string out(kObjectMagic);
  PutFixed(out, kObjectVersion);
  PutFixed(out, keys.empty() ? std::uint64_t{0} : MarkedId(keys.front().id));
  std::string covered = out + std::string(name);
  const std::size_t start = kPlainHeaderBytes + (keys.empty() ? sizeof(std::uint64_t) : kNonceBytes);
  const std::size_t room = ZSTD_compressBound(content.size());
  out.resize(start + room + kTagOfSealBytes);
  const std::size_t size =
      ZSTD_compress(&out[start], room, content.data(), content.size(), kCompressionLevel);
  if (ZSTD_isError(size) != 0) throw Error(Fault::kFailed, ZSTD_getErrorName(size));
  out.resize(start + size + (keys.empty() ? 0 : kTagOfSealBytes));
  if (keys.empty()) {
    StoreAt(&out[kPlainHeaderBytes], Checksum(std::string_view(out).substr(start), Checksum(covered)));
    return out;
  }
  randombytes_buf(&out[kPlainHeaderBytes], kNonceBytes);
  crypto_aead_xchacha20poly1305_ietf_encrypt(Unsigned(out, start), nullptr, Unsigned(out, start), size,
                                             Unsigned(covered), covered.size(), nullptr,
                                             Unsigned(out, kPlainHeaderBytes), keys.front().bytes.data());
  return out;
}

std::string EncryptionKeys::Unseal(std::string_view name, std::string stored, std::string_view shown) const {
  const Error damage(Fault::kDamaged,
                     fmt::format("the object {} was cut, altered or put in another's place", shown));
  if (stored.size() < kPlainHeaderBytes + sizeof(std::uint64_t) || !stored.starts_with(kObjectMagic))
    throw Error(damage);
  if (Load<std::uint32_t>(&stored[4]) != kObjectVersion)
    throw Error(Fault::kDamaged, damage.what(), "or a newer redoubt wrote it, and this one needs an upgrade");
  const auto id = Load<std::uint64_t>(&stored[8]);
  if (id != 0 && id != MarkedId(id)) throw Error(damage);
  const auto& keys = ring_.keys();
  const auto key = std::ranges::find(keys, id, [](const KeyRing::Key& each) { return MarkedId(each.id); });
  if (id == 0 ? !keys.empty() : key == keys.end()) throw WrongKey(id, shown);

  std::string covered = stored.substr(0, kPlainHeaderBytes) + std::string(name);
  const std::size_t start = kPlainHeaderBytes + (id == 0 ? sizeof(std::uint64_t) : kNonceBytes);
  if (stored.size() < start) throw Error(damage);
  unsigned long long size = stored.size() - start;
  const bool sound =
      id == 0 ? Load<std::uint64_t>(&stored[kPlainHeaderBytes]) ==
                    Checksum(std::string_view(stored).substr(start), Checksum(covered))
              : crypto_aead_xchacha20poly1305_ietf_decrypt(
                    Unsigned(stored, start), &size, nullptr, Unsigned(stored, start), size, Unsigned(covered),
                    covered.size(), Unsigned(stored, kPlainHeaderBytes), key->bytes.data()) == 0;
  const std::uint64_t length = sound ? ZSTD_getFrameContentSize(&stored[start], size) : UINT64_MAX;
  if (length > Bucket::kObjectBytesMax) throw Error(damage);
  std::string content;
  std::size_t unpacked = 0;
  content.resize_and_overwrite(length, [&](char* out, std::size_t) {
    unpacked = ZSTD_decompress(out, length, &stored[start], size);
    return unpacked == length ? length : 0;
  });
  if (unpacked != length) throw Error(damage);
  return content;
}

Error EncryptionKeys::WrongKey(std::uint64_t id, std::string_view shown) const {
  const std::string_view folder = shown.substr(0, shown.rfind('/'));
  if (id == 0) {
    return {Fault::kRefused, fmt::format("{} has objects that are not encrypted", folder),
            "give --archive-key none; to begin encrypting, give the daemon a new --archive"};
  }
  return {Fault::kRefused,
          fmt::format("the key is wrong: {} has objects that are encrypted with {}", folder,
                      ring_.DescribeMissing(id)),
          "give --archive-key a file that has it, beside any newer key"};
}

}  // namespace redoubt
