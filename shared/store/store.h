#pragma once

#include <functional>
#include <mutex>

#include "shared/store/ages.h"
#include "shared/store/data_folder.h"

namespace redoubt {

// The name of the archive's hold on the log. No node's name has a line end.
inline constexpr char kArchiveHold[] = "the archive\n";

// A data directory, owned by this process for as long as the object lives. Thread-safe.
class Store {
 public:
  // Keeps the log from one LSA on, and the snapshots that start there or later, until it is dropped.
  using Pin = std::shared_ptr<const Lsa>;

  // Creates the directory if need be. Throws Fault::kRefused if another process has it.
  Store(FileSystem& fs, const Path& path, std::uint64_t segment_bytes);

  const DataFolder& folder() const { return folder_; }
  FileSystem& fs() const { return *folder_.fs; }
  Ages& ages() const { return *ages_; }
  // A path in scratch/ that no one else has.
  Path NewScratchPath(std::string_view purpose);

  Control control() const;
  struct Summary {
    std::uint64_t incarnation = 0;
    LogState log;  // Flushed. While the log is closed, `end` is 0 and the rest is the last checkpoint's.
    bool is_primary = false;
    Pledge pledge;
    Lsa settled;
    bool is_restored = false;  // From an archive, and it has neither led nor followed a primary since.
  };
  Summary Summarize() const;
  // As Summary::log, but with what is offered and not yet flushed.
  LogState Offered() const;

  // Saves the flushed LSA and the holds, if they have moved.
  void Checkpoint() { CheckpointWith({}); }

  // The control file changes only by these. Each is durable on return, and throws if the directory is not in
  // a state for it.

  // As a primary. The two that own an epoch return its id, which the log must then open.
  void FoundDatabase(FileIdentity file);
  std::uint64_t OwnFirstEpoch();
  std::uint64_t OwnNextEpoch(const std::vector<std::string>& standbys);
  void GiveUpEpoch(Lsa shown);

  // As a standby.
  struct SeedNote {
    LogState source;  // As the node that gave the snapshot had it.
    LogPoint log_start;
    Lsa staged;  // The commit that the staged file shows.
    std::uint64_t file_mode = 0600;
    bool from_archive = false;
  };
  void NoteSeed(const SeedNote& seed);
  void NoteFoundPrimary();
  void BeginInstall(Lsa from);
  void FinishInstall(Lsa shown, FileIdentity file);
  void BeginRewind(Lsa fork, Lsa last_common_commit);
  void FinishRewind(const LogState& at_fork);
  void NoteUpstream(const std::string& address, bool cascading);

  // In either role. Log is offered before it is flushed only between the first two.
  void BeginOffering(std::uint64_t page_cache);
  void EndOffering();
  // Before the first checkpoint of a log that has been opened again. `page_cache` is the present mark.
  void NoticeLoss(std::uint64_t page_cache);
  // A member had been told that this node, as the primary, had flushed both its log and its -wal up to there.
  void NoteSure(Lsa flushed);
  // The log is in doubt still, but there is no more to be had of it.
  void GiveUpResuming();
  void KeepPledge(Pledge pledge);
  void NoteFile(FileIdentity file, std::optional<std::uint64_t> mode = std::nullopt);
  void NoteApplied(Lsa shown);
  // A standby whose folder is another than before becomes a new incarnation.
  void SettleAt(const Home& home);

  // Null while closed. A rewind, a reseed or a failure closes it, and opens another in its place.
  std::shared_ptr<Log> log() const;
  // Throws Fault::kUnreachable while it is closed.
  std::shared_ptr<Log> RequireLog() const;
  // Recovers the log, or begins the one that a seed has prepared.
  std::shared_ptr<Log> OpenLog();
  std::shared_ptr<Log> CreateLog(const LogState& first);
  void CloseLog();
  // Closes the log, and moves it with its snapshots into a new folder under `parent`.
  void SetLogAside(const Path& parent);

  // Keeps the log from `lsa` on for a follower or a named consumer, across restarts, within retention's
  // limits. Only a new hold, or one that moves back, is written to disk at once.
  void Hold(const std::string& name, Lsa lsa);
  // False if there was none.
  bool ReleaseHold(const std::string& name);
  [[nodiscard]] Pin PinLog(Lsa lsa);

  // Runs `remove` with the oldest pinned LSA, while no pin can be added.
  void WithOldestPin(const std::function<void(Lsa)>& remove);

 private:
  void UpdateControl(const std::function<void(Control&)>& change);
  void CheckpointWith(const std::function<void(Control&)>& also);
  void FinishSettingAside();
  void NoteFailedFlush();
  std::shared_ptr<Log> UseLog(std::shared_ptr<Log> log, const LogState& known);

  const DataFolder folder_;
  const std::uint64_t segment_bytes_;
  std::unique_ptr<File> lock_;
  std::shared_ptr<Ages> ages_;

  std::mutex save_mutex_;  // Taken before `mutex_`.
  Control saved_;
  std::mutex pin_mutex_;
  std::vector<std::weak_ptr<const Lsa>> pins_;

  mutable std::mutex mutex_;
  Control control_;
  std::shared_ptr<Log> log_;
  Subscription flushes_;
  std::uint64_t scratch_count_ = 0;
  std::atomic<bool> flush_failed_ = false;
};

// A folder in scratch/ that goes with this object.
class ScratchFolder {
 public:
  ScratchFolder(Store& store, std::string_view purpose)
      : folder_{&store.fs(), store.NewScratchPath(purpose)} {}
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;  // The next start empties scratch/.
    std::filesystem::remove_all(folder_.path, ignored);
  }

  const DataFolder* operator->() const { return &folder_; }
  const DataFolder& operator*() const { return folder_; }

 private:
  const DataFolder folder_;
};

}  // namespace redoubt
