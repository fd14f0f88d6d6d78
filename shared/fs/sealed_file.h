// An encrypted file that can be read and written anywhere. It is a header and whole sectors, of 512 bytes
// each.
//
//   Header:  0: "rdbs"   4: u32 version   8: u64 id of the key   16: random id of the file   32: u64 XXH3 of
//   those
//            40: the same again, and then zeros
//   Sector:  0: nonce   24: u16 length and 470 bytes of content, encrypted   496: tag
//
// The cipher is XChaCha20-Poly1305, and the tag also covers the file's id and the sector's number. Nonces are
// random, since a rewind writes other bytes to the same place. Only the last sector's length counts: any
// other is full, and ends in zeros. A sector of zeros is a hole, and reads as zeros.
//
// An append writes the last sector again. A power cut leaves each sector old or new, so flushed bytes
// survive. A sector that fails its tag reads as filler. The content's own checksums then tell a torn tail
// from damage.
#pragma once

#include <atomic>
#include <optional>

#include "shared/fs/key_ring.h"

namespace redoubt {

using SharedCount = std::shared_ptr<std::atomic<std::uint64_t>>;

struct SealHeader {
  std::uint64_t key_id = 0;
  std::array<char, 16> file_id{};
};

// Nothing if the file is not sealed. Throws Fault::kRefused, calling it `shown`, for a later version.
std::optional<SealHeader> ReadSealHeader(File& stored, const Path& shown);
// Makes an empty file a sealed one.
SealHeader WriteSealHeader(File& stored, const KeyRing::Key& key);

// The content of `stored`. One process may write it, through any number of these, while others read.
// Each read of a sector that fails its tag is counted in `failures`.
std::unique_ptr<File> Unsealed(std::unique_ptr<File> stored, const SealHeader& header,
                               const KeyRing::Key& key, SharedCount failures);

}  // namespace redoubt
