#include "applier/redo/rebuild.h"

#include <algorithm>

#include "applier/redo/redo_pool.h"
#include "shared/log/transaction_reader.h"

namespace redoubt {
namespace {

// A file that no one else reads yet.
class PlainFileTarget : public PageTarget {
 public:
  PlainFileTarget(File& file, std::uint32_t page_size) : file_(file), page_size_(page_size) {}

  std::uint32_t page_size() const override { return page_size_; }

  void Read(PageNumber page, std::span<char> out) override {
    std::fill(out.begin() + file_.ReadAt(Offset(page), out), out.end(), '\0');
  }

  void Stage(std::span<const PageWrite> pages) override {
    std::string run;
    for (std::size_t at = 0; at < pages.size(); ++at) {
      run += pages[at].image;
      if (at + 1 < pages.size() && pages[at + 1].page == pages[at].page + 1 && run.size() < kRunBytes)
        continue;
      file_.WriteAt(Offset(pages[at].page + 1) - run.size(), run);
      run.clear();
    }
  }

  void Publish(std::span<const PageWrite> pages, PageNumber page_count) override {
    Stage(pages);
    file_.Truncate(Offset(page_count + 1));
  }

 private:
  std::uint64_t Offset(PageNumber page) const { return (page - std::uint64_t{1}) * page_size_; }

  File& file_;
  std::uint32_t page_size_;
};

struct UnpackedPages {
  const Snapshot& snapshot;
  const ScanMap& map;
  std::uint64_t checksum = 0;
  PageChecksums* checksums = nullptr;  // If set, they are kept current.
};

bool IsWanted(const RebuildOptions& options, PageNumber page) {
  return !options.wanted || options.wanted(page);
}

// With `last_good` it checks each commit by itself, which is slow, and notes how far it came.
void Redo(const UnpackedPages& pages, const LogFolder& log, const Commit& target, File& output,
          const RebuildOptions& options, std::optional<Commit>* last_good) {
  const Snapshot& snapshot = pages.snapshot;
  PlainFileTarget file(output, snapshot.end.page_size);
  RedoPool pool(file, options.workers, Direction::kRedo);
  // The pool checks that each page moves by its logged delta, so this sum is the result's own checksum.
  std::uint64_t checksum = pages.checksum;
  const auto finish = [&](const Commit& commit) {
    pool.Publish(commit.page_count);
    if (checksum != commit.checksum || file.page_size() != commit.page_size) {
      throw Error(Fault::kDamaged, fmt::format("the snapshot {} and the log do not lead to the commit at {}",
                                               snapshot.path.native(), ToString(commit.position())));
    }
    if (last_good != nullptr) *last_good = commit;
  };
  if (last_good != nullptr && snapshot.start == snapshot.end.lsa) finish(snapshot.end);
  const auto redo = [&](const LoggedChange& change) {
    if (!pages.map.Lacks(change.page, change.commit)) return;
    checksum ^= change.checksum_delta;
    if (pages.checksums != nullptr) AdvanceChecksum(*pages.checksums, change);
    if (IsWanted(options, change.page)) pool.Add(change, change.record);
  };
  TransactionReader reader(log, snapshot.start);
  while (const Commit* commit = reader.Next(target.lsa)) {
    reader.ForEachChange(redo, [&](Lsa at) {
      options.progress("redoing the log", BytesBetween(snapshot.start, at),
                       BytesBetween(snapshot.start, target.lsa));
    });
    if (last_good != nullptr && commit->lsa >= snapshot.end.lsa) finish(*commit);
  }
  finish(target);
}

void RebuildFrom(const Snapshot& snapshot, const LogFolder& log, const Commit& target, File& output,
                 const RebuildOptions& options, std::optional<Commit>* last_good = nullptr) {
  constexpr std::uint64_t kWriteBehindBytes = 16 * kMiB;
  output.Truncate(0);
  std::uint64_t checksum = 0;
  SnapshotReader pages(*log.fs, snapshot.path);
  while (pages.NextRun()) {
    const PageNumber first = pages.first_page();
    const std::uint64_t offset = (first - std::uint64_t{1}) * snapshot.end.page_size;
    bool any_wanted = false;
    for (std::size_t at = 0; at < pages.checksums().size(); ++at) {
      checksum ^= pages.checksums()[at];
      any_wanted = any_wanted || IsWanted(options, first + at);
    }
    if (any_wanted) output.WriteAt(offset, pages.Images());
    if (!options.wanted && offset % kWriteBehindBytes == 0) output.StartSync();
    options.progress("unpacking the snapshot", offset, snapshot.end.database_bytes());
  }
  Redo({snapshot, pages.map(), checksum}, log, target, output, options, last_good);
}

}  // namespace

void RollForward(const Snapshot& snapshot, const ScanMap& map, PageChecksums& checksums, const LogFolder& log,
                 const Commit& target, File& file, const RebuildOptions& options) {
  Redo({snapshot, map, DatabaseChecksum(checksums), &checksums}, log, target, file, options, nullptr);
  checksums.resize(std::size_t{target.page_count} + 1);
}

void Rebuild(const DataFolder& folder, const Commit& target, File& output, const RebuildOptions& options) {
  folder.WithSnapshotFor(target, [&](const Snapshot& snapshot) {
    RebuildFrom(snapshot, folder.log(), target, output, options);
  });
}

std::optional<Commit> FindLastGoodCommit(const DataFolder& folder, const Commit& limit, File& scratch,
                                         const RebuildOptions& options) {
  std::vector<Snapshot> snapshots = folder.snapshots().List();
  std::optional<Commit> good;
  for (; !snapshots.empty() && !good; snapshots.pop_back()) {
    try {
      if (snapshots.back().end.lsa <= limit.lsa)
        RebuildFrom(snapshots.back(), folder.log(), limit, scratch, options, &good);
    } catch (const Error& error) {
      if (error.fault() != Fault::kDamaged && error.fault() != Fault::kNotKept) throw;
    }
  }
  return good;
}

}  // namespace redoubt
