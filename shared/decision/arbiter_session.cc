#include "shared/decision/arbiter_session.h"

#include <utility>

namespace redoubt {

void ArbiterSession::KeepLease(BootTime now, Decision& decision) const {
  if (lease_ == 0) {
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
  if (lease_ == 0 || now >= renewed_ + 3 * Round()) return KeepLease(now, decision);
  record.version = version_ + 1;
  decision.request = {.kind = ArbiterRequest::Kind::kSwap,
                      .lease = lease_,
                      .expected = state_->stored,
                      .only_if_vacant = only_if_vacant,
                      .record = std::move(record)};
}

void ArbiterSession::Send(BootTime now, const GroupView& view, Duration read_every, Decision& decision) {
  decision.WakeWithin(reachable_ ? read_every : kHurry);
  // After a failure only a read can tell what became of the request.
  if (!reachable_ || (!decision.request && now >= read_at_ + read_every)) decision.request = ArbiterRequest{};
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
  // A swap that fails is not tried again at once, since nothing may have changed.
  if (!reply ||
      (kind == ArbiterRequest::Kind::kSwap && !reply->swapped && reply->state.stored == state_->stored))
    retry_at_ = requested_ + kHurry;
  if (!reply) return false;
  if (kind == ArbiterRequest::Kind::kGrant || kind == ArbiterRequest::Kind::kRenew) {
    holds_key_ = holds_key_ && reply->lease == lease_;
    lease_ = reply->lease;
    renewed_ = requested_;  // etcd started counting no earlier.
    return false;
  }
  Absorb(now, reply->state);
  holds_key_ = holds_key_ || reply->swapped;
  return reply->swapped && record() != nullptr;
}

void ArbiterSession::Absorb(BootTime now, const ArbiterState& state) {
  // After a long silence, a record may have been made and lost again.
  if (lost_since_ && now > read_at_ + ttl_) lost_since_.reset();
  state_ = state;
  read_at_ = requested_;
  if (state.leader_lease != lease_) holds_key_ = false;
  const std::optional<LeaderRecord>& read = state.record;
  if (read) Hear(read->version);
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
