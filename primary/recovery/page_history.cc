#include "primary/recovery/page_history.h"

#include <algorithm>
#include <set>

#include "shared/log/page_change.h"
#include "shared/log/transaction_reader.h"

namespace redoubt {
namespace {

constexpr std::uint64_t kLogReadAtLeast = 256 * kMiB, kLogReadInDatabases = 2;

class HistorySearch {
 public:
  HistorySearch(const std::vector<PageNumber>& pages, const PageChecksums& present)
      : pages_(pages), present_(present), traces_(pages.size()) {}

  // Nothing is known of what came between this snapshot and the next.
  void ReadSnapshot(SnapshotReader& reader) {
    std::vector<std::uint64_t> found(pages_.size());
    while (reader.NextRun()) {
      for (std::size_t at = IndexOf(reader.first_page());
           at < pages_.size() && pages_[at] - reader.first_page() < reader.checksums().size(); ++at)
        found[at] = reader.checksums()[pages_[at] - reader.first_page()];
    }
    for (std::size_t at = 0; at < pages_.size(); ++at) Move(at, found[at], Lsa());
  }

  void Redo(const PageChange& change, Lsa commit) {
    const std::size_t at = IndexOf(change.page);
    if (at < pages_.size() && pages_[at] == change.page)
      Move(at, traces_[at].checksum ^ change.checksum_delta, commit);
  }

  Returns Result() const {
    Returns returns;
    std::set<Lsa> undone;
    for (std::size_t at = 0; at < pages_.size(); ++at) {
      returns.recurring += traces_[at].visits > 1 ? 1 : 0;
      if (traces_[at].visits != 1) continue;
      returns.steps_back = std::max(returns.steps_back, traces_[at].steps);
      returns.pages.push_back(pages_[at]);
      if (undone.size() < 2) undone.insert(traces_[at].undone);
    }
    returns.undo_one_commit = undone.size() == 1 && !undone.contains(Lsa());
    return returns;
  }

 private:
  struct Trace {
    std::uint64_t checksum = 0;
    Lsa undone;  // The only commit to change it since its last visit; 0 if there were more.
    std::uint32_t visits = 0, steps = 0;
  };

  std::size_t IndexOf(PageNumber page) const {
    return std::ranges::lower_bound(pages_, page) - pages_.begin();
  }

  void Move(std::size_t at, std::uint64_t checksum, Lsa commit) {
    Trace& trace = traces_[at];
    const std::uint64_t wanted = present_[pages_[at]];
    if (checksum == trace.checksum) return;
    trace.undone = trace.checksum == wanted ? commit : Lsa();
    // Between two snapshots there may have been any number.
    constexpr std::uint32_t kManySteps = 1 << 30;
    trace.steps = commit == Lsa()            ? kManySteps
                  : trace.checksum == wanted ? 1
                                             : std::min(trace.steps + 1, kManySteps);
    trace.checksum = checksum;
    if (checksum == wanted) ++trace.visits;
  }

  const std::vector<PageNumber>& pages_;
  const PageChecksums& present_;
  std::vector<Trace> traces_;
};

}  // namespace

Returns FindReturns(const DataFolder& folder, const Commit& last, const std::vector<PageNumber>& pages,
                    const PageChecksums& present, std::uint64_t wal_salts, const Progress& progress) {
  const std::uint64_t budget = std::max(kLogReadAtLeast, kLogReadInDatabases * last.database_bytes());
  std::vector<Snapshot> snapshots = folder.SnapshotsFor(last.lsa);
  std::ranges::reverse(snapshots);
  HistorySearch search(pages, present);
  bool has_salts = false;
  for (const Snapshot& snapshot : snapshots) {
    try {
      SnapshotReader images(*folder.fs, snapshot.path);
      if (!pages.empty()) search.ReadSnapshot(images);
      if (BytesBetween(snapshot.start, last.lsa) > budget && &snapshot != &snapshots.back()) continue;
      TransactionReader reader(folder.log(), snapshot.start);
      while (const Commit* commit = reader.Next(last.lsa)) {
        has_salts = has_salts || commit->wal_salts == wal_salts;
        progress("comparing the database with its history", BytesBetween(snapshot.start, commit->lsa),
                 BytesBetween(snapshot.start, last.lsa));
        if (pages.empty()) continue;
        reader.ForEachChange([&](const LoggedChange& change) {
          if (images.map().Lacks(change.page, change.commit)) search.Redo(change, change.commit);
        });
      }
      break;
    } catch (const Error& error) {
      if (error.fault() != Fault::kDamaged) throw;
    }
  }
  Returns returns = search.Result();
  returns.has_salts = has_salts;
  return returns;
}

}  // namespace redoubt
