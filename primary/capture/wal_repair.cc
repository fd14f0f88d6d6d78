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

bool HasSalts(std::string_view frame, const WalIndexHeader& header) {
  return Load<std::uint64_t>(&frame[kFrameSaltsOffset]) == header.salts;
}

FrameNumber FirstMisfit(DatabaseFile& database, const WalIndexHeader& header, FrameNumber from,
                        FrameNumber to) {
  WalChecksum checksum = StoredChecksum(database, from - 1);
  return VisitFrames(database, from, to, [&](FrameNumber, std::string& bytes) {
    return FrameFollows(bytes, std::exchange(checksum, LoadWalChecksum(&bytes[kFrameChecksumOffset])),
                        header);
  });
}

}  // namespace

bool WalRepair::FollowsSplice(FrameNumber frame, std::string_view bytes, const WalIndexHeader& header) const {
  if (!database_->index().IsMending(header.salts)) return false;
  // What an earlier daemon overwrote is not known.
  if (!splice_ || splice_->salts != header.salts) return HasSalts(bytes, header);
  return frame == splice_->frame + 1 &&
         (FrameFollows(bytes, splice_->in_index, header) || FrameFollows(bytes, splice_->in_file, header));
}

// A frame without a checksum cannot be checked. Nor can the next, which may continue any checksum.
FrameNumber WalRepair::FirstDamaged(const WalIndexHeader& header, FrameNumber misfit) const {
  WalChecksum checksum = StoredChecksum(*database_, misfit - 1);
  bool unsummed = false;
  return VisitFrames(*database_, misfit, header.last_frame, [&](FrameNumber frame, std::string_view bytes) {
    const bool after_unsummed = std::exchange(
        unsummed, AllZeros(bytes.substr(kFrameSaltsOffset, kFrameHeaderBytes - kFrameSaltsOffset)));
    const WalChecksum before = std::exchange(checksum, LoadWalChecksum(&bytes[kFrameChecksumOffset]));
    return LoadBig32(bytes.data()) != 0 &&
           (unsummed || (after_unsummed && HasSalts(bytes, header)) || FrameFollows(bytes, before, header) ||
            (frame == misfit && FollowsSplice(frame, bytes, header)));
  });
}

void WalRepair::MendFrames(const WalIndexHeader& header, FrameNumber from, FrameNumber to) {
  DatabaseFile& database = *database_;
  const FrameNumber misfit = FirstMisfit(database, header, from, to);
  if (misfit == 0) return;
  if (const FrameNumber damaged = FirstDamaged(header, misfit); damaged != 0) {
    database.index().SetMending(0);  // Or the next daemon would take it for a splice.
    throw DamagedFrame(database, damaged);
  }
  const Splice splice{header.salts, header.last_frame, header.frame_checksum,
                      StoredChecksum(database, header.last_frame)};
  splice_.reset();  // A failed write leaves it elsewhere.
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
  splice_ = splice;
}

void MendIndex(DatabaseFile& database, WalIndexHeader header) {
  if (!database.index().IsMending(header.salts)) return;
  header.frame_checksum = StoredChecksum(database, header.last_frame);
  database.index().WriteHeader(header);
  database.index().SetMending(0);
}

void MendAndFence(DatabaseFile& database, WalPublisher& publisher) {
  if (publisher.fenced()) return publisher.Sync();
  try {
    const WalIndexHeader header = database.ReadHeader();
    WalRepair(database).MendFrames(header, 1, header.last_frame);
    MendIndex(database, header);
  } catch (const Error& error) {  // The fence still holds for as long as the index lasts.
    Say(Level::kError, database.path().stem().native(), error.what());
  }
  publisher.RereadHeader();
  publisher.SetFence(true);
}

WalChecksum StoredChecksum(DatabaseFile& database, FrameNumber frame) {
  char stored[sizeof(WalChecksum)] = {};
  database.wal().ReadAt(
      frame == 0 ? kWalHeaderChecksumOffset : FrameOffset(frame, database.page_size()) + kFrameChecksumOffset,
      stored);
  return LoadWalChecksum(stored);
}

bool FrameFollows(std::string_view frame, WalChecksum checksum, const WalIndexHeader& header) {
  return HasSalts(frame, header) && LoadWalChecksum(&frame[kFrameChecksumOffset]) ==
                                        FrameChecksum(checksum, frame, header.big_endian_checksums != 0);
}

Error DamagedFrame(DatabaseFile& database, FrameNumber frame) {
  return {Fault::kFailed,
          fmt::format("frame {} of {} is not what SQLite committed", frame, database.wal().path().native()),
          "stop the application and check the disk, then promote a standby or run `redoubt restore`"};
}

}  // namespace redoubt
