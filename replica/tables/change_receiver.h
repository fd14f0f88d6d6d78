#pragma once

#include <future>

#include "applier/rows/commit_stream.h"
#include "applier/rows/cursor.h"
#include "shared/base/guarded.h"
#include "shared/monitor/lag_meter.h"
#include "shared/shipping/peer_directory.h"
#include "shared/shipping/source_choice.h"
#include "shared/shipping/stamp.h"

namespace redoubt {

namespace v1 {
class ReplicaBatch;
}

// Feeds a table replica, or its audit log, from whichever node has the log. Thread-safe.
class ChangeReceiver {
 public:
  struct Options {
    Peer self;
    std::string follow;
    Connector connect;
    TableFilter filter;
    bool for_audit = false;
    // The folded tables that are to be copied again, if the target was made under format 1. Null for all.
    std::function<Names()> outdated;
    Duration pace{};                               // The least time between two flushes.
    std::function<void(const std::string&)> note;  // Of what the operator should know. May be null.
    ErrorHandler refused;                          // The filter, new or changed, does not fit the source.
    LagMeter* lags = nullptr;
  };

  // What the filter keeps from the target.
  struct KeptBack {
    Verdicts verdicts;
    std::vector<KnownObjects::Object> released;
  };

  struct State {
    std::string source;
    bool connected = false;
    std::string problem;
    std::uint64_t database_id = 0;
    EpochLsa applied;  // No commit before this is missing.
    Lsa end;
    std::shared_ptr<const Lineage> lineage = std::make_shared<Lineage>();  // Only where its epochs start.
    std::optional<WallTime> oldest_unapplied;
    Currency currency;
    bool source_has_more = false;
    std::vector<std::string> members;  // Their addresses.
    std::shared_ptr<const KeptBack> kept_back = std::make_shared<KeptBack>();
    Instant heard;
    Duration silence{};
  };

  ChangeReceiver(ChangeTarget& target, Options options);
  ~ChangeReceiver();

  State state() const;

  // Ready once the tables that match are copied and stored, or that has failed.
  std::future<void> Reload(std::set<std::string> patterns);

 private:
  class Watcher;
  struct ReloadRequest {
    std::set<std::string> patterns;
    std::promise<void> done;
  };

  void Step();
  void Warn(const std::string& text) const;
  void ReturnToFollowed();
  void NoteKeptBack();
  void Connect();
  void Receive(const v1::ReplicaBatch& batch);
  void Store();
  void Acknowledge();
  void Disconnect(const Error& error, bool own_fault);

  ChangeTarget& target_;
  const Options options_;
  Guarded<std::vector<ReloadRequest>> requests_;
  mutable Guarded<State> shared_;

  // The task's own.
  State state_;
  CallTo<method::kReplicate> call_;
  CallTo<method::kHead> probe_;
  CommitStreamReader reader_;
  std::vector<ReloadRequest> reloading_;
  EpochLsa read_to_;
  bool unstored_ = false, copied_ = false, filter_unchecked_ = false, verdicts_changed_ = false;
  bool awaits_review_ = false;  // The cursor's filter is not the one under which its tables were made.
  SourceRota sources_;
  bool stays_with_source_ = false;
  Instant retry_at_, connected_at_, last_message_, last_store_, last_acknowledgement_, next_probe_;
  std::vector<TimedCommit> unshown_;
  WallTime arrived_;  // The last batch, by the primary's clock.

  Task task_;
};

}  // namespace redoubt
