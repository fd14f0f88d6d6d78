#pragma once

#include "primary/archiving/drill.h"
#include "primary/archiving/pinger.h"
#include "shared/decision/view.h"
#include "shared/role/describe.h"

namespace redoubt {

namespace v1 {
class ArchiveStatus;
}

// Throws Fault::kUsage if the keys or the credentials cannot be read. It makes no request.
void CheckArchiveFiles(const ArchiveOptions& options);

// Archives a database for as long as this node is its primary. Only a stop waits for it, and commits
// whose second copy it is. Thread-safe.
class Archiver {
 public:
  // `work` has a cancellation of its own. `news` runs when what it shows has changed, and is needed.
  Archiver(const Workspace& work, ArchiveOptions options, Waker news);
  ~Archiver();

  // Call it each second. `is_healthy` speaks of the whole database.
  void Tend(const std::function<bool()>& is_healthy);
  // Its part in the group's decisions. Neither waits for the store.
  void Show(DatabaseView& view) const;
  void Serve(const Claim& claim);
  // Empty while all is well.
  std::string Problem() const;
  // `uncaptured` is the age of the oldest commit that is not even logged.
  void Describe(Duration uncaptured, v1::ArchiveStatus& status) const;
  // Empty once every commit up to there can be restored. It hurries the upload.
  std::string ObstacleToHaving(Lsa lsa);
  // Uploads the rest, for as long as that makes progress. False if some commit is left.
  bool Finish();

 private:
  // A piece of work that is tried again after ever longer pauses.
  struct Attempts {
    Guarded<std::string> failure;
    Instant next;
    Duration pause{};

    void Succeeded();
    void Failed(std::string text, Duration least, Duration most);
  };

  // archiver.cc: the two tasks.
  void Upload();
  void Attach(const std::shared_ptr<Log>& log);
  void ProbeIfDue(std::uint64_t database_id);
  // False if the store has lost what the writer counts on, which is then put back.
  bool Confirm(Lsa lsa);
  void DoChores();
  bool SurveyIfDue(ArchiveWriter& writer);
  void WatchWindow(const ArchiveWriter& writer);
  void DrillIfDue(ArchiveWriter& writer);
  bool IsOld(Lsa lsa) const;
  void UpdateMemo(const std::function<void(ArchiveMemo&)>& change);

  // archiver_status.cc
  ArchiveWriter::Standing Standing() const;
  Duration Lag(const ArchiveWriter::Standing& standing) const;
  std::string Explain(Conflict conflict) const;
  std::string Failure() const;

  const Workspace work_;
  const ArchiveOptions options_;
  const Waker news_;
  const std::shared_ptr<Bucket> bucket_;
  const CommitAges commit_ages_{work_.store};
  Guarded<std::shared_ptr<ArchiveWriter>> writer_;
  Guarded<ArchiveMemo> memo_;
  std::atomic<Instant> leading_since_ = Instant::max(), uploading_since_ = Instant::max();
  std::atomic<std::size_t> uploads_ = 0, failures_ = 0;
  std::atomic<bool> hurried_ = false, finishing_ = false, doubted_ = false;
  // The log may call its listener after this object has gone.
  const std::shared_ptr<std::atomic<bool>> needed_ = std::make_shared<std::atomic<bool>>();
  std::atomic<BootTime> survey_wanted_since_{};

  Attempts uploading_, tending_, drilling_;
  // The upload's own.
  Instant next_upload_;
  Subscription settlings_;
  Instant next_probe_;
  std::string probe_failure_;
  // The chores'.
  std::weak_ptr<ArchiveWriter> tended_;
  Instant surveyed_;
  std::size_t uploads_at_survey_ = 0, uploads_at_join_ = 0;
  std::vector<Path> snapshots_seen_;
  std::optional<FileStamp> key_stamp_;

  std::optional<Pinger> pinger_;
  Task chore_task_, upload_task_;
};

}  // namespace redoubt
