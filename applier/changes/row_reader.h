#pragma once

#include "applier/changes/row_cache.h"

namespace redoubt {

// A node's commits in order, each with its rows: from the cache if they are there, else from a decoder of the
// reader's own. For one thread at a time; after a throw it is spent.
class RowReader {
 public:
  using Options = RowCache::Reader::Options;
  enum class Readiness {
    kReady,
    kLater,  // The shared decoder has yet to come this far, or the node has yet to take a snapshot.
    kNever,  // A rebase came before any snapshot that is kept.
  };

  RowReader(RowCache& cache, const std::shared_ptr<Log>& log, Options options, Progress progress);

  // `place` lies between transactions.
  void Seek(Lsa place);
  // The next commit, which stays in hand until it is taken. Null at the end of the log.
  const Commit* Peek();
  // These two are for the commit in hand.
  Readiness Prepare();
  void Take(const EmitPayload& emit);

  // No commit before this is left to take.
  Lsa position() const { return commit_ != nullptr ? position_ : reader_->position(); }
  // The log's checksum at the commit in hand, or where it has just sought.
  std::uint64_t chain() const { return reader_->chain(); }
  const Commit* in_hand() const { return commit_; }

  const History& history() const { return history_; }
  // Whether the state at `lsa` can be had.
  Readiness ReadinessAt(Lsa lsa) const;
  // Valid until the next call of any kind.
  PageView& DatabaseAt(const Commit& commit) { return decoder_.DatabaseAt(history_, commit); }

 private:
  RowCache& cache_;
  const History history_;
  const Detail detail_;
  RowCache::Reader cached_;
  CommitDecoder decoder_;
  std::optional<TransactionReader> reader_;
  LogState flushed_;
  const Commit* commit_ = nullptr;
  Lsa position_;
  bool from_cache_ = false;
  bool met_abridged_ = false;  // More may follow, and each would cost a new view.
};

}  // namespace redoubt
