#include "shared/sqlite/wal_emptying.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>

#include "shared/base/bytes.h"
#include "shared/base/crash_point.h"
#include "shared/base/random.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

constexpr std::uint64_t kEmptyingStepBytes = 32 * kMiB;

}  // namespace

Emptying EmptyWal(DatabaseFile& database, const WalIndexHeader& header, bool shares_slot_0) {
  WalIndex& index = database.index();
  PosixFile& wal = database.wal();
  const DatabaseFile::WalClaim claim = database.TryClaimWal();
  if (!claim) return Emptying::kBusy;
  database.file().Sync();  // The application's own checkpoint may not have.
  // Were the end cut off under a header that is still valid on disk, recovery would bring back old pages.
  const bool headless = AllZeros(ReadBytes(wal, 0, kWalHeaderBytes));
  if (headless && wal.Size() > kEmptyingStepBytes) PosixFile(wal.path(), O_RDONLY).Sync();

  std::vector<WalLock> held;
  const absl::Cleanup release = [&] {
    for (auto lock = held.rbegin(); lock != held.rend(); ++lock) {
      if (*lock == WalLock::kSlot0 && shares_slot_0) {
        index.TryLock(*lock, LockMode::kShared);
      } else {
        index.Unlock(*lock);
      }
    }
  };
  for (const WalLock lock :
       {ReadSlot(1), ReadSlot(2), ReadSlot(3), ReadSlot(4), WalLock::kCheckpoint, WalLock::kSlot0}) {
    if (!index.TryLock(lock, LockMode::kExclusive)) return Emptying::kBusy;
    held.push_back(lock);
  }
  // A writer that is restarting the WAL holds no read slot.
  if (index.Holder(WalLock::kWrite) || index.ReadHeader() != header || !database.HasItsOwnWal())
    return Emptying::kBusy;

  if (header.last_frame != 0 || header.page_count != 0) {
    WalIndexHeader empty = header;
    empty.last_frame = empty.page_count = 0;  // The file itself then gives the size, even if it is another.
    empty.salts = RandomId();
    index.ResetBackfill();
    index.WriteHeader(empty);
    CrashPoint("wal-index-emptied");
  }
  const std::uint64_t size = wal.Size();
  if (size <= kEmptyingStepBytes) {
    if (size != 0) wal.Truncate(0);
    return Emptying::kDone;
  }
  if (headless && AllZeros(ReadBytes(wal, 0, kWalHeaderBytes))) {
    wal.Truncate(size - kEmptyingStepBytes);
  } else {
    wal.WriteAt(0, std::string(kWalHeaderBytes, '\0'));
  }
  return Emptying::kMore;
}

bool EmptyWalWhole(DatabaseFile& database, WalIndexHeader header) {
  for (;;) {
    const Emptying outcome = EmptyWal(database, header, false);
    if (outcome != Emptying::kMore) return outcome == Emptying::kDone;
    header = database.ReadHeader();
    if (header.last_frame != 0) return false;
  }
}

}  // namespace redoubt
