#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "shared/base/broadcast.h"
#include "shared/log/log_reader.h"

namespace redoubt {

// The writing end of a node's log. Thread-safe. After any failure it is closed for good, since the disk's
// state is then unknown; opening it again recovers it.
//
// A record is first *offered*: a killed daemon keeps it, and it may be shipped and applied. Then it is
// *flushed* on this node. It is *settled* once the primary has flushed it too, and only then gives rows.
class Log {
 public:
  // Starts a log in an empty folder. `first.end` is the start of its first segment.
  Log(LogFolder folder, LogState first, std::uint64_t segment_bytes);
  // Recovers a log, cutting off a torn tail. Throws Fault::kDamaged if it ends before `known_flushed`.
  // With `known_settled`, what lies beyond that waits for SettleUpTo.
  Log(LogFolder folder, Lsa known_flushed, std::uint64_t segment_bytes, Lsa known_settled = {});

  // For readers of a log that ends in this state. Nothing may be appended.
  Log(LogFolder folder, const LogState& end);

  // A primary's way to write. Returns where the record ends.
  Lsa Append(RecordType type, std::string_view payload);
  // Ends the active segment before it is full. For a primary.
  void Seal();
  // A standby's way: whole records from another node's log, which continue this one at `from`. If any is
  // invalid it throws Fault::kDamaged and appends nothing.
  void AppendCopied(Lsa from, std::string_view bytes);
  // What that would lead to.
  LogState StateAfter(Lsa from, std::string_view bytes, std::vector<std::size_t>* seals = nullptr) const;
  // Offers all that was appended, unless it changes the members or the epoch: that must be flushed first.
  void Offer();
  // Makes all that was appended durable, together with `companion`, and only then tells the subscribers.
  void Flush(File* companion = nullptr);
  // On a standby, before it appends log that the primary may not have flushed, and when it hears of more.
  void SettleUpTo(Lsa lsa);
  // If the active segment's file has been deleted, writes it again and throws.
  void CheckActiveSegment();
  // Makes every later call throw Fault::kUnreachable, and tells the subscribers.
  void Close();

  LogState appended() const;
  LogState offered() const;
  LogState flushed() const;
  LogState settled() const;
  // Whether it closed for that. The system may then forget what was not flushed.
  bool flush_failed() const { return flush_failed_; }
  const LogFolder& folder() const { return folder_; }
  // `listener` runs on the thread that made the change, and when the log is closed. The first also runs after
  // each flush.
  [[nodiscard]] Subscription OnOffer(Callback listener) { return offers_.Subscribe(std::move(listener)); }
  [[nodiscard]] Subscription OnSettle(Callback listener) { return settlings_.Subscribe(std::move(listener)); }
  [[nodiscard]] Subscription OnFlush(Callback listener) { return flushes_.Subscribe(std::move(listener)); }

 private:
  void ThrowIfClosed() const;
  void Locked(const Callback& change);
  void Add(PackedRecord record);
  void AddSegmentStart();
  void AddSeal();
  void StartSegment(Lsa start);
  void FinishSegment();
  void RescueDeletedSegment();
  void WriteBuffer();
  void SyncBeside(File& file, File& companion);
  // Needs `flushed_mutex_` held. True if more is settled.
  bool Settle();
  void MarkFlushed(LogPoint flushed);

  const LogFolder folder_;
  const std::uint64_t segment_bytes_;
  Broadcast offers_, flushes_, settlings_;
  std::atomic<bool> flush_failed_ = false;
  std::mutex flush_mutex_;  // One flush at a time; taken before `mutex_`.
  std::unique_ptr<File> flush_mark_;
  Lsa marked_;
  Instant marked_at_;
  Duration last_sync_{};

  mutable std::mutex mutex_;
  LogState appended_;
  std::shared_ptr<File> active_;
  // The same file. Sealing may overlap a flush, and the kernel reports a failed write once to each
  // descriptor.
  std::unique_ptr<File> sealer_;

  Lsa segment_;
  std::string buffer_;
  std::uint64_t written_ = 0, allocated_ = 0;  // Bytes of the active segment.

  mutable std::mutex flushed_mutex_;  // Never held across I/O.
  LogState offered_, flushed_, settled_;
  std::deque<LogState> unsettled_;
  std::optional<Lsa>
      settling_limit_;  // None unless this log is a copy of another that is ahead of its flush.
  std::optional<Error> closed_;
};

// Cuts a log that is not open back to `end`, a record boundary.
void CutLog(const LogFolder& folder, Lsa end);

}  // namespace redoubt
