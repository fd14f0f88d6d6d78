#include "daemon/election/elector.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace redoubt {
namespace {

// How often to look while something is about to happen.
constexpr Duration kHurry = 100ms;
constexpr Duration kJoinStep = 20ms;

auto RankOf(const PeerReport& report) {
  return std::tuple(report.epoch, report.primary, report.flushed, report.candidate, report.priority);
}

bool Outranks(const PeerReport& one, const PeerReport& other) {
  return RankOf(one) != RankOf(other) ? RankOf(one) > RankOf(other) : one.node.name < other.node.name;
}

Members NamedBesides(const LeaderRecord& record, const Member& self) {
  Members named = record.in_sync;
  named.push_back(record.leader);
  std::erase_if(named, [&](const Member& member) { return member.name == self.name; });
  return named;
}

bool SameNodes(const Members& one, const Members& other) {
  return std::ranges::is_permutation(one, other, SameNode);
}

}  // namespace

// The process before this one may have made a promise just before it ended.
Elector::Elector(ElectorOptions options, BootTime now)
    : options_(options), now_(now), tracker_(options.ttl), promised_until_(now + options.ttl) {}

Decision Elector::Step(BootTime now, const NodeView& view) {
  if (now - now_ > 2 * Round()) tracker_.Excuse(now);
  now_ = now;
  view_ = view;
  version_ = std::max(version_, view.stood_on == 0 ? 0 : view.stood_on - 1);
  Decision decision{.stand_on = view.stood_on, .wake_after = Round()};
  serving_ = false;
  if (view.database_id == 0) return decision;

  if (view.primary) Lead(decision);
  if (!view.primary || view.forced || opening_ != 0) Follow(decision);
  standing_ = decision.stand_on != 0;

  const LeaderRecord* record = Record();
  if (record != nullptr && record->epoch > view.epoch && record->leader.name != view.self.name) {
    decision.leader_address = record->leader.address;
  }
  if (heard_epoch_ > std::max(view.epoch, record != nullptr ? record->epoch : 0)) {
    decision.leader_address = heard_address_;
  }

  const bool leader_silent = !view.primary && now + Round() >= promised_until_;
  const bool hurry = view.forced || (leader_silent && FindObstacle() == Obstacle::kNone);
  const Duration read_every = hurry ? kHurry : Round();
  if (hurry || !reachable_) decision.wake_after = std::min(decision.wake_after, kHurry);
  // After a failure only a read can tell what became of the request.
  if (!reachable_ || (!decision.request && now >= read_at_ + read_every)) decision.request = EtcdRequest{};
  if (pending_ || now < retry_at_) decision.request.reset();
  if (decision.request) {
    pending_ = decision.request;
    requested_ = now;
    version_floor_ = version_;
    epoch_floor_ = view.epoch;
  }
  if (view.primary && pending_ && pending_->kind == EtcdRequest::Kind::kSwap) {
    tracker_.Proposed(pending_->record.in_sync);
  }
  if (view.primary) {
    decision.lead_until = LeadUntil();
    decision.wait_for = tracker_.WaitedFor();
    decision.in_sync = tracker_.InSync();
    serving_ = now < decision.lead_until && !tracker_.AnyLost(now);
  }
  return decision;
}

void Elector::Lead(Decision& decision) {
  if (tracked_epoch_ != view_.epoch) {
    // Until etcd says who is in sync, any member may be.
    tracker_.Reset(now_, Others());
    tracked_epoch_ = view_.epoch;
    confirmed_ = holds_key_ = false;
  }
  if (opening_ <= view_.epoch) opening_ = 0;
  if (opening_ == 0 && !view_.forced) decision.stand_on = 0;
  const LeaderRecord* record = Record();
  const bool named =
      record != nullptr && record->epoch == view_.epoch && SameNode(record->leader, view_.self);
  tracker_.Update(now_, view_, named && confirmed_ && reachable_);
  if (options_.sabotage == Sabotage::kNoFencing && !(named && reachable_)) tracker_.AbandonLost(now_);
  if (tracker_.Joining()) decision.wake_after = kJoinStep;
  // One that cannot work lets its lease and the promises run out, so that another may take over.
  if (!view_.working) return;
  Poll(decision, Others(), Round());

  if (!named) {
    if (lost_since_ && !view_.forced && MayRebuild(decision)) Propose(decision, view_.epoch, {}, false);
    return;
  }
  // A member that stood and lost follows again only once the record has changed.
  const bool member_stands = std::ranges::any_of(view_.members, [&](const Member& member) {
    const PeerReport* answer = AnswerOf(member, swapped_at_);
    return answer != nullptr && answer->standing;
  });
  const Members wanted = tracker_.Wanted(now_, record->in_sync);
  if (!confirmed_ || !holds_key_ || member_stands || tracker_.Unsettled() ||
      !SameNodes(wanted, record->in_sync) || !SameNodes(wanted, tracker_.InSync())) {
    Propose(decision, view_.epoch, wanted, false);
  } else {
    KeepLease(decision);
  }
}

BootTime Elector::LeadUntil() const {
  const BootTime furthest = now_ + SafePartOf(options_.ttl);
  if (options_.sabotage == Sabotage::kNoFencing && confirmed_) return furthest;
  const Obstacle obstacle = FindObstacle();
  if (obstacle == Obstacle::kDeposed || !view_.working || tracked_epoch_ != view_.epoch) return {};
  // With no word from etcd and no standby to vouch for it, it may be a stranger to the cluster.
  if (!confirmed_ && (tracker_.InSync().empty() || obstacle == Obstacle::kUnrelated)) return {};
  const BootTime leased = holds_key_ ? renewed_ + SafePartOf(options_.ttl) : BootTime{};
  return std::min(furthest, std::max(leased, tracker_.PromisedUntil()));
}

void Elector::Follow(Decision& decision) {
  const LeaderRecord* record = Record();
  const bool won = record != nullptr && record->epoch > view_.epoch && SameNode(record->leader, view_.self);
  if (opening_ <= view_.epoch || (record != nullptr && !won)) opening_ = 0;
  if (won || opening_ != 0) {
    if (decision.stand_on == 0) decision.stand_on = version_ + 1;
    const bool handed_over = won && view_.successor && record->epoch == view_.epoch + 1;
    if (won && view_.stood_on != 0 && (handed_over || now_ >= promised_until_)) opening_ = record->epoch;
    decision.open_epoch = opening_;
    decision.wake_after = kHurry;
    if (view_.working) KeepLease(decision);
    return;
  }
  // Whatever swap it had made can no longer succeed.
  if (state_ && (record == nullptr || record->version >= view_.stood_on)) decision.stand_on = 0;

  const std::optional<Members> in_sync = Candidacy(decision);
  if (!in_sync) return;
  decision.stand_on = version_ + 1;
  if (view_.stood_on != decision.stand_on) return;
  const std::uint32_t epoch = std::max(view_.epoch, record != nullptr ? record->epoch : 0) + 1;
  const bool handed_over = view_.successor && epoch == view_.epoch + 1;
  Propose(decision, epoch, *in_sync,
          record != nullptr && !handed_over && record->leader.name != view_.self.name);
}

std::optional<Members> Elector::Candidacy(Decision& decision) {
  const std::optional<BootTime> since = std::exchange(vacant_since_, std::nullopt);
  if (!view_.working || !state_) return std::nullopt;
  const LeaderRecord* record = Record();
  if (record == nullptr) {
    const bool may = lost_since_ && now_ >= promised_until_ &&
                     (view_.forced || (!view_.delayed && !state_->paused && MayRebuild(decision)));
    return may ? std::optional(Members()) : std::nullopt;
  }
  // It has heard of something later than it has read.
  if (record->version < version_ || record->epoch < view_.epoch) return std::nullopt;
  const Members named = NamedBesides(*record, view_.self);
  if (view_.successor && record->epoch == view_.epoch) return named;
  if (state_->leader_lease != 0 || now_ < promised_until_) return std::nullopt;
  if (view_.forced) return Members();

  vacant_since_ = since;
  if (FindObstacle() != Obstacle::kNone) return std::nullopt;
  vacant_since_ = since.value_or(now_);
  Poll(decision, named, kHurry);
  // Any of them would be safe, so one that outranks this node and yet does not stand is passed over.
  const bool patient = now_ < *vacant_since_ + 2 * options_.ttl;
  const PeerReport self = Report();
  Members in_sync;
  for (const Member& member : named) {
    const bool awaited = peers_[member.name].settled < *vacant_since_ && !SameNode(member, record->leader);
    if (awaited && patient) return std::nullopt;
    const PeerReport* answer = AnswerOf(member, *vacant_since_);
    if (answer == nullptr || answer->primary || !SameNode(answer->node, member)) continue;
    if (patient && answer->candidate && Outranks(*answer, self)) return std::nullopt;
    in_sync.push_back(member);
  }
  return in_sync;
}

// Without the record, only the furthest of ALL members is sure to have every acknowledged commit. They
// must have answered since it was lost, or one might have won an epoch in between.
bool Elector::MayRebuild(Decision& decision) {
  const Members others = Others();
  Poll(decision, others, Round());
  const PeerReport self = Report();
  return std::ranges::all_of(others, [&](const Member& member) {
    const PeerReport* answer = AnswerOf(member, *lost_since_);
    return answer != nullptr && !answer->standing && Outranks(self, *answer);
  });
}

void Elector::KeepLease(Decision& decision) {
  if (lease_ == 0) {
    decision.request = {.kind = EtcdRequest::Kind::kGrant};
  } else if (now_ >= renewed_ + Round()) {
    decision.request = {.kind = EtcdRequest::Kind::kRenew, .lease = lease_};
  } else {
    decision.wake_after = std::min(decision.wake_after, renewed_ + Round() - now_);
  }
}

void Elector::Propose(Decision& decision, std::uint32_t epoch, const Members& in_sync, bool only_if_vacant) {
  // If etcd is so slow that a renewal is always due, the swap still gets its turn.
  if (lease_ == 0 || now_ >= renewed_ + 3 * Round()) return KeepLease(decision);
  decision.request = {.kind = EtcdRequest::Kind::kSwap,
                      .lease = lease_,
                      .expected = state_->stored,
                      .only_if_vacant = only_if_vacant,
                      .record = {view_.database_id, version_ + 1, epoch, view_.self, in_sync}};
}

void Elector::Poll(Decision& decision, const Members& peers, Duration every) {
  for (const Member& member : peers) {
    Peer& peer = peers_[member.name];
    if (peer.pending) continue;
    if (now_ >= peer.asked + every) {
      peer.asked = now_;
      peer.pending = true;
      decision.poll.push_back(member);
    }
    decision.wake_after = std::min(decision.wake_after, peer.asked + every - now_);
  }
}

void Elector::OnEtcdReply(BootTime now, const std::optional<EtcdReply>& reply) {
  const EtcdRequest request = *std::exchange(pending_, std::nullopt);
  reachable_ = reply.has_value();
  if (!reply) {
    retry_at_ = requested_ + kHurry;
  } else if (request.kind == EtcdRequest::Kind::kGrant || request.kind == EtcdRequest::Kind::kRenew) {
    holds_key_ = holds_key_ && reply->lease == lease_;
    lease_ = reply->lease;
    renewed_ = requested_;  // etcd started counting no earlier.
  } else {
    Absorb(now, reply->state);
    if (!reply->swapped) return;
    if (tracked_epoch_ != request.record.epoch) tracker_.Reset(now, {});
    tracker_.Recorded(now, request.record.in_sync);
    tracked_epoch_ = request.record.epoch;
    confirmed_ = holds_key_ = true;
    swapped_at_ = now;
  }
}

void Elector::Absorb(BootTime now, const EtcdState& state) {
  state_ = state;
  read_at_ = requested_;
  if (state.leader_lease != lease_) holds_key_ = false;
  const std::optional<LeaderRecord>& record = state.record;
  const bool related = record && record->database_id == view_.database_id;
  if (related) version_ = std::max(version_, record->version);
  if (!record || (related && (record->version < version_floor_ || record->epoch < epoch_floor_))) {
    lost_since_ = lost_since_.value_or(now);
  } else {
    lost_since_.reset();
  }
}

void Elector::OnAnswer(const std::string& peer_name, const std::optional<PeerReport>& answer) {
  Peer& peer = peers_[peer_name];
  peer.pending = false;
  peer.settled = peer.asked;
  peer.answer.reset();
  if (!answer || answer->database_id != view_.database_id || answer->node.name != peer_name) return;
  peer.answer = answer;
  Hear(*answer);
  tracker_.Answered(peer.asked, *answer);
}

PeerReport Elector::OnPoll(BootTime now, const PeerReport& poll) {
  PeerReport answer = Report();
  answer.promise = {};
  if (poll.database_id != view_.database_id) return answer;
  Hear(poll);
  if (!poll.primary || view_.primary || standing_ || poll.epoch < view_.epoch) return answer;
  if (const LeaderRecord* record = Record()) {
    if (poll.epoch < record->epoch) return answer;
    if (poll.epoch == record->epoch && !SameNode(poll.node, record->leader)) return answer;
    // It has neither its lease nor all the promises, so ours would only keep us from replacing it.
    if (!poll.serving && state_->leader_lease == 0 && answer.candidate) return answer;
  }
  promised_until_ = std::max(promised_until_, now + poll.promise);
  answer.promise = poll.promise;
  return answer;
}

void Elector::Hear(const PeerReport& report) {
  version_ = std::max(version_, report.version);
  if (!report.primary || report.epoch < heard_epoch_) return;
  heard_epoch_ = report.epoch;
  heard_address_ = report.node.address;
}

PeerReport Elector::Report() const {
  return {.node = view_.self,
          .database_id = view_.database_id,
          .version = version_,
          .epoch = view_.epoch,
          .flushed = view_.flushed,
          .priority = options_.priority,
          .primary = view_.primary,
          .serving = serving_,
          .candidate = !view_.primary && !view_.delayed && (lost_since_ || FindObstacle() == Obstacle::kNone),
          .standing = standing_,
          .promise = view_.primary ? options_.ttl : Duration()};
}

ElectionSummary Elector::Summary() const {
  ElectionSummary summary{.obstacle = FindObstacle(), .etcd_reachable = reachable_, .state = state_};
  if (holds_key_ && view_.primary) summary.lease_left = std::max(renewed_ + options_.ttl - now_, Duration());
  for (const Member& member : Others()) {
    if (lost_since_ && AnswerOf(member, *lost_since_) == nullptr) summary.silent.push_back(member);
  }
  return summary;
}

const LeaderRecord* Elector::Record() const {
  const bool usable = state_ && !lost_since_ && state_->record->database_id == view_.database_id;
  return usable ? &*state_->record : nullptr;
}

Obstacle Elector::FindObstacle() const {
  if (view_.database_id == 0) return Obstacle::kNoLog;
  const LeaderRecord* record = Record();
  const bool leads = record != nullptr && SameNode(record->leader, view_.self);
  if (view_.primary && record != nullptr && (!leads || record->epoch != view_.epoch))
    return Obstacle::kDeposed;
  if (state_ && !lost_since_ && record == nullptr) return Obstacle::kUnrelated;
  if (!view_.primary && view_.delayed) return Obstacle::kDelayed;
  if (!reachable_) return Obstacle::kNoEtcd;
  if (record == nullptr) return Obstacle::kRecordLost;
  if (!view_.working) return Obstacle::kNotWorking;
  if (view_.primary) return Obstacle::kNone;
  if (!leads && !Includes(record->in_sync, view_.self) && options_.sabotage != Sabotage::kNoInSyncRule) {
    return Obstacle::kNotInSync;
  }
  return state_->paused ? Obstacle::kPaused : Obstacle::kNone;
}

const PeerReport* Elector::AnswerOf(const Member& member, BootTime since) const {
  const auto peer = peers_.find(member.name);
  const bool answered = peer != peers_.end() && peer->second.answer && peer->second.settled >= since;
  return answered ? &*peer->second.answer : nullptr;
}

Members Elector::Others() const {
  Members others = view_.members;
  std::erase_if(others, [&](const Member& member) { return member.name == view_.self.name; });
  return others;
}

}  // namespace redoubt
