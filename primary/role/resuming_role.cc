#include "primary/role/resuming_role.h"

#include <fmt/format.h>

#include "redoubt/v1/admin.pb.h"
#include "shared/base/crash_point.h"
#include "shared/role/describe.h"
#include "shared/shipping/log_repair.h"

namespace redoubt {

bool MustResume(const Store& store, const std::string& own_name) {
  const Store::Summary own = store.Summarize();
  const Lineage& lineage = *own.log.lineage;
  const auto is_another = [&](const Member& member) {
    return member.name != own_name && member.incarnation != own.incarnation;
  };
  return store.control().doubted_epoch == lineage.current().id &&
         std::ranges::any_of(lineage.membership.members, is_another);
}

ResumingRole::ResumingRole(const RoleContext& context) : context_(context), log_(work_.store.RequireLog()) {}

std::optional<Ending> ResumingRole::Tend(const Orders& orders, Duration& again) {
  const Epoch epoch = log_->flushed().lineage->current();
  const bool opens = orders.move == Orders::Move::kOpen && orders.epoch > epoch.number;
  const bool yields = orders.move == Orders::Move::kYield && orders.epoch_id == epoch.id;
  ordered_at_ = opens || yields ? std::min(ordered_at_, Now()) : Instant::max();
  const Duration every = std::clamp<Duration>((Now() - started_) / 4, 20ms, 500ms);
  neighbours_.peers().Ask(neighbours_.KnownAddresses(), every);
  again = every;
  const bool all_asked = TakeLongestTail(started_);
  if (rolled_back_) return Ending{[](const Workspace& work, HeldFile&) { work.store.GiveUpResuming(); }};
  const Duration patience = failure_.Get().empty() ? (all_asked ? 0s : 1s) : 10s;
  if ((!opens && !yields) || Now() - patience < ordered_at_) return std::nullopt;
  CrashPoint("tail-taken");
  return Ending{.superseded = yields, .opens_epoch = opens};
}

bool ResumingRole::TakeLongestTail(Instant asked_since) {
  bool all_asked = true;
  for (const std::string& address : neighbours_.KnownAddresses()) {
    const Sighting sighting = neighbours_.peers().At(address);
    all_asked = all_asked && (sighting.HeardSince(asked_since) || sighting.error);
    if (!sighting.HeardSince(Now() - kSilenceMax) || !sighting.peer->has_log()) continue;
    const LogState own = log_->flushed();
    const Lineage& theirs = sighting.peer->lineage();
    const auto ours = std::ranges::find(theirs.epochs, own.lineage->current().id, &Epoch::id);
    if (ours == theirs.epochs.end()) continue;
    const Lsa end = std::min(sighting.peer->log.end.lsa, theirs.EndOfEpoch(ours->number).value_or(Lsa()));
    const Lsa settled = ours->id == theirs.current().id ? sighting.peer->settled : Lsa();
    rolled_back_ = rolled_back_ || settled > own.end.lsa;
    if (rolled_back_) break;
    if (settled > sure_) work_.store.NoteSure(sure_ = settled);
    if (end > own.end.lsa) Fetch(sighting, end);
  }
  return all_asked;
}

void ResumingRole::Fetch(const Sighting& source, Lsa end) {
  const std::uint64_t before = log_->flushed().end.lsa.byte;
  try {
    rolled_back_ = !ExtendLog(*log_, *neighbours_.node().connect(source.address), work_.options.name, end,
                              *work_.cancellation);
    failure_.Exchange("");
  } catch (const Error& error) {
    if (error.fault() == Fault::kFailed || error.fault() == Fault::kCancelled) throw;
    failure_.Exchange(
        fmt::format("the end of this node's log cannot be had from {}: {}", source.peer->name, error.what()));
  }
  log_->Flush();
  if (const std::uint64_t taken = log_->flushed().end.lsa.byte - before; taken > 0) {
    work_.journal.Note(
        "resume", fmt::format("fetched {} of its own log from {}", FormatSize(taken), source.peer->name));
    context_.news();
  }
}

void ResumingRole::Show(DatabaseView& view) const { view.working = view.resuming = true; }

// Nothing is captured meanwhile.
void ResumingRole::Describe(v1::DatabaseStatus& status) const {
  DescribeLag({.uncaptured = Now() - started_}, status);
  status.set_lag_at_most_seconds(status.lag_seconds());
}

Outcome<EpochLsa> ResumingRole::Head(std::uint32_t /*hops*/, Duration /*patience*/) {
  return std::unexpected("the primary has yet to resume after a power cut; see `redoubt status`");
}

}  // namespace redoubt
