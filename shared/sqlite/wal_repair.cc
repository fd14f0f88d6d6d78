#include "shared/sqlite/wal_repair.h"

#include <functional>
#include "shared/base/bytes.h"

namespace redoubt {
namespace {

// Gives each frame the header that it should have, and shows `differs` those that had another, until that
// returns false.
WalChecksum WalkChain(DatabaseFile& database, const WalIndexHeader& header, FrameNumber from,
                      const std::function<bool(FrameNumber, std::string_view right_header)>& differs) {
  WalChecksum checksum = StoredChecksum(database, from - 1);
  std::string bytes(kFrameHeaderBytes + database.page_size(), '\0');
  for (FrameNumber frame = from; frame <= header.last_frame; ++frame) {
    if (database.wal().ReadAt(FrameOffset(frame, database.page_size()), bytes) != bytes.size()) break;
    const std::string stored = bytes.substr(0, kFrameHeaderBytes);
    checksum = FrameChecksum(checksum, bytes, header.big_endian_checksums != 0);
    StoreAt(&bytes[kFrameSaltsOffset], header.salts);
    StoreWalChecksum(&bytes[kFrameChecksumOffset], checksum);
    if (!bytes.starts_with(stored) && !differs(frame, std::string_view(bytes).substr(0, kFrameHeaderBytes)))
      break;
  }
  return checksum;
}

}  // namespace

WalChecksum StoredChecksum(DatabaseFile& database, FrameNumber frame) {
  char stored[sizeof(WalChecksum)] = {};
  database.wal().ReadAt(
      frame == 0 ? kWalHeaderChecksumOffset : FrameOffset(frame, database.page_size()) + kFrameChecksumOffset,
      stored);
  return LoadWalChecksum(stored);
}

FrameNumber FirstUnsummedFrame(DatabaseFile& database, const WalIndexHeader& header, FrameNumber from) {
  FrameNumber first = 0;
  const WalChecksum last = WalkChain(database, header, from, [&](FrameNumber frame, std::string_view) {
    first = frame;
    return false;
  });
  // A repair that was cut short may have left only the index behind.
  return first == 0 && header.last_frame >= from && last != header.frame_checksum ? header.last_frame : first;
}

WalChecksum SumFrames(DatabaseFile& database, const WalIndexHeader& header, FrameNumber from) {
  return WalkChain(database, header, from, [&](FrameNumber frame, std::string_view right_header) {
    database.wal().WriteAt(FrameOffset(frame, database.page_size()), right_header);
    return true;
  });
}

}  // namespace redoubt
