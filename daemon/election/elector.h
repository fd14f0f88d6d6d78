// One node's part in the election of one database's primary. It does no I/O and reads no clock.
//
// No acknowledged commit is lost, because only a node that etcd's record names may stand, each of those
// has flushed every acknowledged commit, and the winner takes its log as the start of the next epoch.
// That holds whatever the clocks do.
//
// No two nodes acknowledge at once, because a primary needs either its lease in etcd or a promise from
// every named standby, while a candidate needs both that lease and its own promise to have run out.
#pragma once

#include <map>

#include "daemon/election/in_sync_tracker.h"

namespace redoubt {

// Breaks a safety rule, to show that the checkers notice.
enum class Sabotage { kNone, kNoFencing, kNoInSyncRule };

struct ElectorOptions {
  Duration ttl = 4s;
  unsigned priority = 0;
  Sabotage sabotage = Sabotage::kNone;
};

// Why a node does not lead, or could not take over.
enum class Obstacle {
  kNone,
  kNoLog,
  kNoEtcd,
  kUnrelated,
  kRecordLost,
  kNotWorking,
  kDeposed,
  kDelayed,
  kNotInSync,
  kPaused,
};

// For `status`.
struct ElectionSummary {
  Obstacle obstacle = Obstacle::kNone;
  bool etcd_reachable = false;
  std::optional<EtcdState> state;  // As last read.
  Duration lease_left{};
  Members silent;  // Those that a rebuild is waiting for.
};

class Elector {
 public:
  // How long the caller waits for etcd or a peer before it reports a failure.
  static constexpr Duration kCallTimeout = 1s;

  Elector(ElectorOptions options, BootTime now);

  // Call it after every other call, whenever the view changes, and at `wake_after`.
  Decision Step(BootTime now, const NodeView& view);

  // Each request gets one reply before the next is made. Nothing means that its outcome is unknown.
  void OnEtcdReply(BootTime now, const std::optional<EtcdReply>& reply);
  // Likewise for each poll, which carries Report().
  void OnAnswer(const std::string& peer, const std::optional<PeerReport>& answer);
  PeerReport OnPoll(BootTime now, const PeerReport& poll);

  // Both are as of the last step.
  PeerReport Report() const;
  ElectionSummary Summary() const;

 private:
  struct Peer {
    BootTime asked = BootTime::min();
    bool pending = false;
    BootTime settled = BootTime::min();  // When the poll that `answer` belongs to was sent.
    std::optional<PeerReport> answer;
  };

  void Lead(Decision& decision);
  BootTime LeadUntil() const;
  void Follow(Decision& decision);
  // The in-sync set with which to claim the next epoch now, if this node should.
  std::optional<Members> Candidacy(Decision& decision);
  bool MayRebuild(Decision& decision);
  void KeepLease(Decision& decision);
  void Propose(Decision& decision, std::uint32_t epoch, const Members& in_sync, bool only_if_vacant);
  void Poll(Decision& decision, const Members& peers, Duration every);
  void Absorb(BootTime now, const EtcdState& state);
  void Hear(const PeerReport& report);

  // The last record read, unless it is another database's or etcd has forgotten later ones.
  const LeaderRecord* Record() const;
  Obstacle FindObstacle() const;
  // An answer to a poll sent at `since` or later.
  const PeerReport* AnswerOf(const Member& member, BootTime since) const;
  Members Others() const;
  Duration Round() const { return options_.ttl / 4; }

  ElectorOptions options_;
  BootTime now_;
  NodeView view_;

  std::optional<EtcdRequest> pending_;
  BootTime requested_{};
  // What was known when the request was made: a record older than that has been rolled back.
  std::uint64_t version_floor_ = 0;
  std::uint32_t epoch_floor_ = 0;
  std::optional<EtcdState> state_;
  bool reachable_ = false;
  BootTime read_at_ = BootTime::min(), retry_at_{};
  std::optional<BootTime> lost_since_;
  std::uint64_t version_ = 0;

  std::int64_t lease_ = 0;
  BootTime renewed_{};
  bool holds_key_ = false;

  std::map<std::string, Peer> peers_;

  // As a primary.
  InSyncTracker tracker_;
  std::uint32_t tracked_epoch_ = 0;
  bool confirmed_ = false;  // The tracker's set is one that this process has written.
  BootTime swapped_at_ = BootTime::min();
  bool serving_ = false;

  // As a standby.
  BootTime promised_until_;
  std::optional<BootTime> vacant_since_;
  bool standing_ = false;
  std::uint32_t opening_ = 0;
  std::uint32_t heard_epoch_ = 0;
  std::string heard_address_;
};

}  // namespace redoubt
