#pragma once

#include "shared/archive/archive_view.h"
#include "shared/base/task.h"

namespace redoubt {

// The archive of the database of that name or, with no name, of the only one. Null if there is none such.
// Throws Fault::kUsage if there are several.
std::shared_ptr<Archive> FindArchive(const ArchiveOptions& options, const std::string& database,
                                     std::shared_ptr<Cancellation> cancellation);

// While this lives, the archive's writer prunes nothing. Without the right to write there, it does nothing.
class ReaderMark {
 public:
  // The writer heeds a mark for this long.
  static constexpr Duration kLife = 1h;

  explicit ReaderMark(std::shared_ptr<const Archive> archive);
  ~ReaderMark();

 private:
  void Renew();
  void Remove(const std::string& name) const;

  const std::shared_ptr<const Archive> archive_;
  std::string name_;
  Task task_;
};

// Nothing can be restored, because of this object.
struct DamagedObject : Error {
  DamagedObject(const Error& error, std::string object) : Error(error), name(std::move(object)) {}
  std::string name;
};

// One history in an archive, as it was when it was listed.
class ArchiveReader {
 public:
  // Where a part of it is to begin. With neither, that is its last commit.
  struct Start {
    std::optional<Lsa> lsa;
    std::optional<WallTime> time;
  };
  struct Part {
    std::unique_ptr<ArchiveView> view;
    LogState state;              // At its end.
    bool is_latest = false;      // The archive has nothing after it.
    std::optional<Error> gap;    // It ends where log is missing or damaged.
    std::string damaged_object;  // In the latter case.
    Lsa rebase;                  // If set, it ends before this commit, which no snapshot has followed.
  };

  // It takes the latest epoch's history, or that of `branch`. Throws Fault::kRefused if two have an equal
  // claim, and Fault::kNotKept if there is no log.
  explicit ArchiveReader(std::shared_ptr<const Archive> archive, const std::string& branch = {});

  const Catalog& catalog() const { return catalog_; }
  const Lineage& lineage() const { return lineage_; }
  const std::vector<Stretch>& stretches() const { return stretches_; }
  // A line for each history that this one has left behind.
  std::vector<std::string> OtherBranches() const;
  // What can be restored, as "from ... to ..., and from ...".
  std::string Ranges() const;
  // Why no moment between two stretches can.
  Error GapAfter(const Stretch& stretch) const;

  // These throw Fault::kNotKept if the archive does not reach back so far.

  // Enough to restore that moment.
  Part Around(const Start& start) const { return Cut(start, false); }
  // The last part, whose state is from before any rebase that no snapshot has followed. Throws if log is
  // lost.
  Part LastRestorable() const;
  // From there to the end of its stretch. With no start, all of the last stretch.
  Part From(const Start& start) const { return Cut(start, true); }
  // The log alone, from the segment of `lsa` to the end of its stretch. Null if that is missing.
  std::unique_ptr<ArchiveView> LogFrom(Lsa lsa) const;

 private:
  bool ChooseHead(const std::string& branch);
  void RefuseTie() const;
  bool IsOnThisBranch(const LogObject& object) const;
  std::vector<LogObject> OtherHeads() const;
  std::string DescribeBranch(const LogObject& head) const;
  Part Cut(const Start& start, bool to_the_end) const;
  // Ends it before any object that keeps its last segment from being read.
  Part Open(Stretch part) const;

  const std::shared_ptr<const Archive> archive_;
  Catalog catalog_;
  LogObject head_;
  Lineage lineage_;
  std::vector<Stretch> stretches_;
};

}  // namespace redoubt
