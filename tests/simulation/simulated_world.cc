#include "simulated_world.h"

#include <fmt/core.h>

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

std::optional<ArbiterReply> Arbiter::Handle(std::uint64_t group_id, const ArbiterRequest& request) {
  using enum ArbiterRequest::Kind;
  if (!running_) return std::nullopt;
  if (is_bucket_) return HandleAsBucket(data_.groups[group_id], request);
  auto& leases = data_.lease_ends;
  std::erase_if(leases, [&](const auto& lease) { return lease.second <= timeline_.now(); });
  if (request.kind == kGrant || request.kind == kRenew) {
    if (request.kind == kRenew && !leases.contains(request.lease)) return ArbiterReply{};
    const std::int64_t lease = request.kind == kGrant ? ++serial_ : request.lease;
    leases[lease] = timeline_.now() + ttl_ + timeline_.UpTo(timeline_.Chance(50) ? 0ms : 500ms);
    return ArbiterReply{.lease = lease};
  }
  ArbiterState& state = data_.groups[group_id];
  if (!leases.contains(state.leader_lease)) state.leader_lease = 0;
  state.paused = paused_;
  const bool swaps = request.kind == kSwap && request.expected == state.stored &&
                     (!request.only_if_vacant || state.leader_lease == 0);
  if (swaps && !leases.contains(request.lease)) return std::nullopt;
  if (swaps) {
    state.stored = std::to_string(++serial_);
    state.record = request.record;
    state.leader_lease = request.lease;
  }
  return ArbiterReply{.swapped = swaps, .state = state};
}

ArbiterReply Arbiter::HandleAsBucket(ArbiterState& state, const ArbiterRequest& request) {
  state.paused = paused_;
  const bool swaps = request.kind != ArbiterRequest::Kind::kRead && request.expected == state.stored;
  if (swaps) {
    state.stored = std::to_string(++serial_);
    state.record = request.record;
    state.challenged = request.kind == ArbiterRequest::Kind::kChallenge;
  }
  return {.swapped = swaps, .state = state};
}

void Arbiter::Start() {
  if (running_) return;
  running_ = true;
  for (auto& [lease, end] : data_.lease_ends) end = timeline_.now() + ttl_;
}

std::string Arbiter::Describe() const {
  std::string text;
  for (const auto& [id, state] : data_.groups) {
    if (!state.record) continue;
    text += fmt::format("arbiter: group {:x}, version {}, led by {}", id, state.record->version,
                        state.record->leader);
    for (const Seat& seat : state.record->seats) {
      text += fmt::format("; {:x} in epoch {} with", seat.database_id, seat.epoch);
      for (const Member& member : seat.in_sync) text += " " + member.name;
      if (seat.archived != Lsa()) text += " the archive";
    }
    text += '\n';
  }
  return text;
}

void Archive::Put(const LogRecord* log) {
  const LogRecord*& end = ends_[{log->epoch().number, log->epoch().id}];
  if (end == nullptr || end->length < log->length) end = log;
}

bool Archive::HasTie() const {
  return std::ranges::count_if(
             ends_, [&](const auto& each) { return each.first.first == Head()->epoch().number; }) > 1;
}

bool Archive::Has(const LogRecord* record) const {
  return std::ranges::any_of(ends_, [&](const auto& each) { return Contains(each.second, record); });
}

}  // namespace redoubt::simulation
