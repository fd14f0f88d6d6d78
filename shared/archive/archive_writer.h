#pragma once

#include "shared/archive/archive.h"
#include "shared/archive/conflict.h"
#include "shared/store/store.h"

namespace redoubt {

// Keeps an archive in step with one epoch of a primary's log. It stores nothing of its own, and learns where
// it is from a listing. One thread may call UploadLog while another calls the rest.
class ArchiveWriter {
 public:
  struct Standing {
    Conflict conflict = Conflict::kNone;
    Lsa restorable_to;                      // No commit up to here is missing from the archive.
    std::optional<ArchivedSnapshot> first;  // All moments from this one to there can be restored.
    bool lacks_snapshot = false;            // Later commits need one.
    bool is_current = false;                // Nothing that is settled waits to go up.
    Lsa skipped_from;  // If set, this writer had lost the log that should have followed it.
    std::uint64_t objects = 0, bytes = 0;
    std::uint64_t epoch_id = 0;
    std::uint32_t claimed_epoch = 0;
    BootTime surveyed{};  // When the last survey began.
  };

  // Surveys the archive.
  ArchiveWriter(std::shared_ptr<Archive> archive, Store& store, std::shared_ptr<Log> log);

  const std::shared_ptr<Archive>& archive() const { return archive_; }
  bool Serves(const std::shared_ptr<Log>& log, const LogState& state) const;
  Standing standing() const;
  // Asks the store whether it still has a snapshot, and the log from that up to there.
  bool IsListedUpTo(Lsa lsa) const;

  // Uploads the log that is settled by now, unless it has only heartbeats. Returns how many objects that
  // took.
  std::size_t UploadLog();

  // Lists the archive, to notice what has gone from it and who else writes there. Throws Fault::kRefused if
  // the keys do not open it.
  void Survey();
  // These count as gone from the next survey on.
  void Distrust(const std::string& name);
  // Uploads the newest snapshot, and whatever else is missing there and still here. False if a snapshot
  // must wait for its log.
  bool Complete(const Progress& progress);
  void Join();
  // Call it right after a survey, which shows whether anyone is reading.
  void Prune(const std::function<bool(Lsa)>& is_old);

 private:
  // archive_writer.cc
  bool HasNews(const LogState& settled) const;
  // Uploads one object from there on.
  ListedObject UploadPiece(Lsa from, Lsa limit, LogObject& object);
  // False if this node has lost some of it.
  bool UploadRange(Lsa from, Lsa to);
  Lsa PlaceToBegin() const;
  void Record(const ListedObject& stored);
  std::vector<Stretch> Stretches() const;
  // This needs the mutex held.
  void Reckon(const Lineage& lineage);

  // archive_chores.cc
  ArchivedSnapshot Describe(const Snapshot& snapshot) const;
  void UploadSnapshot(const Snapshot& snapshot, const ArchivedSnapshot& described, const Progress& progress);
  void Remove(const std::vector<std::string>& names);
  bool IsBeingRead();

  const std::shared_ptr<Archive> archive_;
  Store& store_;
  const std::shared_ptr<Log> log_;
  const std::uint64_t epoch_id_;

  std::mutex head_mutex_;  // Held while `uploaded_to_` moves. Taken before `mutex_`.
  mutable std::mutex mutex_;
  Catalog catalog_;
  Lsa uploaded_to_;
  std::shared_ptr<const Lineage> uploaded_lineage_;
  Conflict conflict_ = Conflict::kNone;
  BootTime surveyed_{};
  Lsa upload_limit_ = Lsa::Max();
  // Of the last stretch that has a snapshot.
  std::optional<ArchivedSnapshot> first_snapshot_, last_snapshot_;
  Lsa stretch_end_;  // Lsa::Max() while it is the one that grows.
  std::uint64_t stored_bytes_ = 0;
  Lsa skipped_from_;
  std::set<std::string> distrusted_;

  // The chores' own.
  std::set<ArchivedSnapshot> to_replace_;
  std::map<std::string, Instant> readers_;  // Since when each mark is known.
};

}  // namespace redoubt
