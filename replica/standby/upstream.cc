#include "replica/standby/upstream.h"

#include <fmt/format.h>

#include <algorithm>

#include "shared/base/logging.h"
#include "shared/base/printed_command.h"
#include "shared/shipping/source_choice.h"

namespace redoubt {
namespace {

constexpr Duration kCascadeGrace = 30s;  // For a restart of the standby in the middle.

}  // namespace

bool Leads(const Peer& peer, const Lineage& lineage) {
  const bool led_it = peer.is_primary && peer.lineage().current().id == lineage.current().id;
  return lineage.successor.empty() && (led_it || peer.name == lineage.current().primary);
}

std::optional<Sighting> Upstream::Look(const Orders& orders, Duration& again) {
  const Peer self = neighbours_.Self();
  const State now = state();
  const bool streaming = link_.Update([](Link& link) { return link.receiver != nullptr; });
  const std::vector<std::string> addresses = neighbours_.KnownAddresses();

  // A new primary calls every member, so one that is well served need not ask around.
  const bool leads = now.peer && Leads(*now.peer, self.lineage());
  if (!now.connected || !leads || now.silence > Duration()) {
    const Duration every = streaming ? 1s : std::clamp<Duration>((Now() - lost_at_) / 4, 20ms, 500ms);
    neighbours_.peers().Ask(addresses, std::min(every, Now() - lost_at_));
    again = std::min(again, every);
  }
  if (!orders.leader_address.empty()) {
    neighbours_.peers().Ask({orders.leader_address}, 100ms);
    again = std::min<Duration>(again, 100ms);
  }

  std::vector<Sighting> answers = neighbours_.peers().All();
  const Instant since = std::max(lost_at_, Now() - kSilenceMax);
  std::erase_if(answers, [&](const Sighting& answer) {
    return !answer.HeardSince(since) || (answer.error && !answer.asking && answer.asked > answer.heard) ||
           answer.peer->incarnation == self.incarnation || sources_.IsResting(answer.address);
  });

  // A node with no history belongs to whichever database --follow names.
  LogState ours = self.log;
  const auto named = std::ranges::find(answers, neighbours_.follow(), &Sighting::address);
  if (self.lineage().epochs.empty() && named != answers.end()) ours.lineage = named->peer->log.lineage;

  const std::string cascade = Cascade(orders, answers);
  const Sighting* const choice =
      ChooseUpstream(ours, answers, {cascade, orders.source == Orders::Source::kFurthest});
  if (!streaming && choice == nullptr) ExplainAbsence(self, addresses);
  if (choice == nullptr) return std::nullopt;
  if (!cascade.empty() && choice->address != cascade) {
    if (!streaming) ExplainAbsence(self, {cascade});
    return std::nullopt;
  }
  if (!streaming) return *choice;

  // An open stream crosses a switchover by itself.
  const Peer& offered = *choice->peer;
  if (offered.name == now.peer->name) return std::nullopt;
  const bool supersedes =
      offered.is_primary && (!leads || Compare(self.lineage(), offered.lineage()) == Kinship::kNewer);
  const bool better = choice->address == cascade || supersedes || !now.connected ||
                      (!leads && offered.log.end.lsa > now.news.end);
  return better ? std::optional(*choice) : std::nullopt;
}

std::string Upstream::Cascade(const Orders& orders, const std::vector<Sighting>& answers) {
  const std::string& follow = neighbours_.follow();
  const auto named = std::ranges::find(answers, follow, &Sighting::address);
  if (named != answers.end() && named->peer->has_log()) {
    cascade_seen_ = Now();
    if (store_.control().upstream != follow) {
      // A member that was pointed at a standby only wants the way to the primary.
      const bool member = named->peer->lineage().membership.Find(neighbours_.node().name) != nullptr;
      store_.NoteUpstream(follow, !named->peer->is_primary && !(member && store_.control().upstream.empty()));
    }
  }
  if (!may_cascade_ || orders.source == Orders::Source::kFurthest || Now() - cascade_seen_ > kCascadeGrace)
    return {};
  const Control control = store_.control();
  if (!control.cascading || control.upstream != follow) return {};
  // One that is behind this node, or in an older epoch, has nothing to give.
  const bool useless = named != answers.end() && named->peer->has_log() &&
                       named->peer->log.end.lsa < neighbours_.Self().log.end.lsa;
  return useless && state().address != follow ? "" : follow;
}

void Upstream::ExplainAbsence(const Peer& self, const std::vector<std::string>& addresses) {
  if (Now() < shunned_until_ + 1s) return;
  const Lineage& lineage = self.lineage();
  const std::vector<std::string> members = MemberAddresses(lineage, self.address);
  const std::string likeliest = addresses.size() == 1 ? addresses.front()
                                : members.empty()     ? neighbours_.follow()
                                                      : members.front();
  const Sighting sighting = neighbours_.peers().At(likeliest);

  const Kinship kinship =
      sighting.peer && !lineage.epochs.empty() ? Compare(lineage, sighting.peer->lineage()) : Kinship::kSame;

  std::string problem =
      fmt::format("no primary has been found; start it, or see {}", StatusCommandFor(likeliest));
  if (likeliest.empty()) {
    problem = "no node is the primary at present";
  } else if (sighting.error) {
    problem = fmt::format("cannot follow {}: {}", likeliest, sighting.error->what());
  } else if (!sighting.peer || !sighting.HeardSince(lost_at_)) {
    problem = fmt::format("connecting to {}", likeliest);
  } else if (!sighting.peer->has_log()) {
    problem = fmt::format("waiting for {}, which has no log to give; see {}", likeliest,
                          StatusCommandFor(likeliest));
  } else if (kinship == Kinship::kUnrelated) {
    problem = fmt::format(
        "{} serves another database than this node's, so nothing is taken from it; correct --follow",
        likeliest);
    const Member* const primary = lineage.membership.Find(lineage.current().primary);
    if (!lineage.membership.elects && primary != nullptr && primary->address == likeliest)
      problem += OfferToForce(self, "that node has lost its data, and no other was promoted");
  } else if (kinship == Kinship::kRival && sighting.peer->is_primary) {
    problem = fmt::format("{} has an epoch {} of its own; see {}{}", likeliest, lineage.current().number,
                          StatusCommandFor(likeliest),
                          OfferToForce(self, fmt::format("the data of {} is right", Mention(self.name))));
  }
  if (std::string vacancy = ExplainVacancy(self); !vacancy.empty()) problem = std::move(vacancy);
  link_.Update([&](Link& link) { link.problem = problem; });
}

std::string Upstream::ExplainVacancy(const Peer& self) const {
  const Lineage& lineage = self.lineage();
  if (lineage.successor.empty() || lineage.successor == self.name) return {};
  // With an arbiter, a standby takes over by itself.
  return fmt::format("the primary stepped down for {}, which has not taken over; start it{}",
                     Mention(lineage.successor),
                     lineage.membership.elects ? "" : OfferToForce(self, "it is down and stays down"));
}

std::string Upstream::Problem() const {
  const State now = state();
  if (now.problem.empty() || !now.connected) return now.problem;
  // The source is then a standby too, which could only point back at this one.
  const std::string vacancy = ExplainVacancy(neighbours_.Self());
  return vacancy.empty() ? now.problem : vacancy;
}

std::string Upstream::OfferToForce(const Peer& self, const std::string& condition) const {
  if (delayed_ || !self.has_log() || store_.control().install_from != Lsa()) return {};
  return fmt::format("; only if {}, run {}", condition,
                     DaemonCommand("promote --force", self.address, self.database));
}

void Upstream::Follow(const Sighting& upstream, std::shared_ptr<Log> log, LogReceiver::Options options) {
  options.currency = state().news.currency;
  auto receiver = std::make_unique<LogReceiver>(*neighbours_.node().connect(upstream.address), std::move(log),
                                                std::move(options));
  link_.Update([&](Link& link) {
    if (link.address != upstream.address) {
      Say(Level::kInfo, neighbours_.Self().database,
          fmt::format("following {} at {}", upstream.peer->name, upstream.address));
      link.problem.clear();
    }
    link.address = upstream.address;
    link.peer = upstream.peer;
    link.receiver = std::move(receiver);
  });
}

void Upstream::Drop() {
  link_.Update([](Link& link) {
    if (link.receiver && link.receiver->news().heard != Instant::min())
      link.last_news = link.receiver->news();
    return std::move(link.receiver);  // To be destroyed outside the lock.
  });
}

std::optional<Error> Upstream::TakeError() {
  std::optional<Error> error =
      link_.Update([](Link& link) { return link.receiver ? link.receiver->error() : std::nullopt; });
  if (!error) return error;
  Drop();
  lost_at_ = Now();
  return error;
}

void Upstream::Shun(const std::string& address, const Error& error) {
  shunned_until_ = Now() + sources_.NoteFailure(address, error, {});
  std::string problem = fmt::format("cannot follow {}: {}", address, error.what());
  // A standby that lacks this node's log says nothing of the primary.
  const std::optional<Peer> source = neighbours_.peers().At(address).peer;
  if (source && source->is_primary && problem.contains(kMayBeRolledBack)) {
    const Peer self = neighbours_.Self();
    problem += OfferToForce(self, fmt::format("that is {}", Mention(self.name)));
  }
  link_.Update([&](Link& link) { link.problem = problem; });
}

Upstream::State Upstream::state() const {
  return link_.Update([&](Link& link) {
    State state{link.address, link.peer, link.receiver ? link.receiver->news() : UpstreamNews()};
    const bool heard = state.news.heard != Instant::min();
    state.connected = heard && !link.receiver->error() && Now() - state.news.heard < kSilenceMax;
    if (!heard) state.news = link.last_news;
    state.silence = state.news.currency.silence() +
                    (state.connected ? Duration() : Now() - std::max(state.news.heard, started_));
    if (heard && !link.receiver->error()) link.problem.clear();

    if (!link.problem.empty()) {
      state.problem = link.problem;
    } else if (!state.connected) {
      state.problem =
          heard ? fmt::format("{} has gone silent; check it, and the network to it", link.address)
                : fmt::format("connecting to {}", link.address.empty() ? "the primary" : link.address);
    } else if (state.silence > 1s) {
      state.problem = fmt::format("{} is not keeping up with the database; see {}", link.address,
                                  StatusCommandFor(link.address));
    }
    return state;
  });
}

void Upstream::Leave() {
  link_.Update([](Link& link) {
    if (link.receiver) link.receiver->Leave();
  });
}

void Upstream::Nudge() {
  link_.Update([](Link& link) {
    if (link.receiver) link.receiver->Nudge();
  });
}

}  // namespace redoubt
