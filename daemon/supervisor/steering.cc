#include "daemon/supervisor/steering.h"

#include "shared/base/poll.h"
#include "shared/log/log_queries.h"

namespace redoubt {

Steering::Steering(const DatabaseOptions& options, OpenDatabase& database, Journal& journal, NewsLine news,
                   Hooks hooks)
    : options_(options),
      database_(database),
      journal_(journal),
      news_(std::move(news)),
      hooks_(std::move(hooks)) {
  latest_.orders.pledge = database.store().control().pledge;
}

Steering::Turn Steering::BeginTurn() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

Orders Steering::AwaitFirstWord() const {
  PollUntil(3s, [&] {
    const std::lock_guard lock(mutex_);
    return has_asked_around_ || latest_.orders.move == Orders::Move::kYield;
  });
  return BeginTurn().orders;
}

bool Steering::EndTurn(const Turn& turn) {
  const std::lock_guard lock(mutex_);
  const bool first = std::exchange(obeyed_, turn.number) != turn.number;
  if (first || turn.orders.move != Orders::Move::kStay) news_.waker()();
  return first;
}

DatabaseView Steering::View() {
  const std::shared_ptr<Role> role = hooks_.role();
  std::unique_lock lock(mutex_);
  // With no role it follows no one, and only a membership is left to do.
  const bool obeyed = obeyed_ == latest_.number || (!role && !latest_.orders.membership);
  DatabaseView view{.wishes = options_.wishes(), .obeyed = obeyed, .confirmed_epoch = confirmed_epoch_};
  lock.unlock();
  const Store::Summary own = database_.store().Summarize();
  const Lineage& lineage = *own.log.lineage;
  view.copy = {.name = options_.name,
               .database_id = lineage.epochs.empty() ? 0 : lineage.database_id,
               .incarnation = own.incarnation,
               .epoch = lineage.current().number,
               .epoch_id = lineage.current().id,
               .end = own.log.end,
               .primary = own.is_primary,
               .leader = lineage.current().primary,
               .successor = lineage.successor};
  view.lineage = own.log.lineage;
  view.commit = own.log.commit;
  view.base = own.log.base;
  view.pledge = own.pledge;
  view.restored = own.is_restored;
  view.running = role != nullptr;
  view.failing = !role && !journal_.Problems().empty();
  view.busy = !journal_.meter().Line().empty();
  view.application_active = hooks_.daemon.application_is_active();
  if (role) role->Show(view);
  if (database_.archiver() != nullptr) database_.archiver()->Show(view);
  for (const Follower& follower : database_.neighbours().followers().List()) {
    view.followers.push_back({{follower.name, follower.address, follower.incarnation},
                              follower.connected(),
                              follower.seeded,
                              follower.leaving,
                              follower.flushed,
                              follower.received});
  }
  return view;
}

void Steering::Obey(const DatabaseDecision& decision) {
  const std::optional<Claim>& claim = decision.claim;
  if (const std::shared_ptr<Role> role = hooks_.role(); role && claim) role->Hold(*claim);
  if (claim && claim->until != BootTime()) hooks_.daemon.lease_ends(claim->until);
  if (claim && database_.archiver() != nullptr) database_.archiver()->Serve(*claim);
  database_.neighbours().SetLead(decision.orders.leader_address);

  const std::lock_guard lock(mutex_);
  if (claim && claim->until == BootTime::max()) confirmed_epoch_ = claim->epoch_id;
  has_asked_around_ = claim && claim->has_asked_around;
  const bool leads = claim && BootNow() < claim->until;
  const bool news = decision.orders != latest_.orders;
  if (decision.orders.dismisses_application != latest_.orders.dismisses_application)
    hooks_.daemon.dismiss_application(decision.orders.dismisses_application);
  if (news) latest_ = {decision.orders, latest_.number + 1};
  if (std::exchange(leads_, leads) != leads || news) hooks_.wake();
}

bool Steering::Strays(const std::string& node, const Copy& copy) {
  const Store::Summary own = database_.store().Summarize();
  if (!own.is_primary || own.log.end.lsa == Lsa() || own.log.lineage->current().id != copy.epoch_id)
    return false;
  // A follower's log was checked when it connected.
  const std::vector<Follower> followers = database_.neighbours().followers().List();
  const auto follower = std::ranges::find(followers, node, &Follower::name);
  if (follower != followers.end() && follower->connected() && follower->incarnation == copy.incarnation)
    return false;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = matched_.find(node); found != matched_.end() && found->second == copy.end)
      return false;
  }
  // Log that is lost here shows nothing either way.
  bool contained = true;
  const LogPoint end = database_.store().Offered().end;
  if (!LossIn([&] { contained = LogContains(database_.store().folder().log(), end, copy.end); }) &&
      !contained)
    return true;
  const std::lock_guard lock(mutex_);
  if (matched_.size() > kMembersMax) matched_.clear();
  matched_[node] = copy.end;
  return false;
}

bool Steering::ForgetFollower(const std::string& name) {
  bool known = database_.neighbours().followers().Forget(name);
  known = database_.changes().Forget(name) || known;
  return database_.neighbours().peers().Forget(name) || known;
}

}  // namespace redoubt
