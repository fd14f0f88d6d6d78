#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "applier/history/commit_decoder.h"
#include "shared/store/store.h"

namespace redoubt {

// One decoder at the end of a node's log, and the rows that it has lately derived, for all readers to share.
// It starts when a reader that has caught up hands over its own decoder, and ends some time after the last
// has gone. Whatever goes wrong here only leaves readers to decode for themselves. Thread-safe.
//
// The rows lie in a few scratch files. They belong to one Log object, whose flushed part never changes, so a
// rewind or a reseed voids them.
//
//   entry := lsa:u64 bytes:u64 omits_values:u8 (size:u32 payload)*
class RowCache {
 public:
  RowCache(Store& store, std::uint64_t bytes_max);
  // For a log that no daemon has open. It keeps nothing, and its readers decode for themselves.
  RowCache(DataFolder folder, Scratch scratch);
  ~RowCache() { stopping_ = true; }

  // The store's, for as long as `log` is its log.
  History HistoryOf(const std::shared_ptr<Log>& log, Progress progress) const;

  // Of all that decoders have done, readers' own too.
  Duration decode_time() const { return decode_time_; }
  void AddDecodeTime(Duration time);

  class Reader;

 private:
  // The entries of the commits that follow `after`, up to `last`.
  struct Chunk {
    std::shared_ptr<File> file;
    Lsa after, last;
    std::uint64_t size = 0;
  };
  struct Head {
    std::shared_ptr<Log> log;
    History history;
    TransactionReader reader;
    CommitDecoder decoder;
  };

  void Step();
  void DecodeForAMoment();
  void Decode(const Commit& commit);
  void WriteOut();
  void Publish();
  void StartChunk();
  void StopHead(Duration rest);
  // False if nothing is left to tend.
  bool Expire();

  Store* const store_ = nullptr;
  const DataFolder folder_;
  const Scratch scratch_;
  const std::uint64_t bytes_max_ = 0;
  std::atomic<Duration> decode_time_{};
  std::atomic<int> whole_readers_ = 0;
  std::atomic<bool> stopping_ = false;
  Broadcast progress_;

  std::mutex mutex_;
  std::shared_ptr<Log> log_;
  std::deque<Chunk> chunks_;
  bool running_ = false;
  Lsa decoded_to_;
  std::unique_ptr<Head> offered_;
  Instant rest_until_, wanted_until_;
  int readers_ = 0;
  std::uint64_t unread_bytes_ = 0;  // Since there was a reader.

  // The task's own.
  std::unique_ptr<Head> head_;
  Subscription flushes_;
  Chunk active_;
  std::string unwritten_;
  Instant next_expiry_;

  Task task_;
};

// One reader's place in the cache. For one thread at a time.
class RowCache::Reader {
 public:
  struct Options {
    Detail detail = Detail::kWhole;
    bool stays = false;    // It goes on at the end of the log.
    bool returns = false;  // It is expected back after it has gone.
    Waker wake;            // Runs when more has been decoded.
  };
  enum class Found { kHere, kComing, kAbridged, kMissing };

  Reader(RowCache& cache, std::shared_ptr<Log> log, Options options);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader();

  // Commits are asked for in order. `previous` is the LSA of the one before.
  Found Find(Lsa previous, Lsa commit);
  // The payloads of the commit that was found here.
  void Emit(const EmitPayload& emit);

  // For a reader at `last`, the end of the log. It takes or closes `decoder`, unless that is still needed.
  void CaughtUp(const Commit& last, CommitDecoder& decoder);

 private:
  std::string_view Bytes(std::uint64_t offset, std::size_t count);

  RowCache& cache_;
  const std::shared_ptr<Log> log_;
  const Options options_;
  Subscription progress_;
  Chunk chunk_;
  std::uint64_t offset_ = 0, buffer_offset_ = 0;
  std::string buffer_;
};

}  // namespace redoubt
