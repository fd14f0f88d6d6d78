// Every decision about the roles of one group on one node: confirmation, the in-sync set, switchover, forced
// promotion, yielding and election. It does no I/O and reads no clock. docs/failover.md explains the
// protocol.
//
// With an arbiter, no acknowledged commit is lost, because only a node that the record names may stand, each
// of those has flushed every acknowledged commit, and the winner takes its logs as the start of the next
// epoch. No two nodes acknowledge at once, because a primary needs either its lease or a promise from every
// named standby, while a candidate needs both that lease and its own promise to have run out. While the
// record names the archive, any node may stand, so the primary needs its lease, and the winner takes the
// archive's log first.
//
// Without one only an operator starts an epoch, and a primary that restarts claims nothing until every
// member has shown that it knows of no later one.
#pragma once

#include <functional>
#include <set>
#include <utility>

#include "shared/decision/arbiter_session.h"
#include "shared/decision/archive_tracker.h"
#include "shared/decision/contacts.h"
#include "shared/decision/in_sync_tracker.h"
#include "shared/decision/promotion.h"
#include "shared/decision/sabotage.h"
#include "shared/decision/standing.h"

namespace redoubt {

struct CoreOptions {
  std::string name, address;
  std::uint64_t run = 0;
  std::uint64_t group_id = 0;
  bool elects = false;
  Duration ttl = 4s;
  unsigned priority = 0;
  Sabotage sabotage = Sabotage::kNone;
  bool by_bucket = false;  // The arbiter is the archive's bucket, and not etcd.
};

class Core {
 public:
  // How long the caller waits for the arbiter or a peer before it reports a failure.
  static constexpr Duration kCallTimeout = 1s;
  // A node that has heard from neither the arbiter nor the leader for this long may have missed a change of
  // the record that a restore of the arbiter has since undone.
  static constexpr Duration CertaintyFor(Duration ttl) { return ttl + 3s; }

  Core(CoreOptions options, BootTime now);

  // Call it after each of the calls that follow, whenever the view changes, and at `wake_after`.
  Decision Step(BootTime now, GroupView view);

  // Each request gets one reply before the next is made. Nothing means that its outcome is unknown.
  void OnArbiterReply(BootTime now, const std::optional<ArbiterReply>& reply);
  // Likewise for each poll, which carries MakeReport().
  void OnAnswer(BootTime now, const std::string& address, SharedReport answer);
  // A poll is heard, a step is taken, and then it is answered.
  void OnPoll(BootTime now, SharedReport poll);
  PeerReport AnswerTo(const PeerReport& poll);

  // The operator's commands. One promotion may run at a time, and some later decision has its outcome.
  void BeginPromotion(BootTime now, PromotionRequest request);
  void CancelPromotion() { promotion_.reset(); }
  // False if nothing is known of it.
  bool Forget(const std::string& name);
  void HearOfVersion(std::uint64_t version) { arbiter_.Hear(version); }
  bool forgetting() const { return !forgotten_.empty() && !resuming_; }

  const char* ArbiterName() const { return options_.by_bucket ? "the bucket" : "etcd"; }

  // The rest is as of the last step.
  PeerReport MakeReport() const;
  Standing StandingOf(std::uint64_t database_id) const;
  ElectionStanding Election() const;
  // As in GroupCandidate.
  bool Settled() const;
  bool MayMove() const;

 private:
  // One database, for as long as this node leads one epoch of it.
  struct Tenure {
    std::uint64_t epoch_id = 0;
    BootTime since{};
    InSyncTracker tracker;
    ArchiveTracker archive;
    bool confirmed = false;  // Without an arbiter, by the members. With one, by a swap of this core's.
    bool has_led = false;
    std::string alarm;  // Why the operator must choose between this node and another.
    Members standbys;   // As the log should have them.
    Claim claim;
  };
  // The latest epoch that another node has of a database, if that is later than this node's.
  struct Later {
    std::uint32_t epoch = 0;
    std::string leader, address;
  };

  // core.cc
  void Summarize();
  void SetPledge(Pledge pledge);
  void FinishOrders(Decision& decision) const;
  const DatabaseView* FindDatabase(std::uint64_t id) const;
  bool IsSelf(const Member& member, const DatabaseView& database) const;
  Member SelfIn(const DatabaseView& database) const;
  void AskArbiter(Decision& decision);
  Duration Round() const { return options_.ttl / 4; }
  bool Broken(Sabotage rule) const { return options_.sabotage == rule; }

  // peer_review.cc: what the other nodes' reports mean.
  void ReviewPeers(Decision& decision);
  void LookForOriginal(Decision& decision);
  bool IsTwin(const PeerReport& report) const;
  std::string AlarmAbout(const Contacts::Contact& contact, const DatabaseView& database) const;
  bool IsFedByAnother(const PeerReport& report) const;
  // Whether a member has shown, since then, that it holds nothing to stop this node leading the database.
  bool Vouches(const Member& member, const DatabaseView& database, BootTime since) const;
  bool AllVouch(const DatabaseView& database, BootTime since) const;
  bool SomeMemberIsFedByAnother(BootTime since) const;
  // And each of them has the database in this group, or has lost it.
  bool AllKnowOfMove(const DatabaseView& database, BootTime since) const;
  bool IsFurther(const PeerReport& report) const;
  void PollMembers(Duration every, Decision& decision);
  void UpdateCertainty(Decision& decision);
  bool Certain() const {
    return now_ < std::max(certain_until_, vouched_until_) || Broken(Sabotage::kNoDoubtOfArbiter);
  }

  // leading.cc: the databases of which this node is the primary.
  void Lead(Decision& decision);
  Tenure* TenureOf(const DatabaseView& database);
  const Tenure* FindTenure(const DatabaseView& database) const;
  void KeepMembership(const DatabaseView& database, Tenure& tenure, Orders& orders);
  Membership MembersAndSettings(const DatabaseView& database, const Tenure& tenure) const;
  void PollStandbys(Decision& decision);
  void Confirm();
  void KeepRecord(Decision& decision);
  bool RecordNamesThisNode() const;
  BootTime LeadUntil(const DatabaseView& database, const Tenure& tenure) const;
  void MakeClaims(Decision& decision);
  Claim::Gate GateFor(const DatabaseView& database, const Tenure& tenure) const;
  unsigned MinInSync(const DatabaseView& database) const;
  bool Deposed() const;
  // One that cannot lets its lease and the promises run out, so that another may take over.
  bool CanLead() const;
  bool HaveAllBeenCalled(const Members& members) const;
  bool Writable() const;

  // watching_bucket.cc: when a bucket is read and challenged.
  BootTime QuietUntil() const;
  BootTime LeaderOverdueAt() const { return served_at_ + Round() * 5 / 4; }
  void ChallengeSilentLeader(Decision& decision);

  // second_copy.cc: the archive in the in-sync set.
  void TrackArchive(const DatabaseView& database, Tenure& tenure, bool may_join);
  // Whether a primary has yet to see that its log has all that the archive may have acknowledged.
  bool MayLackArchivedCommits(const DatabaseView& database) const;
  bool AwaitsArchiveCheck(const DatabaseView& database, const Tenure& tenure) const {
    return !tenure.confirmed && MayLackArchivedCommits(database);
  }
  // What the seat should say of the archive. Sets `differs` if that calls for a swap.
  Lsa ArchiveInSeat(const DatabaseView& database, const Tenure& tenure, const Seat* seat,
                    bool& differs) const;
  bool MayConfirmUploads(const DatabaseView& database, const Tenure& tenure) const;
  void ConfirmUploads();
  bool ArchiveShowsNoSuccessor(const DatabaseView& database, BootTime since);
  // Whether the archive may have acknowledged commits that this node lacks, by the record.
  bool DependsOnArchive(const DatabaseView& database) const;
  // Has the standbys among the databases list the archive anew for each `occasion`, while it is called at
  // every step.
  void OrderTaking(std::uint64_t occasion);
  // Orders that, if need be. True once none lacks what the record says that the archive has.
  bool HasTakenArchive();
  bool IsRestoredAndUnopposed(const DatabaseView& database, BootTime since) const;

  // handover.cc: a primary's part in a switchover.
  void HandOver(Decision& decision);
  // False until the application has stopped.
  bool DismissApplication(Decision& decision);
  bool HadGap() const;
  void ChooseSuccessor(Decision& decision);
  std::string ObjectionTo(const PeerReport& asker) const;
  void AnswerHandover(const PeerReport& poll, PeerReport& answer) const;

  // succession.cc: how a node comes to open an epoch.
  void TendOpening();
  void Succeed(Decision& decision);
  void ResumeOnceConfirmed(Decision& decision);
  void LeadOnceRestored(Decision& decision);
  std::optional<LeaderRecord> ResumptionRecord(Decision& decision);
  void SucceedByElection(Decision& decision);
  // The record with which to claim the next epoch now, if this node should.
  std::optional<LeaderRecord> Candidacy(Decision& decision);
  bool MayRebuild(Decision& decision);
  // `has_whole_logs`: they have all of their epochs, as after a step-down.
  LeaderRecord NextRecord(const std::function<bool(const DatabaseView&, const Member&)>& stays_in_sync,
                          bool has_whole_logs = false) const;
  void BeginOpening(std::uint32_t epoch, std::string_view cause);
  void OrderOpening(Decision& decision) const;
  bool HasOpened(const DatabaseView& database) const;
  bool Won() const;
  bool Eligible() const;
  bool TakesPart() const;
  bool Forced() const { return promotion_ && promotion_->stage == Promotion::Stage::kForcing; }

  // promotion.cc: `redoubt promote`, a stage at a time.
  void Promote(Decision& decision);
  void Enter(Promotion::Stage stage);
  void GetReady(Decision& decision);
  bool HasAllToPromote() const;
  void AskAround(Decision& decision);
  void CheckWithPrimary(Decision& decision);
  void CatchUp(Decision& decision);
  void AskForStepDown(Decision& decision);
  void AwaitTakeover(Decision& decision);
  void WatchRival(Decision& decision);
  void Fetch(Decision& decision);
  bool HasTriedArchive(Decision& decision);
  void Force(Decision& decision);
  void Conclude(Decision& decision);
  Duration Pace() const;
  void DropDelay(Decision& decision);
  std::vector<const PeerReport*> Answers() const;
  // A switchover has failed. With --force, the promotion goes on without one.
  void SwitchoverFailed(Decision& decision, const Error& error, std::uint64_t culprit = 0);
  void EndPromotion(Decision& decision, PromotionOutcome outcome);

  // standing.cc
  Obstacle FindObstacle() const;
  std::string Explain(Obstacle obstacle) const;
  std::string ClaimProblem(const DatabaseView& database, const Tenure& tenure) const;
  std::string MissingArbiter() const;
  std::string MissingDatabases() const;
  std::string Silent(BootTime since) const;
  // The commands that make this primary forget the members that have not answered since then.
  std::string ForgettingSilent(BootTime since) const;
  std::string OwnCommand(std::string_view action) const;
  // The clause that offers to force this node's promotion on that condition. Empty if it is unfit to lead.
  std::string OfferToForce(const std::string& condition, std::string_view action = "promote --force") const;
  std::string RemedyForLostRecord(BootTime since) const;

  const CoreOptions options_;
  const BootTime started_;
  BootTime now_;

  // The last view, and what it comes to.
  GroupView view_;
  bool leads_ = false;     // It is the primary of every database.
  bool named_ = false;     // Every log ends in a step-down that names it.
  bool working_ = false;   // Every role is.
  bool resuming_ = false;  // Some database is, as in DatabaseView.
  bool resumes_ = false;   // Besides, it is the primary of all the rest, or was until it began to step down.
  bool won_ = false;       // The record gives it an epoch that it has not opened.
  std::uint32_t epoch_ = 0;
  Members others_;

  Contacts contacts_;
  std::vector<Later> later_;    // In the view's order.
  bool original_known_ = true;  // If the log places this node elsewhere, that address has been tried.
  std::string original_;        // Where the node answers of which this one is a copy.

  ArbiterSession arbiter_;
  // Until when it knows the record's latest version, and until when the members' answers do instead. Only the
  // first can be passed on.
  BootTime certain_until_{}, vouched_until_{};
  BootTime doubt_since_;

  // As a primary.
  std::map<std::uint64_t, Tenure> tenures_;
  std::set<std::string> forgotten_;
  BootTime swapped_at_ = BootTime::min();
  bool serving_ = false, lapsed_ = false;
  BootTime survey_since_{};
  struct Handing {
    std::string successor;  // Empty unless it is handing over.
    BootTime since{};
    bool fencing = false;
    bool final = false;   // A step-down may have been logged.
    std::string failure;  // Why it gave up, for as long as that node asks.
    bool dismissing = false;
  } handing_;
  SharedReport refused_ask_;  // Its sender has given up, whatever becomes of the objection.

  // As a standby.
  BootTime promised_until_, polled_at_ = BootTime::min();
  BootTime served_at_;  // When it last knew of a leader that could acknowledge.
  std::optional<BootTime> vacant_since_, named_since_, resuming_since_;
  bool fetching_ = false;
  struct {
    std::optional<std::uint64_t> occasion;
    BootTime order{};
    bool renewed = false;  // In this step.
    std::string problem;
  } taking_;
  Pledge pledge_;
  bool pledge_in_force_ = false;
  std::set<std::uint64_t> pledges_read_;  // The databases whose stored pledge has been taken over.
  std::uint32_t opening_ = 0, last_opening_ = 0;
  std::string_view opening_cause_;
  std::uint32_t openings_ = 0;

  std::optional<Promotion> promotion_;
};

// The causes of an opening.
inline constexpr std::string_view kBySwitchover = "a switchover", kByForce = "force",
                                  kByElection = "election",
                                  kByResumption = "resuming after a power cut or a failed flush",
                                  kByRestore = "a restore from the archive",
                                  kByEarlierRun = "a decision from before its restart";

}  // namespace redoubt
