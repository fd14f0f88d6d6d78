#pragma once

#include "shared/base/clock.h"
#include "shared/sqlite/database_file.h"
#include "shared/sqlite/page_target.h"

namespace redoubt {

// Commits pages to a live database just as an SQLite writer would, so its readers need no cooperation.
// It holds the write lock for as long as it lives.
class WalPublisher : public PageTarget {
 public:
  // Throws if a writer keeps the lock for longer than `patience`.
  WalPublisher(DatabaseFile& database, Duration patience);
  // Null if a write transaction outlasts the patience.
  static std::unique_ptr<WalPublisher> Try(DatabaseFile& database, Duration patience);
  ~WalPublisher() override;

  std::uint32_t page_size() const override { return database_.page_size(); }
  PageNumber page_count() const { return page_count_; }
  bool fenced() const { return fenced_; }

  void Read(PageNumber page, std::span<char> out) override;
  void Stage(std::span<const PageWrite> pages) override;
  void Publish(std::span<const PageWrite> pages, PageNumber page_count) override;
  // Only between batches.
  void ReadPages(PageNumber first, std::size_t bytes, std::string& out);

  // Only between batches, after the checksums of the frames were mended.
  void RereadHeader() { header_ = staged_ = index_.ReadHeader().value_or(header_); }

  // Durably makes every connection's writes fail, or lets new connections write again. The schema cookie
  // then stays as readers saw it, so lifting the fence from a cookie that leads is a change for the log.
  void SetFence(bool fenced);
  // Makes readers of a fenced database read the schema again after this batch, even if its cookie is the
  // same.
  void OutdateSchema() { schema_outdated_ = true; }
  // Makes all that was published survive a power cut.
  void Sync() { database_.wal().Sync(); }

  std::uint64_t wal_bytes() const { return std::uint64_t{header_.last_frame} * page_size(); }

  bool has_wal_file() const { return database_.wal().Size() != 0; }
  FrameNumber backfilled() const { return index_.backfilled(); }
  FrameNumber frames_to_backfill() const { return header_.last_frame - index_.backfilled(); }

  // The rest are not for a primary, whose read slots belong to its capture.
  // Sets a mark at the last commit, for readers that may not write the -shm themselves.
  void OfferReadMark();
  // Durably copies into the database file what no reader is in the way of. Thread-safe.
  void Backfill();
  // Backfills and restarts the WAL, waiting that long for readers; false if one was in the way.
  bool RestartWal(Duration patience = 20ms);
  // The same, and then empties the file, so that it cannot be laid over another database.
  bool EmptyWal();

 private:
  explicit WalPublisher(DatabaseFile& database) : database_(database), index_(database.index()) {}
  bool Lock(Duration patience);
  void BeginWal();
  void WriteFrames(std::span<const PageWrite> pages, PageNumber commit_page_count);
  void MarkFirstPage(std::span<char> page);
  bool TryRestart();

  DatabaseFile& database_;
  WalIndex& index_;
  DatabaseFile::WalClaim claim_{nullptr, nullptr};
  WalIndexHeader header_{};  // As readers see it.
  WalIndexHeader staged_{};  // With the frames of the batch so far.
  PageNumber page_count_ = 0;
  FrameMap frames_;
  bool locked_ = false;
  bool fenced_ = false, schema_outdated_ = false;
  std::uint32_t logged_cookie_ = 0, cookie_lead_ = 0;  // As last written. See fence.h.
};

}  // namespace redoubt
