// How an object is stored. Its content is compressed with Zstandard, and then bound to its name.
//
//   0: "rdba"   4: u32 version   8: u64 id of the key, or 0
//   With a key:  a random nonce of 24 bytes, and XChaCha20-Poly1305, which also covers the name and those 16.
//   Without:     a u64 XXH3 of the rest, seeded with that of the name, and the compressed bytes.
#pragma once

#include "shared/base/error.h"
#include "shared/fs/key_ring.h"

namespace redoubt {

// An archive's keys.
class EncryptionKeys {
 public:
  // `file` may be ArchiveOptions::kNoKey. Throws Fault::kUsage.
  explicit EncryptionKeys(const Path& file);

  // Tells one set of keys from another.
  std::uint64_t Mark() const;

  std::string Seal(std::string_view name, std::string_view content) const;
  // Throws Fault::kRefused for a wrong key and Fault::kDamaged for wrong bytes, calling the object `shown`.
  std::string Unseal(std::string_view name, std::string stored, std::string_view shown) const;

 private:
  Error WrongKey(std::uint64_t id, std::string_view shown) const;

  KeyRing ring_;
};

}  // namespace redoubt
