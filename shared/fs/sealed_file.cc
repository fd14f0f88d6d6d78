#include "shared/fs/sealed_file.h"

#include <sodium.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "shared/base/bytes.h"
#include "shared/base/clock.h"
#include "shared/base/compression.h"
#include "shared/base/error.h"

namespace redoubt {
namespace {

constexpr std::string_view kSealMagic = "rdbs";
constexpr std::uint32_t kSealVersion = 1;
constexpr std::size_t kHeaderCopyBytes = 40, kHeaderSumOffset = 32;

constexpr std::size_t kSectorBytes = 512, kSectorNonceBytes = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES,
                      kClearBytes =
                          kSectorBytes - kSectorNonceBytes - crypto_aead_xchacha20poly1305_ietf_ABYTES,
                      kContentBytes = kClearBytes - sizeof(std::uint16_t);
static_assert(kContentBytes == 470);
// Not zero, which would pass for space that was never written.
constexpr char kFiller = '\xdb';
// Another process that is in the middle of a sector has left it by then.
constexpr Duration kRewriteTime = 5ms;

// The bytes of a sector that are encrypted.
struct Sector {
  std::uint16_t length = 0;
  std::array<char, kContentBytes> content{};
};
static_assert(sizeof(Sector) == kClearBytes && std::endian::native == std::endian::little);

template <typename T>
auto* AsBytes(T* pointer) {
  return reinterpret_cast<std::conditional_t<std::is_const_v<T>, const unsigned char, unsigned char>*>(
      pointer);
}

std::uint64_t PlaceOfSector(std::uint64_t number) { return (number + 1) * kSectorBytes; }

// Writes to different bytes of one sector would undo each other, also through different descriptors.
std::shared_ptr<std::mutex> MutexOfFile(const SealHeader& header) {
  struct Registry {
    std::mutex mutex;
    std::map<decltype(header.file_id), std::weak_ptr<std::mutex>> files;
  };
  static auto* const registry = new Registry;
  const std::lock_guard lock(registry->mutex);
  std::erase_if(registry->files, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<std::mutex>& known = registry->files[header.file_id];
  std::shared_ptr<std::mutex> mutex = known.lock();
  if (!mutex) known = mutex = std::make_shared<std::mutex>();
  return mutex;
}

// It remembers nothing of the content, which another descriptor could outdate.
class SealedFile : public File {
 public:
  SealedFile(std::unique_ptr<File> stored, const SealHeader& header, const KeyRing::Key& key,
             SharedCount failures)
      : stored_(std::move(stored)),
        header_(header),
        key_(key),
        failures_(std::move(failures)),
        writing_(MutexOfFile(header)) {}

  std::size_t ReadAt(std::uint64_t offset, std::span<char> out) override {
    if (out.empty()) return 0;
    const std::uint64_t first = offset / kContentBytes, end = offset + out.size();
    std::size_t done = 0;
    Visit(first, (end - 1) / kContentBytes - first + 1, [&](std::uint64_t number, std::string_view content) {
      const std::uint64_t start = number * kContentBytes, from = std::max(offset, start);
      done = from - offset;
      if (from - start < content.size()) done += content.copy(&out[done], out.size() - done, from - start);
    });
    return done;
  }

  void WriteAt(std::uint64_t offset, std::string_view bytes) override {
    if (bytes.empty()) return;
    const std::uint64_t first = offset / kContentBytes, last = (offset + bytes.size() - 1) / kContentBytes;
    std::string sealed((last - first + 1) * kSectorBytes, '\0');
    Nonce nonce = RandomNonce();
    std::size_t at = offset % kContentBytes;
    const std::lock_guard lock(*writing_);
    for (std::uint64_t number = first; number <= last; ++number, at = 0) {
      const std::size_t count = std::min(kContentBytes - at, bytes.size());
      Sector sector = count == kContentBytes ? Sector() : ReadToChange(number);
      bytes.remove_prefix(bytes.copy(&sector.content[at], count));
      sector.length = std::max<std::uint16_t>(sector.length, at + count);
      Encrypt(number, sector, nonce, &sealed[(number - first) * kSectorBytes]);
      sodium_increment(nonce.data(), nonce.size());
    }
    stored_->WriteAt(PlaceOfSector(first), sealed);
  }

  void Truncate(std::uint64_t size) override {
    const std::lock_guard lock(*writing_);
    if (size == 0) return stored_->Truncate(PlaceOfSector(0));
    const std::uint64_t last = (size - 1) / kContentBytes;
    Sector sector = ReadToChange(last);
    sector.length = size - last * kContentBytes;
    std::fill(sector.content.begin() + sector.length, sector.content.end(), '\0');
    std::string sealed(kSectorBytes, '\0');
    Encrypt(last, sector, RandomNonce(), sealed.data());
    // In this order, an interruption leaves a longer file and never zeros in the middle of one.
    stored_->Truncate(PlaceOfSector(last + 1));
    stored_->WriteAt(PlaceOfSector(last), sealed);
  }

  std::uint64_t Size() override {
    const std::uint64_t sectors = stored_->Size() / kSectorBytes;
    if (sectors < 2) return 0;
    std::size_t length = 0;
    Visit(sectors - 2, 1, [&](std::uint64_t, std::string_view content) { length = content.size(); });
    return (sectors - 2) * kContentBytes + length;
  }

  // A disk may take a page while it is being changed, and would then keep half of each version of a sector.
  void Sync() override {
    const std::lock_guard lock(*writing_);
    stored_->Sync();
  }
  void StartSync() override { stored_->StartSync(); }

 private:
  using Nonce = std::array<unsigned char, kSectorNonceBytes>;
  using Covered = std::array<char, sizeof(SealHeader::file_id) + sizeof(std::uint64_t)>;

  static Nonce RandomNonce() {
    Nonce nonce{};
    randombytes_buf(nonce.data(), nonce.size());
    return nonce;
  }

  Covered CoveredBy(std::uint64_t number) const {
    Covered covered{};
    StoreAt(std::ranges::copy(header_.file_id, covered.data()).out, number);
    return covered;
  }

  void Encrypt(std::uint64_t number, const Sector& sector, const Nonce& nonce, char* out) const {
    const Covered covered = CoveredBy(number);
    std::memcpy(out, nonce.data(), nonce.size());
    crypto_aead_xchacha20poly1305_ietf_encrypt(AsBytes(out + nonce.size()), nullptr, AsBytes(&sector),
                                               sizeof sector, AsBytes(covered.data()), covered.size(),
                                               nullptr, nonce.data(), key_.bytes.data());
  }

  // Decrypts the sector that `sealed` begins with. False if it fails its tag.
  bool Decrypt(std::uint64_t number, std::string_view sealed, Sector& sector) const {
    if (sealed.find_first_not_of('\0') >= kSectorBytes) {
      sector = {kContentBytes};
      return true;
    }
    const Covered covered = CoveredBy(number);
    const bool sound = crypto_aead_xchacha20poly1305_ietf_decrypt(
                           AsBytes(&sector), nullptr, nullptr, AsBytes(&sealed[kSectorNonceBytes]),
                           kSectorBytes - kSectorNonceBytes, AsBytes(covered.data()), covered.size(),
                           AsBytes(sealed.data()), key_.bytes.data()) == 0 &&
                       sector.length <= kContentBytes;
    if (!sound) sector.content.fill(kFiller);
    if (!sound || sealed.size() >= 2 * kSectorBytes) sector.length = kContentBytes;
    return sound;
  }

  // With one more, which tells whether the last of them ends the file.
  std::string ReadSectors(std::uint64_t first, std::uint64_t count) {
    return ReadBytes(*stored_, PlaceOfSector(first), (count + 1) * kSectorBytes);
  }

  // For a writer, beside which there is no other.
  Sector ReadToChange(std::uint64_t number) {
    Sector sector;
    if (const std::string sealed = ReadSectors(number, 1); sealed.size() >= kSectorBytes)
      Decrypt(number, sealed, sector);
    return sector;
  }

  // Calls `use` with the number and content of each of these sectors that the file has, in order. A read may
  // meet half of a write, so a sector is taken for damaged only once it has stayed the same for a while.
  void Visit(std::uint64_t first, std::uint64_t count, const auto& use) {
    std::string sealed = ReadSectors(first, count), earlier;
    Sector sector;
    for (std::size_t at = 0; at < count * kSectorBytes && at + kSectorBytes <= sealed.size();) {
      const std::uint64_t number = first + at / kSectorBytes;
      const std::string_view rest = std::string_view(sealed).substr(at);
      const bool sound = Decrypt(number, rest.substr(0, 2 * kSectorBytes), sector);
      if (sound || (at < earlier.size() && earlier.compare(at, kSectorBytes, rest, 0, kSectorBytes) == 0)) {
        if (!sound) ++*failures_;
        use(number, {sector.content.data(), sector.length});
        at += kSectorBytes;
        continue;
      }
      std::this_thread::sleep_for(kRewriteTime);
      const std::lock_guard lock(*writing_);
      earlier = std::exchange(sealed, ReadSectors(first, count));
    }
  }

  const std::unique_ptr<File> stored_;
  const SealHeader header_;
  const KeyRing::Key key_;
  const SharedCount failures_;
  const std::shared_ptr<std::mutex> writing_;
};

}  // namespace

std::optional<SealHeader> ReadSealHeader(File& stored, const Path& shown) {
  const std::string copies = ReadBytes(stored, 0, 2 * kHeaderCopyBytes);
  for (std::string_view copy = copies; copy.size() >= kHeaderCopyBytes;
       copy.remove_prefix(kHeaderCopyBytes)) {
    if (!copy.starts_with(kSealMagic) ||
        Load<std::uint64_t>(&copy[kHeaderSumOffset]) != Checksum(copy.substr(0, kHeaderSumOffset)))
      continue;
    if (Load<std::uint32_t>(&copy[4]) != kSealVersion) {
      throw Error(Fault::kRefused, fmt::format("a newer redoubt has encrypted {}", shown.native()),
                  "upgrade this one");
    }
    SealHeader header{Load<std::uint64_t>(&copy[8])};
    copy.copy(header.file_id.data(), header.file_id.size(), 16);
    return header;
  }
  return std::nullopt;
}

SealHeader WriteSealHeader(File& stored, const KeyRing::Key& key) {
  SealHeader header{key.id};
  randombytes_buf(header.file_id.data(), header.file_id.size());
  std::string copy(kSealMagic);
  PutFixed(copy, kSealVersion);
  PutFixed(copy, header.key_id);
  copy.append_range(header.file_id);
  PutFixed(copy, Checksum(copy));
  std::string sector = copy + copy;
  sector.resize(kSectorBytes);
  stored.WriteAt(0, sector);
  return header;
}

std::unique_ptr<File> Unsealed(std::unique_ptr<File> stored, const SealHeader& header,
                               const KeyRing::Key& key, SharedCount failures) {
  return std::make_unique<SealedFile>(std::move(stored), header, key, std::move(failures));
}

}  // namespace redoubt
