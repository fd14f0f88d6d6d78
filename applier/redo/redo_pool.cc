#include "applier/redo/redo_pool.h"

#include <algorithm>
#include <utility>

#include "shared/base/units.h"

namespace redoubt {
namespace {

constexpr std::size_t kJobsPerWorker = 3;
constexpr std::size_t kJobBytesMax = 128 * kKiB;
constexpr std::size_t kImageBytesInFlight = 12 * kMiB;  // If every queued change is to another page.
constexpr std::size_t kBatchImageBytes = 16 * kMiB, kStageImageBytes = 24 * kMiB;

}  // namespace

// A run of changes for one worker, since handing over each alone would cost more than applying it.
struct RedoPool::Job {
  Lsa first;
  std::size_t count = 0;
  std::string changes;
};

struct RedoPool::Worker {
  struct Folded {
    std::string image;
    std::uint64_t checksum = 0;  // What the image must have.
  };

  Worker(RedoPool& pool, ErrorHandler on_error)
      : task(Lane::kDisk, [this, &pool] { pool.Work(*this); }, std::move(on_error)) {}

  Job* filling = nullptr;  // The dispatcher's.
  std::atomic<Lsa> filling_from = Lsa::Max();
  std::deque<Job*> queue;                        // Under the pool's mutex. The first is being worked on.
  RedoWorkerStatistics statistics;               // Likewise.
  std::unordered_map<PageNumber, Folded> pages;  // The worker's, until it is drained.
  Task task;
};

RedoPool::RedoPool(PageTarget& target, unsigned workers, Direction direction)
    : target_(target),
      direction_(direction),
      changes_per_job_(
          std::max<std::size_t>(1, kImageBytesInFlight / (workers * kJobsPerWorker * target.page_size()))) {
  for (unsigned count = 0; count < workers; ++count) {
    workers_.push_back(std::make_unique<Worker>(*this, [this](const Error& error) {
      const std::lock_guard lock(mutex_);
      if (!error_) error_ = error;
      job_done_.notify_all();
    }));
  }
  for (std::size_t count = 0; count < workers * kJobsPerWorker; ++count) {
    free_jobs_.push_back(jobs_.emplace_back(std::make_unique<Job>()).get());
  }
}

RedoPool::~RedoPool() = default;

void RedoPool::ThrowIfFailed() const {
  if (error_) throw Error(*error_);
}

RedoPool::Job* RedoPool::TakeFreeJob() {
  std::unique_lock lock(mutex_);
  job_done_.wait(lock, [&] { return error_ || !free_jobs_.empty(); });
  ThrowIfFailed();
  Job* const job = free_jobs_.back();
  free_jobs_.pop_back();
  job->count = 0;
  job->changes.clear();
  return job;
}

void RedoPool::Add(const PageChange& change, Lsa lsa) {
  if (image_bytes_.load(std::memory_order_relaxed) >= kStageImageBytes) {
    target_.Stage(Drain());
    ClearImages();
  }
  // Neighbouring pages stay together, which keeps each worker's reads sequential.
  constexpr PageNumber kNeighbours = 8;
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  Worker& worker = *workers_[(change.page / kNeighbours * kGoldenRatio >> 32) % workers_.size()];
  if (worker.filling == nullptr) {
    worker.filling = TakeFreeJob();
    worker.filling_from = worker.filling->first = lsa;
  }
  Job& job = *worker.filling;
  PutVarint(job.changes, change.page);
  PutFixed(job.changes, change.checksum_delta);
  PutCounted(job.changes, change.ranges);
  if (++job.count >= changes_per_job_ || job.changes.size() >= kJobBytesMax) {
    Submit(worker);
    worker.task.Wake();
  }
}

void RedoPool::Submit(Worker& worker) {
  const std::lock_guard lock(mutex_);
  worker.statistics.queued += worker.filling->count;
  worker.queue.push_back(std::exchange(worker.filling, nullptr));
  worker.filling_from = Lsa::Max();
}

void RedoPool::Work(Worker& worker) {
  std::unique_lock lock(mutex_);
  while (!worker.queue.empty()) {
    Job* const job = worker.queue.front();
    lock.unlock();
    const Instant started = Now();
    const std::size_t pages_before = worker.pages.size();
    Fold(worker, *job);
    const std::size_t pages_read = worker.pages.size() - pages_before;
    image_bytes_ += pages_read * target_.page_size();
    lock.lock();
    worker.statistics.queued -= job->count;
    worker.statistics.applied += job->count;
    worker.statistics.pages_read += pages_read;
    worker.statistics.busy += Now() - started;
    worker.queue.pop_front();
    free_jobs_.push_back(job);
    job_done_.notify_all();
  }
}

void RedoPool::Fold(Worker& worker, const Job& job) {
  for (ByteReader reader(job.changes); !reader.empty();) {
    const PageChange change = TakePageChange(reader);
    auto& [image, checksum] = worker.pages[change.page];
    if (image.empty()) {
      image.resize(target_.page_size());
      target_.Read(change.page, image);
      checksum = PageChecksum(change.page, image);
    }
    ApplyPageChange(change.ranges, direction_, image);
    checksum ^= change.checksum_delta;
  }
}

std::vector<PageWrite> RedoPool::Drain() {
  // Waking another thread takes longer than folding a commit or two.
  constexpr std::size_t kChangesWorthAThread = 32;
  for (const auto& worker : workers_) {
    if (worker->filling == nullptr) continue;
    const bool small = worker->filling->count < kChangesWorthAThread;
    Submit(*worker);
    small || worker == workers_.back() ? worker->task.RunHere() : worker->task.Wake();
  }
  std::unique_lock lock(mutex_);
  job_done_.wait(lock, [&] { return error_ || free_jobs_.size() == jobs_.size(); });
  ThrowIfFailed();
  lock.unlock();

  std::vector<PageWrite> writes;
  for (const auto& worker : workers_) {
    for (const auto& [page, folded] : worker->pages) {
      if (PageChecksum(page, folded.image) != folded.checksum) {
        throw Error(Fault::kDamaged, fmt::format("page {} of the database is not what the log says", page));
      }
      writes.push_back({page, folded.image});
    }
  }
  std::ranges::sort(writes, {}, &PageWrite::page);
  return writes;
}

void RedoPool::ClearImages() {
  for (const auto& worker : workers_) decltype(worker->pages)().swap(worker->pages);
  image_bytes_ = 0;
}

bool RedoPool::Full() const { return image_bytes_.load(std::memory_order_relaxed) >= kBatchImageBytes; }

void RedoPool::Publish(PageNumber page_count) {
  target_.Publish(Drain(), page_count);
  ClearImages();
}

Lsa RedoPool::OldestJob() const {
  const std::lock_guard lock(mutex_);
  Lsa oldest = Lsa::Max();
  for (const auto& worker : workers_) {
    oldest =
        std::min(oldest, worker->queue.empty() ? worker->filling_from.load() : worker->queue.front()->first);
  }
  return oldest;
}

std::vector<RedoWorkerStatistics> RedoPool::Statistics() const {
  const std::lock_guard lock(mutex_);
  std::vector<RedoWorkerStatistics> all;
  all.reserve(workers_.size());
  for (const auto& worker : workers_) all.push_back(worker->statistics);
  return all;
}

}  // namespace redoubt
