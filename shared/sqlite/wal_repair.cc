#include "shared/sqlite/wal_repair.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>

#include <functional>
#include <utility>

#include "shared/base/bytes.h"
#include "shared/base/crash_point.h"
#include "shared/base/logging.h"
#include "shared/base/poll.h"
#include "shared/sqlite/read_slots.h"

namespace redoubt {
namespace {

// Returns the frame for which `visit` returned false, or 0.
FrameNumber VisitFrames(PosixFile& wal, const WalIndexHeader& header, FrameNumber from, FrameNumber to,
                        const std::function<bool(FrameNumber, std::string& bytes)>& visit) {
  std::string bytes(kFrameHeaderBytes + header.page_size(), '\0');
  for (FrameNumber frame = from; frame <= to; ++frame) {
    if (wal.ReadAt(FrameOffset(frame, header.page_size()), bytes) != bytes.size())
      throw DamagedFrame(wal, frame);
    if (!visit(frame, bytes)) return frame;
  }
  return 0;
}

bool HasSalts(std::string_view frame, const WalIndexHeader& header) {
  return Load<std::uint64_t>(&frame[kFrameSaltsOffset]) == header.salts;
}

FrameNumber FirstMisfit(PosixFile& wal, const WalIndexHeader& header, FrameNumber from, FrameNumber to) {
  WalChecksum checksum = StoredChecksum(wal, header, from - 1);
  return VisitFrames(wal, header, from, to, [&](FrameNumber, std::string& bytes) {
    return FrameFollows(bytes, std::exchange(checksum, LoadWalChecksum(&bytes[kFrameChecksumOffset])),
                        header);
  });
}

// After a power cut any part of the index or the frames may be old, and only SQLite's recovery is safe.
bool IsFromThisBoot(const FileStamp& stamp) {
  timespec up{};
  ::clock_gettime(CLOCK_BOOTTIME, &up);
  return stamp.modified() > WallNow() - std::chrono::seconds(up.tv_sec + 1);
}

}  // namespace

bool WalRepair::FollowsSplice(FrameNumber frame, std::string_view bytes, const WalIndexHeader& header) const {
  if (!index_->IsMending(header.salts)) return false;
  // What an earlier daemon overwrote is not known.
  if (!splice_ || splice_->salts != header.salts) return HasSalts(bytes, header);
  return frame == splice_->frame + 1 &&
         (FrameFollows(bytes, splice_->in_index, header) || FrameFollows(bytes, splice_->in_file, header));
}

// A frame without a checksum cannot be checked. Nor can the next, which may continue any checksum.
FrameNumber WalRepair::FirstDamaged(const WalIndexHeader& header, FrameNumber misfit) const {
  WalChecksum checksum = StoredChecksum(*wal_, header, misfit - 1);
  bool unsummed = false;
  return VisitFrames(
      *wal_, header, misfit, header.last_frame, [&](FrameNumber frame, std::string_view bytes) {
        const bool after_unsummed = std::exchange(
            unsummed, AllZeros(bytes.substr(kFrameSaltsOffset, kFrameHeaderBytes - kFrameSaltsOffset)));
        const WalChecksum before = std::exchange(checksum, LoadWalChecksum(&bytes[kFrameChecksumOffset]));
        return LoadBig32(bytes.data()) != 0 && (unsummed || (after_unsummed && HasSalts(bytes, header)) ||
                                                FrameFollows(bytes, before, header) ||
                                                (frame == misfit && FollowsSplice(frame, bytes, header)));
      });
}

void WalRepair::MendFrames(const WalIndexHeader& header, FrameNumber from, FrameNumber to) {
  PosixFile& wal = *wal_;
  const FrameNumber misfit = FirstMisfit(wal, header, from, to);
  if (misfit == 0) return;
  if (const FrameNumber damaged = FirstDamaged(header, misfit); damaged != 0) {
    index_->SetMending(0);  // Or the next daemon would take it for a splice.
    throw DamagedFrame(wal, damaged);
  }
  const Splice splice{header.salts, header.last_frame, header.frame_checksum,
                      StoredChecksum(wal, header, header.last_frame)};
  splice_.reset();  // A failed write leaves it elsewhere.
  if (!index_->IsMending(header.salts)) {
    Say(Level::kInfo, wal.path().stem().native(),
        "writing checksums that the application's SQLite left out of the -wal; 3.50.2 and later leave none "
        "out");
    index_->SetMending(header.salts);
  }
  WalChecksum checksum = StoredChecksum(wal, header, misfit - 1);
  VisitFrames(wal, header, misfit, header.last_frame, [&](FrameNumber frame, std::string& bytes) {
    checksum = FrameChecksum(checksum, bytes, header.big_endian_checksums != 0);
    StoreAt(&bytes[kFrameSaltsOffset], header.salts);
    StoreWalChecksum(&bytes[kFrameChecksumOffset], checksum);
    wal.WriteAt(FrameOffset(frame, header.page_size()), std::string_view(bytes).substr(0, kFrameHeaderBytes));
    CrashPoint("frame-mended");
    return true;
  });
  splice_ = splice;
}

void MendIndex(DatabaseFile& database, WalIndexHeader header) {
  if (!database.index().IsMending(header.salts)) return;
  header.frame_checksum = StoredChecksum(database.wal(), header, header.last_frame);
  database.index().WriteHeader(header);
  database.index().SetMending(0);
}

void MendWholeWal(DatabaseFile& database, Duration patience) {
  ReadSlots slots(database.index());
  WalRepair repair(database);
  PollUntil(patience, [&] {
    slots.TakeMark(0);  // Keeps the WAL from restarting.
    if (!slots.has_mark()) return false;
    const WalIndexHeader header = database.ReadHeader();
    repair.MendFrames(header, 1, header.last_frame);
    slots.DropMark();
    WalIndex& index = database.index();
    if (!index.IsMending(header.salts)) return true;
    const absl::Cleanup reopen = [&] {
      index.Unlock(WalLock::kSlot0);
      slots.OpenGate();
    };
    const bool alone = slots.CloseGate(Now() + ReadSlots::kGateClosingMax, [] {}) && slots.TakeSlot0Alone() &&
                       index.ReadHeader() == header;
    if (alone) MendIndex(database, header);
    return alone;
  });
}

void MendAbandonedWal(const Path& database) {
  const std::optional<FileStamp> stamp = StampFile(ShmPath(database));
  if (!stamp || !IsFromThisBoot(*stamp) || StampFile(WalPath(database)).value_or(FileStamp()).size == 0)
    return;
  std::optional<WalIndex> index;
  try {
    index.emplace(ShmPath(database), LockMode::kExclusive);
  } catch (const Error&) {
    return;  // It is in use, and so is not reset; or there is nothing in it.
  }
  PosixFile wal(WalPath(database), O_RDWR | O_NOFOLLOW);
  const auto header = index->ReadHeader();
  if (!header || !HasWalHeaderOf(wal, *header)) return;
  try {
    WalRepair(wal, *index).MendFrames(*header, 1, header->last_frame);
  } catch (const DamagedFile&) {
    // Recovery stops there, as it would for the application, and the log shows whether commits are missing.
  }
}

bool RecoveryKeepsAllFrames(PosixFile& wal, const WalIndex& index) {
  const auto header = index.ReadHeader();
  try {
    return !header ||
           (!index.IsMending(header->salts) && FirstMisfit(wal, *header, 1, header->last_frame) == 0);
  } catch (const DamagedFile&) {
    return false;
  }
}

bool RecoveryKeepsAllFrames(const Path& database) {
  PosixFile wal(WalPath(database), O_RDONLY | O_NOFOLLOW);
  const WalIndex index(ShmPath(database));
  const auto header = index.ReadHeader();
  return !header || !HasWalHeaderOf(wal, *header) || RecoveryKeepsAllFrames(wal, index);
}

bool HasWalHeaderOf(PosixFile& wal, const WalIndexHeader& header) {
  const std::string salts = ReadBytes(wal, kWalHeaderSaltsOffset, sizeof header.salts);
  return salts.size() == sizeof header.salts && Load<std::uint64_t>(salts.data()) == header.salts;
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

WalChecksum StoredChecksum(PosixFile& wal, const WalIndexHeader& header, FrameNumber frame) {
  char stored[sizeof(WalChecksum)] = {};
  wal.ReadAt(
      frame == 0 ? kWalHeaderChecksumOffset : FrameOffset(frame, header.page_size()) + kFrameChecksumOffset,
      stored);
  return LoadWalChecksum(stored);
}

bool FrameFollows(std::string_view frame, WalChecksum checksum, const WalIndexHeader& header) {
  return HasSalts(frame, header) && LoadWalChecksum(&frame[kFrameChecksumOffset]) ==
                                        FrameChecksum(checksum, frame, header.big_endian_checksums != 0);
}

DamagedFile DamagedFrame(const PosixFile& wal, FrameNumber frame) {
  return {Fault::kFailed,
          fmt::format("frame {} of {} is not what SQLite committed", frame, wal.path().native()),
          "stop the application and check the disk, then promote a standby or restore the database in place"};
}

}  // namespace redoubt
