#include "shared/decision/arbiter_session.h"

#include <utility>

namespace redoubt {

ArbiterRequest ArbiterSession::Rewrite(ArbiterRequest::Kind kind) const {
  return {.kind = kind, .expected = state_->stored, .record = *state_->record};
}

// A leader that is out of reach, but running, answers each one.
void ArbiterSession::Challenge(BootTime now, Decision& decision) const {
  if (record() != nullptr && !state_->challenged && now >= challenge_seen_ + 2 * Round())
    decision.request = Rewrite(ArbiterRequest::Kind::kChallenge);
}

void ArbiterSession::KeepLease(BootTime now, Decision& decision) const {
  if (is_bucket_) {
    if (holds_key_ && state_->challenged) decision.request = Rewrite(ArbiterRequest::Kind::kRenew);
  } else if (lease_ == 0) {
    decision.request = {.kind = ArbiterRequest::Kind::kGrant};
  } else if (now >= renewed_ + Round()) {
    decision.request = {.kind = ArbiterRequest::Kind::kRenew, .lease = lease_};
  } else {
    decision.WakeWithin(renewed_ + Round() - now);
  }
}

void ArbiterSession::Propose(BootTime now, LeaderRecord record, bool only_if_vacant,
                             Decision& decision) const {
  // If etcd is so slow that a renewal is always due, the swap still gets its turn.
  if (!is_bucket_ && (lease_ == 0 || now >= renewed_ + 3 * Round())) return KeepLease(now, decision);
  record.version = version_ + 1;
  record.ttl = ttl_;
  decision.request = {.kind = ArbiterRequest::Kind::kSwap,
                      .lease = lease_,
                      .expected = state_->stored,
                      .only_if_vacant = only_if_vacant,
                      .record = std::move(record)};
}

void ArbiterSession::Send(BootTime now, const GroupView& view, Duration read_every, Decision& decision) {
  BootTime due = read_at_ + read_every;
  if (state_ && state_->challenged && state_->leader_lease != 0) due = std::min(due, ChallengeEnds());
  decision.WakeWithin(!reachable_ ? kHurry : is_bucket_ && due > now ? due - now : read_every);
  // After a failure only a read can tell what became of the request.
  if (!reachable_ || (!decision.request && now >= due)) decision.request = ArbiterRequest{};
  if (now < retry_at_) decision.WakeWithin(retry_at_ - now);
  if (pending_ || now < retry_at_) decision.request.reset();
  if (!decision.request) return;
  pending_ = decision.request;
  requested_ = now;
  version_floor_ = version_;
  epoch_floors_.clear();
  for (const DatabaseView& database : view.databases)
    epoch_floors_.emplace_back(database.id(), database.copy.epoch);
}

bool ArbiterSession::OnReply(BootTime now, const std::optional<ArbiterReply>& reply) {
  const ArbiterRequest::Kind kind = std::exchange(pending_, std::nullopt)->kind;
  reachable_ = reply.has_value();
  has_tried_ = true;
  if (!reply) {
    retry_at_ = requested_ + (is_bucket_ ? std::min<Duration>(Round() / 2, 5 * kHurry) : kHurry);
    return false;
  }
  if (!is_bucket_ && (kind == ArbiterRequest::Kind::kGrant || kind == ArbiterRequest::Kind::kRenew)) {
    holds_key_ = holds_key_ && reply->lease == lease_;
    lease_ = reply->lease;
    renewed_ = requested_;  // etcd started counting no earlier.
    return false;
  }
  const bool changed = !state_ || reply->state.stored != state_->stored;
  // A write that fails is not tried again at once, since nothing may have changed.
  if (kind != ArbiterRequest::Kind::kRead && !reply->swapped && !changed) retry_at_ = requested_ + kHurry;
  const bool swapped = kind == ArbiterRequest::Kind::kSwap && reply->swapped;
  Absorb(now, reply->state);
  if (is_bucket_) {
    CountBucketLease(now, swapped, changed);
  } else {
    holds_key_ = swapped || (holds_key_ && state_->leader_lease == lease_);
  }
  return swapped && record() != nullptr;
}

void ArbiterSession::CountBucketLease(BootTime now, bool swapped, bool changed) {
  const LeaderRecord* const read = record();
  if (swapped && read != nullptr) swapped_ = *read;
  holds_key_ = read != nullptr && (swapped || holds_key_) && read->leader == swapped_.leader &&
               read->address == swapped_.address && read->epoch() == swapped_.epoch();
  if (holds_key_ && !state_->challenged) renewed_ = requested_;
  if (state_->challenged && changed) challenge_seen_ = now;
  const bool over =
      !state_->record ||
      (state_->challenged && (requested_ >= ChallengeEnds() || sabotage_ == Sabotage::kNoWaitAfterChallenge));
  state_->leader_lease = over ? 0 : 1;
}

void ArbiterSession::Absorb(BootTime now, const ArbiterState& state) {
  // After a long silence, a record may have been made and lost again.
  if (lost_since_ && now > read_at_ + ttl_) lost_since_.reset();
  state_ = state;
  read_at_ = requested_;
  const std::optional<LeaderRecord>& read = state.record;
  if (read) {
    Hear(read->version);
    leader_ttl_ = read->ttl;
  }
  const auto went_back = [&](const auto& floor) {
    const Seat* const seat = read->Find(floor.first);
    return seat != nullptr && seat->epoch < floor.second;
  };
  const bool lost = read ? read->version < version_floor_ || std::ranges::any_of(epoch_floors_, went_back)
                         : !state.unrelated;
  lost_since_ = lost ? std::optional(lost_since_.value_or(now)) : std::nullopt;
}

const LeaderRecord* ArbiterSession::proposed() const {
  return pending_ && pending_->kind == ArbiterRequest::Kind::kSwap ? &pending_->record : nullptr;
}

}  // namespace redoubt
