#include "daemon/proxy/switchboard.h"

#include "shared/decision/sabotage.h"

namespace redoubt::proxy {
namespace {

// Nothing tells of a lease's end or of a change in what a primary may do, so those who wait look this often.
constexpr Duration kPollEvery = 4ms;

}  // namespace

Switchboard::Switchboard(const Executor& executor, const ProxyOptions& options, Doorway& doorway,
                         std::shared_ptr<const Keyring> keyring)
    : options_(options),
      doorway_(doorway),
      holds_replies_(ChosenSabotage() != Sabotage::kNoHolding),
      review_(executor, [this] { Review(); }),
      application_(executor, options.application, doorway, review_.waker()),
      others_(executor, std::move(keyring), options.reads_locally, review_.waker()),
      poll_(executor),
      doorway_changes_(doorway.OnChange(review_.waker())) {}

Waker Switchboard::waker() const {
  return Waker([is_attentive = is_attentive_, review = review_.waker()] {
    if (*is_attentive) review();
  });
}

void Switchboard::SetDatabases(OwnDatabases::List with_logs, OwnDatabases::List table_replicas) {
  databases_.Replace(std::move(with_logs), std::move(table_replicas));
  Tick();
}

void Switchboard::AddListener(std::shared_ptr<Call> call, bool reads_locally) {
  announcer_.Add(std::move(call), reads_locally);
  Tick();  // It may be a node that this one has yet to listen to.
}

void Switchboard::Close() {
  is_closed_ = true;
  Tick();
}

void Switchboard::Tick() {
  others_.SetAddresses(databases_.KnownAddresses());
  Review();
  changed_.Ring();
}

bool Switchboard::Serves() const {
  return !is_closed_ && databases_.lead() && doorway_.state() == Doorway::State::kOpenOnPrimary;
}

bool Switchboard::ServesReads() const {
  return options_.reads_locally && databases_.stand_by() &&
         doorway_.state() == Doorway::State::kOpenOnFollower && application_.answers() && others_.primary() &&
         others_.primary()->is_matched();
}

bool Switchboard::IsSync() const {
  const std::shared_ptr<OtherNode>& primary = others_.primary();
  return holds_replies_ && (databases_.any_is_sync() || (primary && primary->word().sync()));
}

bool Switchboard::MustHold(const Route& route) {
  if (route.node || route.holds_reply) return route.holds_reply;
  databases_.Survey();
  return IsSync();
}

void Switchboard::Review() {
  // Set before the survey, so that no progress falls between the two.
  *is_attentive_ = gate_.size() > 0 || caught_up_.has_waiters() || announcer_.has_local_readers();
  gate_.Look(databases_);
  databases_.Survey();
  others_.Listen(databases_);
  const std::shared_ptr<OtherNode>& primary = others_.primary();
  gate_.Release(databases_, primary ? &primary->word() : nullptr);
  announcer_.Announce(databases_, Serves() && application_.answers());
  const Doorway::State doorway = doorway_.state();
  application_.Tend(doorway == Doorway::State::kOpenOnPrimary ||
                    (doorway != Doorway::State::kClosed && options_.reads_locally));

  caught_up_.Ring();
  const std::tuple seen(doorway_.generation(), databases_.lead(), databases_.take_writes(),
                        application_.answers(), ServesReads(),
                        primary && primary->serves() ? primary.get() : nullptr);
  if (std::exchange(last_seen_, seen) != seen) changed_.Ring();
  if (gate_.size() > 0 || changed_.has_waiters()) ReviewSoon();
}

void Switchboard::ReviewSoon() {
  if (std::exchange(is_polling_, true)) return;
  poll_.expires_after(kPollEvery);
  poll_.async_wait([this](boost::system::error_code) {
    is_polling_ = false;
    Review();
  });
}

Switchboard::Choice Switchboard::Choose(const RequestTraits& traits, bool from_node, bool may_catch_up,
                                        Route& route) {
  databases_.Survey();
  const auto send_here = [&](Doorway::State state) {
    route.generation = doorway_.generation();
    route.visit = doorway_.Enter(state);
    if (!route.visit) return Choice::kHold;
    route.stream = application_.Take();
    route.tenure = databases_.tenure();
    route.stops = doorway_.stops();
    route.holds_reply = IsSync();
    return Choice::kSend;
  };
  if (Serves()) {
    // One commit that cannot be acknowledged would hold up every reply after it.
    if (!application_.answers() || (!traits.only_reads && !databases_.take_writes())) return Choice::kHold;
    if (options_.reads_locally || traits.wants_bookmark || announcer_.has_local_readers())
      route.bookmark = announcer_.bookmark();
    return send_here(Doorway::State::kOpenOnPrimary);
  }
  if (from_node) return Choice::kDecline;

  const std::shared_ptr<OtherNode>& primary = others_.primary();
  if (traits.may_stay_local && options_.reads_locally && primary) primary->Compare(databases_);
  if (traits.may_stay_local && ServesReads()) {
    const Bookmark seen = traits.bookmark.value_or(primary->shown());
    if (seen.series == primary->shown().series && seen.number <= primary->shown().number)
      return send_here(Doorway::State::kOpenOnFollower);
    if (seen.series == primary->word().series() && may_catch_up) return Choice::kCatchUp;
  }
  if (!primary || !primary->serves() || databases_.lead()) return Choice::kHold;
  route.stream = primary->TakeTunnel();
  route.node = primary;
  return Choice::kSend;
}

void Switchboard::NoteRefusal(const Route& route) {
  route.node ? route.node->Doubt() : application_.NoteRefusal();
  Review();
}

void Switchboard::KeepStream(Route& route) {
  route.node ? route.node->idle_tunnels().Keep(std::move(route.stream))
             : application_.Keep(std::move(route.stream), route.generation);
}

bool Switchboard::IsAbandoned(const Route& route) const {
  const std::shared_ptr<OtherNode>& primary = others_.primary();
  return route.node && route.node->is_silent() && (databases_.lead() || (primary && primary->serves()));
}

Async<> Switchboard::AwaitChange(Choice choice) {
  ReviewSoon();
  if (choice != Choice::kCatchUp) return changed_.Wait();
  *is_attentive_ = true;
  return caught_up_.Wait();
}

Async<ReplyGate::Outcome> Switchboard::ClearReply(const Route& route, ReplyGate::Waiter& waiter,
                                                  Duration patience) {
  waiter.tenure = route.tenure;
  waiter.deadline = Now() + patience;
  gate_.Add(waiter);
  review_();
  co_await waiter.bell.Wait();
  co_return waiter.outcome;
}

std::string Switchboard::Destination() const {
  if (Serves()) return application_.answers() ? "application" : "";
  const std::shared_ptr<OtherNode>& primary = others_.primary();
  return primary && primary->serves() && !databases_.lead() ? primary->address() : "";
}

std::string Switchboard::Obstacle() const {
  if (Serves())
    return fmt::format(
        "nothing answers at {}; wait if the application is starting, or else start it there, or correct "
        "--app",
        options_.application);
  if (databases_.lead()) return "the application is not running on this primary";
  return "no node is a primary whose application runs" + others_.Failures();
}

}  // namespace redoubt::proxy
