#include "simulated_world.h"

namespace redoubt::simulation {

void Timeline::RunFor(Duration length) {
  const Duration end = now_ + length;
  while (!events_.empty() && events_.begin()->first <= end) {
    const auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
  }
  now_ = end;
}

void Network::Send(int from, int to, Action arrive) {
  if (blocked_[from][to] || timeline_.Chance(lost_percent)) return;
  timeline_.After(timeline_.UpTo(timeline_.Chance(late_percent) ? 3s : 10ms), std::move(arrive));
}

void Network::Heal() {
  blocked_ = {};
  lost_percent = late_percent = 0;
}

std::optional<EtcdReply> Etcd::Handle(const EtcdRequest& request) {
  using enum EtcdRequest::Kind;
  if (!running_) return std::nullopt;
  ExpireLeases();
  if (request.kind == kGrant || request.kind == kRenew) {
    if (request.kind == kRenew && !lease_ends_.contains(request.lease)) return EtcdReply{};
    const std::int64_t lease = request.kind == kGrant ? ++serial_ : request.lease;
    lease_ends_[lease] = timeline_.now() + ttl_ + timeline_.UpTo(timeline_.Chance(50) ? 0ms : 500ms);
    return EtcdReply{.lease = lease};
  }
  const bool swaps = request.kind == kSwap && request.expected == state_.stored &&
                     (!request.only_if_vacant || state_.leader_lease == 0);
  if (swaps && !lease_ends_.contains(request.lease)) return std::nullopt;
  if (swaps) {
    state_.stored = std::to_string(++serial_);
    state_.record = request.record;
    state_.leader_lease = request.lease;
  }
  return EtcdReply{.swapped = swaps, .state = state_};
}

void Etcd::Start() {
  if (running_) return;
  running_ = true;
  for (auto& [lease, end] : lease_ends_) end = timeline_.now() + ttl_;
}

void Etcd::LoseEverything() {
  state_ = {};
  lease_ends_.clear();
}

void Etcd::ExpireLeases() {
  std::erase_if(lease_ends_, [&](const auto& lease) { return lease.second <= timeline_.now(); });
  if (!lease_ends_.contains(state_.leader_lease)) state_.leader_lease = 0;
}

}  // namespace redoubt::simulation
