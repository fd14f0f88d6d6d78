#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "shared/base/task.h"
#include "shared/log/lsa.h"
#include "shared/log/page_change.h"
#include "shared/sqlite/page_target.h"

namespace redoubt {

struct RedoWorkerStatistics {
  std::uint64_t queued = 0, applied = 0, pages_read = 0;
  Duration busy{};
};

// Folds page changes into page images on several workers. A page always goes to the same worker, so its
// changes stay in order. Pages past the database's end count as zeros, and the log takes pages to and from
// zeros as the database shrinks and grows, so a change of size needs no barrier.
//
// One thread, the dispatcher, calls Add and Publish; the rest is thread-safe. After a throw it is spent.
class RedoPool {
 public:
  RedoPool(PageTarget& target, unsigned workers, Direction direction);
  ~RedoPool();

  // `lsa` is that of the change's record. May stage part of the batch, to bound memory.
  void Add(const PageChange& change, Lsa lsa);
  // Whether the batch should end at the next commit, rather than be staged.
  bool Full() const;
  // Waits for the workers, and publishes the batch. Throws Fault::kDamaged if a page did not come out with
  // its logged checksum.
  void Publish(PageNumber page_count);

  // The oldest change that some worker has yet to fold, or Lsa::Max().
  Lsa OldestJob() const;
  std::vector<RedoWorkerStatistics> Statistics() const;

 private:
  struct Job;
  struct Worker;

  Job* TakeFreeJob();
  void Submit(Worker& worker);
  void Work(Worker& worker);
  void Fold(Worker& worker, const Job& job);
  std::vector<PageWrite> Drain();
  void ClearImages();
  void ThrowIfFailed() const;

  PageTarget& target_;
  const Direction direction_;
  const std::size_t changes_per_job_;
  std::atomic<std::size_t> image_bytes_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable job_done_;
  std::vector<std::unique_ptr<Job>> jobs_;
  std::vector<Job*> free_jobs_;
  std::optional<Error> error_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace redoubt
