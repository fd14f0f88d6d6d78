#include "daemon/proxy/reply_gate.h"

namespace redoubt::proxy {

void ReplyGate::Add(Waiter& waiter) {
  waiter.outcome = Outcome::kWaiting;
  arrivals_.push_back(&waiter);
  ++size_;
}

void ReplyGate::Look(const OwnDatabases& databases) {
  if (!arrivals_.empty()) batches_.push_back({std::exchange(arrivals_, {})});
  for (Batch& batch : batches_) databases.Look(batch.glimpses);
}

void ReplyGate::Release(const OwnDatabases& databases, const v1::Announcement* primary) {
  const Instant now = Now();
  batches_.remove_if([&](Batch& batch) {
    const bool settled = databases.HaveSettled(batch.glimpses, primary);
    size_ -= std::erase_if(batch.waiters, [&](Waiter* waiter) {
      waiter->outcome = waiter->tenure != databases.tenure() ? Outcome::kRoleChanged
                        : settled                            ? Outcome::kCleared
                        : now >= waiter->deadline            ? Outcome::kTimedOut
                                                             : Outcome::kWaiting;
      if (waiter->outcome == Outcome::kWaiting) return false;
      waiter->bell.Ring();
      return true;
    });
    return batch.waiters.empty();
  });
}

}  // namespace redoubt::proxy
