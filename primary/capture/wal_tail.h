#pragma once

#include <functional>
#include <vector>

#include "shared/base/task.h"
#include "shared/sqlite/header.h"
#include "shared/sqlite/wal_repair.h"

namespace redoubt {

// Just after a commit in the -wal, or at its start.
struct WalPosition {
  std::uint64_t salts = 0;
  FrameNumber frame = 0;
  PageNumber page_count = 0;
  friend bool operator==(const WalPosition&, const WalPosition&) = default;
};

// One transaction, as the two states on either side of it.
struct Transition {
  PageView& before;
  PageView& after;
  std::vector<PageNumber> pages;  // Ascending; all that may differ.
  WalPosition end;
};

// Appends the pages that only one of the two states has. All of them are logged, even if they are zeros,
// since a standby's file may hold older bytes there.
void AddResizedPages(Transition& transition);

// Reads the application's commits out of the -wal, one by one. The state before each stays readable only
// because Backfill keeps all later frames out of the database file. For one thread at a time.
class WalTail {
 public:
  // At the end of the -wal.
  explicit WalTail(DatabaseFile& database);
  // At an earlier place, if the -wal still has it. Whether the database file has already been overwritten
  // past it, only a checksum can tell.
  static std::optional<WalTail> At(DatabaseFile& database, WalPosition position);

  const WalPosition& position() const { return position_; }

  // From now on, every page that it reads back is checked against these, which it keeps current. A page that
  // fails throws DamagedFile.
  void CheckAgainst(PageChecksums checksums) { checksums_ = std::move(checksums); }
  const PageChecksums& checksums() const { return checksums_.value(); }
  // Those of the database at this position, given those of its file alone. It reads only the other pages.
  PageChecksums ChecksumsOver(PageChecksums of_file);
  PageChecksums TakeChecksums() { return std::exchange(checksums_, std::nullopt).value_or(PageChecksums()); }
  // Reads and checks every page, after a write to the file. `pause` is called often, and may throw.
  void CheckAllPages(const Callback& pause);

  // Visits each commit up to the header's last, or until it has passed `enough_bytes`. Returns their number.
  // SQLite's recovery would keep every commit visited: see wal_repair.h.
  std::uint64_t Advance(const WalIndexHeader& header, const std::function<void(Transition&)>& visit,
                        std::uint64_t enough_bytes = UINT64_MAX);
  // Mends the frames that it has yet to visit. They are not backfilled, so the WAL cannot restart meanwhile.
  void MendAhead(const WalIndexHeader& header);
  // Mends those that it will never visit. The caller must keep the WAL from restarting.
  void MendBehind(const WalIndexHeader& header);

  // The database file now holds all up to here, so the -wal may be overwritten at any moment.
  void ForgetFrames();

  // The database at this position.
  void ReadPages(PageNumber first, std::size_t bytes, std::string& out);
  std::unique_ptr<PageView> Pages();
  HeaderCounters Counters() { return CountersIn(*Pages()->Read(1)); }
  bool IsFenced() { return database_->IsFenced(frames_); }

 private:
  class View;

  WalTail(DatabaseFile& database, WalPosition position)
      : database_(&database), repair_(database), position_(position) {}
  bool MapFrames();
  void FollowRestart(const WalIndexHeader& header);
  void Commit(FrameNumber frame, PageNumber page_count, const std::function<void(Transition&)>& visit);
  void AdvanceChecksums(const Transition& transition);
  void CheckRecentPages();
  void CheckImage(PageNumber page, FrameNumber frame, std::string_view image) const;
  DamagedFile Mismatch(const std::vector<PageNumber>& pages) const;
  PageImage Image(PageNumber page, FrameNumber frame);
  void Remember(PageNumber page, FrameNumber frame, PageImage image);

  DatabaseFile* database_;
  WalRepair repair_;
  WalPosition position_, before_restart_;
  std::optional<WalChecksum> checksum_;
  FrameMap frames_, pending_;
  std::vector<PageNumber> pending_pages_;
  std::unordered_map<std::uint64_t, PageImage> cache_;  // By page and frame.
  FrameNumber pass_start_ = 0;

  std::optional<PageChecksums> checksums_;
  std::vector<std::uint64_t> pending_checksums_;  // Of each frame past the position.
  // Some of the pages that changed since the file was last whole, and in the stretch before that.
  std::array<PageNumber, 16> recent_{}, earlier_{};
};

}  // namespace redoubt
