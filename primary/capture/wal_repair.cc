#include "primary/capture/wal_repair.h"

#include <functional>
#include <utility>

#include "shared/base/bytes.h"
#include "shared/base/crash_point.h"
#include "shared/base/logging.h"

namespace redoubt {
namespace {

// Returns the frame for which `visit` returned false, or 0.
FrameNumber VisitFrames(DatabaseFile& database, FrameNumber from, FrameNumber to,
                        const std::function<bool(FrameNumber, std::string& bytes)>& visit) {
  std::string bytes(kFrameHeaderBytes + database.page_size(), '\0');
  for (FrameNumber frame = from; frame <= to; ++frame) {
    if (database.wal().ReadAt(FrameOffset(frame, database.page_size()), bytes) != bytes.size())
      throw DamagedFrame(database, frame);
    if (!visit(frame, bytes)) return frame;
  }
  return 0;
}

FrameNumber FirstMisfit(DatabaseFile& database, const WalIndexHeader& header, FrameNumber from,
                        FrameNumber to) {
  WalChecksum checksum = StoredChecksum(database, from - 1);
  return VisitFrames(database, from, to, [&](FrameNumber, std::string& bytes) {
    return FrameFollows(bytes, std::exchange(checksum, LoadWalChecksum(&bytes[kFrameChecksumOffset])),
                        header);
  });
}

// A frame without a checksum cannot be checked. Nor can the next, which may continue any checksum.
void CheckNotDamaged(DatabaseFile& database, const WalIndexHeader& header, FrameNumber misfit) {
  bool any_checksum = database.index().IsMending(header.salts);
  WalChecksum checksum = StoredChecksum(database, misfit - 1);
  VisitFrames(database, misfit, header.last_frame, [&](FrameNumber frame, std::string& bytes) {
    const bool unsummed =
        AllZeros(std::string_view(bytes).substr(kFrameSaltsOffset, kFrameHeaderBytes - kFrameSaltsOffset));
    const bool excused = any_checksum && Load<std::uint64_t>(&bytes[kFrameSaltsOffset]) == header.salts;
    if (!unsummed && !excused && !FrameFollows(bytes, checksum, header)) throw DamagedFrame(database, frame);
    checksum = LoadWalChecksum(&bytes[kFrameChecksumOffset]);
    any_checksum = unsummed;
    return true;
  });
}

}  // namespace

void MendFrames(DatabaseFile& database, const WalIndexHeader& header, FrameNumber from, FrameNumber to) {
  const FrameNumber misfit = FirstMisfit(database, header, from, to);
  if (misfit == 0) return;
  CheckNotDamaged(database, header, misfit);
  if (!database.index().IsMending(header.salts)) {
    Say(Level::kInfo, database.path().stem().native(),
        "writing checksums that the application's SQLite left out of the -wal; 3.50.2 and later leave none "
        "out");
    database.index().SetMending(header.salts);
  }
  WalChecksum checksum = StoredChecksum(database, misfit - 1);
  VisitFrames(database, misfit, header.last_frame, [&](FrameNumber frame, std::string& bytes) {
    checksum = FrameChecksum(checksum, bytes, header.big_endian_checksums != 0);
    StoreAt(&bytes[kFrameSaltsOffset], header.salts);
    StoreWalChecksum(&bytes[kFrameChecksumOffset], checksum);
    database.wal().WriteAt(FrameOffset(frame, database.page_size()),
                           std::string_view(bytes).substr(0, kFrameHeaderBytes));
    CrashPoint("frame-mended");
    return true;
  });
}

void MendIndex(DatabaseFile& database, WalIndexHeader header) {
  if (!database.index().IsMending(header.salts)) return;
  header.frame_checksum = StoredChecksum(database, header.last_frame);
  database.index().WriteHeader(header);
  database.index().SetMending(0);
}

WalChecksum StoredChecksum(DatabaseFile& database, FrameNumber frame) {
  char stored[sizeof(WalChecksum)] = {};
  database.wal().ReadAt(
      frame == 0 ? kWalHeaderChecksumOffset : FrameOffset(frame, database.page_size()) + kFrameChecksumOffset,
      stored);
  return LoadWalChecksum(stored);
}

bool FrameFollows(std::string_view frame, WalChecksum checksum, const WalIndexHeader& header) {
  return Load<std::uint64_t>(&frame[kFrameSaltsOffset]) == header.salts &&
         LoadWalChecksum(&frame[kFrameChecksumOffset]) ==
             FrameChecksum(checksum, frame, header.big_endian_checksums != 0);
}

Error DamagedFrame(DatabaseFile& database, FrameNumber frame) {
  return {Fault::kFailed,
          fmt::format("frame {} of {} is not what SQLite committed", frame, database.wal().path().native()),
          "stop the application and check the disk, then promote a standby or run `redoubt restore`"};
}

}  // namespace redoubt
