#pragma once

#include <condition_variable>
#include <mutex>

#include "shared/cluster/arbiter.h"
#include "shared/cluster/governed.h"
#include "shared/decision/core.h"
#include "shared/shipping/node_context.h"

namespace redoubt {

namespace v1 {
class DatabaseStatus;
}

// Connects one group's Core to the clock, its arbiter, its peers and its databases. Thread-safe.
class Group {
 public:
  struct Place {
    std::shared_ptr<Governed> database;
    std::uint64_t database_id = 0;
    Grouping logged;      // When it was placed here.
    bool known = false;   // As Coordinator saw it, for GroupView::complete.
    bool wanted = false;  // The configuration names a group for it.
    std::optional<Grouping> regroup;
  };
  struct Makeup {
    std::vector<Place> places;  // In the order of their ids.
    Grouping grouping;
    bool whole = true, complete = true;
    std::string lost;
    std::vector<std::string> contacts;
  };
  // As in GroupCandidate.
  struct Readiness {
    bool settled = false, may_move = false;
    friend bool operator==(Readiness, Readiness) = default;
  };
  // Hears a promotion's progress. It throws to call the promotion off, and is given an empty line now and
  // then.
  using Listener = std::function<void(const std::string& line)>;

  // `regroup` runs when its makeup may have to change. Throws if a certificate cannot be read.
  Group(const NodeContext& node, std::uint64_t id, const FailoverOptions& failover, Waker regroup);
  ~Group();

  const FailoverOptions& failover() const { return failover_; }
  // On return, it no longer calls any database that has left. With none, it does nothing more.
  void Assign(Makeup makeup);
  void Release(const Governed& database, bool complete);
  Readiness readiness() const;

  // Nothing if it has no databases any more.
  std::optional<PeerReport> Answer(PeerReport poll);
  // Nothing if the group ceased to be before the promotion was over.
  std::optional<PromotionOutcome> Promote(PromotionRequest request, const Listener& listener);
  // False if no database knew that node.
  bool Forget(const std::string& name);
  void SetPaused(bool paused);

  // Returns what outranks the role's problems, and what does not.
  std::pair<std::string, std::string> Problems(std::uint64_t database_id) const;
  void Describe(std::uint64_t database_id, v1::DatabaseStatus& status) const;

 private:
  struct OpenPoll;

  void Step();
  void StepLocked();
  GroupView Look();
  void SendPolls(const std::vector<std::string>& addresses);
  void CollectAnswers();
  // Sets Copy::strays.
  SharedReport Examine(PeerReport report) const;
  void AskArbiter();
  void Fail(const Error& error);
  std::vector<std::shared_ptr<Governed>> Databases() const;
  void Explain(PromotionOutcome& outcome, const std::vector<int>& readers) const;
  // This needs the mutex held.
  std::string ObstacleText(const ElectionStanding& election) const;

  const NodeContext& node_;
  const std::uint64_t id_;
  const FailoverOptions failover_;
  const Waker regroup_;
  const std::unique_ptr<Arbiter> arbiter_;  // Null unless failover is automatic.
  std::mutex promotion_turn_;

  mutable std::mutex mutex_;
  Makeup makeup_;
  Core core_;
  bool has_stepped_ = false;
  Copy first_;
  Readiness readiness_;
  std::map<std::string, std::shared_ptr<OpenPoll>> polls_;
  std::optional<ArbiterRequest> request_;
  std::string arbiter_failure_, own_failure_;
  std::condition_variable stepped_;
  std::vector<std::string> progress_;
  std::optional<PromotionOutcome> outcome_;

  Task task_, arbiter_task_;
};

}  // namespace redoubt
