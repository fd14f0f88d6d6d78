// When a bucket is read and challenged. While every member keeps promising, the leader needs no lease, and no
// node needs the record.
#include "shared/decision/core.h"

namespace redoubt {

// The leader turns to its lease while the promises still leave it time to get one.
BootTime Core::QuietUntil() const {
  const LeaderRecord* const record = arbiter_.record();
  if (record == nullptr || record->version < arbiter_.version() || arbiter_.state()->challenged ||
      !Certain() || promotion_ || opening_ != 0 || pledge_ != Pledge())
    return {};
  if (!leads_) return LeaderOverdueAt();
  if (!CanLead() || !arbiter_.holds_key() || tenures_.size() != view_.databases.size()) return {};
  BootTime until = BootTime::max();
  for (const auto& [id, tenure] : tenures_) {
    if (tenure.tracker.InSync().empty() || tenure.archive.WaitedFor()) return {};
    until = std::min(until, tenure.tracker.PromisedByAllUntil() - 2 * Round());
  }
  return until;
}

// The lease ends a TTL after the challenge, so that comes at the first doubt. A wrong one costs two requests.
void Core::ChallengeSilentLeader(Decision& decision) {
  if (won_ || opening_ != 0 || (!Forced() && (leads_ || resumes_) && RecordNamesThisNode())) {
    served_at_ = now_;
    return;
  }
  const bool could_stand = !leads_ && FindObstacle() == Obstacle::kNone;
  const bool has_lost_stream = std::ranges::any_of(view_.databases, [](const DatabaseView& each) {
    return each.source.empty() && each.copy.successor.empty();
  });
  // A member that cannot stand must still not report a dead node as the leader.
  const bool is_member = view_.databases.front().membership().Find(options_.name) != nullptr;
  const bool doubts = now_ >= LeaderOverdueAt() ? could_stand || is_member : could_stand && has_lost_stream;
  if (!decision.request && (doubts || Forced())) arbiter_.Challenge(now_, decision);
  if (now_ < promised_until_ && (doubts || Forced())) decision.WakeWithin(promised_until_ - now_);
}

}  // namespace redoubt
