#pragma once

#include "shared/decision/sabotage.h"
#include "shared/decision/view.h"

namespace redoubt {

// What a node knows of its group's record and of its own lease, and what it asks the arbiter next.
//
// A bucket has no leases, so a leader's lasts until another node marks the record as challenged, and a TTL
// more by the clock of whoever sees that. The leader counts its lease from each request that finds the record
// unmarked, or takes the mark away. So a bucket is written only when something changes, or is in doubt.
class ArbiterSession {
 public:
  ArbiterSession(Duration ttl, bool is_bucket, Sabotage sabotage)
      : ttl_(ttl), is_bucket_(is_bucket), sabotage_(sabotage) {}

  // Some node has seen this version.
  void Hear(std::uint64_t version) { version_ = std::max(version_, version); }

  // These three set the decision's request.
  void Challenge(BootTime now, Decision& decision) const;
  void KeepLease(BootTime now, Decision& decision) const;
  void Propose(BootTime now, LeaderRecord record, bool only_if_vacant, Decision& decision) const;
  // Comes last in a step: adds a read if one is due, and holds back a request that may not go now.
  void Send(BootTime now, const GroupView& view, Duration read_every, Decision& decision);
  // Nothing means that the outcome is unknown. True if it was a swap that succeeded.
  bool OnReply(BootTime now, const std::optional<ArbiterReply>& reply);

  // The last record read, unless the arbiter has forgotten later ones.
  const LeaderRecord* record() const {
    return state_ && state_->record && !lost_since_ ? &*state_->record : nullptr;
  }
  const Seat* SeatOf(std::uint64_t database_id) const {
    return record() != nullptr ? record()->Find(database_id) : nullptr;
  }
  const std::optional<ArbiterState>& state() const { return state_; }
  bool reading() const { return pending_ && pending_->kind == ArbiterRequest::Kind::kRead; }
  // The record of a swap that is under way.
  const LeaderRecord* proposed() const;
  std::optional<BootTime> lost_since() const { return lost_since_; }
  // Of this node's and the last leader's.
  Duration longest_ttl() const { return std::max(ttl_, leader_ttl_); }
  bool has_tried() const { return has_tried_; }
  bool reachable() const { return reachable_; }
  std::uint64_t version() const { return version_; }
  BootTime read_at() const { return read_at_; }
  bool holds_key() const { return holds_key_; }
  // When the lease that holds the leader's key was last renewed, at the earliest.
  BootTime renewed() const { return renewed_; }

 private:
  void Absorb(BootTime now, const ArbiterState& state);
  void CountBucketLease(BootTime now, bool swapped, bool changed);
  BootTime ChallengeEnds() const { return challenge_seen_ + longest_ttl(); }
  ArbiterRequest Rewrite(ArbiterRequest::Kind kind) const;
  Duration Round() const { return ttl_ / 4; }

  Duration ttl_;
  bool is_bucket_;
  Sabotage sabotage_;
  std::optional<ArbiterRequest> pending_;
  BootTime requested_{}, retry_at_{};
  // What was known when the request was made: a record older than that has been rolled back.
  std::uint64_t version_floor_ = 0;
  std::vector<std::pair<std::uint64_t, std::uint32_t>> epoch_floors_;

  std::optional<ArbiterState> state_;
  bool has_tried_ = false, reachable_ = false;
  BootTime read_at_ = BootTime::min();
  std::optional<BootTime> lost_since_;
  std::uint64_t version_ = 0;

  std::int64_t lease_ = 0;
  BootTime renewed_{};
  bool holds_key_ = false;

  // In a bucket.
  Duration leader_ttl_{};
  LeaderRecord swapped_;                       // By this session, last.
  BootTime challenge_seen_ = BootTime::min();  // When the last one was first seen.
};

// How often to look while something is about to happen.
inline constexpr Duration kHurry = 100ms;

}  // namespace redoubt
