#include "shared/decision/core.h"

#include <utility>

namespace redoubt {

// The process before this one may have made a promise just before it ended.
Core::Core(CoreOptions options, BootTime now)
    : options_(std::move(options)),
      started_(now),
      now_(now),
      arbiter_(options_.ttl, options_.by_bucket, options_.sabotage),
      doubt_since_(now),
      promised_until_(now + options_.ttl),
      served_at_(now) {}

Decision Core::Step(BootTime now, GroupView view) {
  const Duration pause = now - std::exchange(now_, now);
  if (pause > 2 * Round()) {
    for (auto& [id, tenure] : tenures_) tenure.tracker.Excuse(now);
  }
  // It was frozen for long enough to be dropped or replaced.
  if (options_.elects && pause >= options_.ttl) {
    certain_until_ = vouched_until_ = {};
    doubt_since_ = now;
  }
  view_ = std::move(view);
  Decision decision;
  decision.databases.resize(view_.databases.size());
  Summarize();
  serving_ = fetching_ = taking_.renewed = false;
  if (view_.databases.front().id() == 0) {
    if (promotion_) Promote(decision);
    return decision;
  }

  ReviewPeers(decision);
  TendOpening();
  if (options_.elects) UpdateCertainty(decision);
  if (promotion_) Promote(decision);
  Lead(decision);
  if (original_.empty() && (!leads_ || resuming_ || Forced() || opening_ != 0)) Succeed(decision);
  if (!taking_.renewed) taking_ = {.order = taking_.order};
  if (options_.elects) AskArbiter(decision);
  MakeClaims(decision);
  HandOver(decision);
  OrderOpening(decision);
  FinishOrders(decision);
  return decision;
}

void Core::AskArbiter(Decision& decision) {
  Duration read_every = Round();
  if (options_.by_bucket) {
    ChallengeSilentLeader(decision);
    // A bucket's requests cost money. One that is not needed is read only to learn that it still answers.
    if (const BootTime until = QuietUntil(); now_ < until) {
      read_every = std::max<Duration>(1min, Round());
      decision.WakeWithin(until - now_);
    }
  } else if (Forced() ||
             (!leads_ && now_ + Round() >= promised_until_ && FindObstacle() == Obstacle::kNone)) {
    read_every = kHurry;
  }
  const auto awaits_read = [&](const auto& entry) {
    return entry.second.archive.AwaitsRead() && MayConfirmUploads(*FindDatabase(entry.first), entry.second);
  };
  if (!decision.request && std::ranges::any_of(tenures_, awaits_read) && RecordNamesThisNode() && Certain())
    decision.request = ArbiterRequest{};
  arbiter_.Send(now_, view_, read_every, decision);
  if (!decision.request) return;
  for (auto& [id, tenure] : tenures_) tenure.archive.ReadSent();
}

void Core::Summarize() {
  leads_ = named_ = working_ = true;
  epoch_ = 0;
  others_.clear();
  bool stored = true, obeyed = true;
  for (const DatabaseView& database : view_.databases) {
    leads_ = leads_ && database.copy.primary;
    named_ = named_ && database.copy.successor == options_.name;
    working_ = working_ && database.working;
    epoch_ = std::max(epoch_, database.copy.epoch);
    for (const Member& member : database.membership().members) {
      if (!IsSelf(member, database) && !std::ranges::contains(others_, member.name, &Member::name))
        others_.push_back(member);
    }
    if (pledges_read_.insert(database.id()).second) {
      const std::uint64_t version = options_.elects ? database.pledge.version : 0;
      SetPledge({std::max(pledge_.version, version), std::max(pledge_.epoch, database.pledge.epoch)});
      if (version != 0) arbiter_.Hear(version - 1);
      obeyed = false;  // Those were not this core's orders.
    }
    obeyed = obeyed && database.obeyed;
  }
  for (const DatabaseView& database : view_.databases) stored = stored && database.pledge == pledge_;
  pledge_in_force_ = stored && (pledge_in_force_ || obeyed);
  won_ = Won();
  resuming_ = std::ranges::any_of(view_.databases, &DatabaseView::resuming);
  resumes_ =
      resuming_ && std::ranges::all_of(view_.databases, [&](const DatabaseView& each) {
        return each.copy.primary || (each.copy.leader == options_.name && !each.copy.successor.empty());
      });
  resuming_since_ = resuming_ ? std::optional(resuming_since_.value_or(now_)) : std::nullopt;
  std::erase_if(tenures_, [&](const auto& entry) {
    const DatabaseView* const database = FindDatabase(entry.first);
    return database == nullptr || !database->copy.primary || database->copy.epoch_id != entry.second.epoch_id;
  });
}

void Core::SetPledge(Pledge pledge) {
  if (std::exchange(pledge_, pledge) != pledge) pledge_in_force_ = false;
}

void Core::FinishOrders(Decision& decision) const {
  const bool promoting = promotion_ && promotion_->stage != Promotion::Stage::kGettingReady;
  const Orders::Source source = pledge_ != Pledge() || opening_ != 0 ? Orders::Source::kNone
                                : promoting || fetching_             ? Orders::Source::kFurthest
                                                                     : Orders::Source::kUsual;
  for (std::size_t i = 0; i < view_.databases.size(); ++i) {
    const DatabaseView& database = view_.databases[i];
    const Later& later = later_[i];
    Orders& orders = decision.databases[i].orders;
    orders.pledge = pledge_;
    orders.source = source;
    orders.undelayed = promotion_ && promotion_->undelayed;
    if (taking_.occasion && database.wishes.archives && !database.copy.primary) {
      orders.take_archive = taking_.order;
      orders.claims_epoch = won_ ? arbiter_.record()->epoch() : 0;
    }
    orders.leader_address = later.address;
    orders.epoch_id = database.copy.primary ? database.copy.epoch_id : 0;
    if (database.copy.primary &&
        later.epoch > std::max(database.copy.epoch, HasOpened(database) ? 0 : opening_)) {
      orders.move = Orders::Move::kYield;
      orders.epoch = later.epoch;
      orders.successor = later.leader;
      orders.membership.reset();
    }
    if (original_.empty()) continue;
    orders = {.move = Orders::Move::kDisown, .source = Orders::Source::kNone, .leader_address = original_};
  }
}

void Core::OnArbiterReply(BootTime now, const std::optional<ArbiterReply>& reply) {
  const bool was_certain = now < certain_until_, was_read = arbiter_.reading();
  const bool swapped = arbiter_.OnReply(now, reply);
  const LeaderRecord* const record = arbiter_.record();
  if (record != nullptr && (was_certain || swapped) && arbiter_.read_at() >= doubt_since_)
    certain_until_ = std::max(certain_until_, arbiter_.read_at() + CertaintyFor(options_.ttl));
  if (reply && was_read && now < std::max(certain_until_, vouched_until_)) ConfirmUploads();
  if (!swapped) return;
  swapped_at_ = now;
  for (auto& [id, tenure] : tenures_) {
    const Seat* const seat = record->Find(id);
    if (seat == nullptr || seat->epoch != FindDatabase(id)->copy.epoch) continue;
    tenure.tracker.Recorded(now, seat->in_sync);
    tenure.archive.Recorded(now, seat->archived != Lsa());
    tenure.confirmed = true;
  }
}

void Core::OnAnswer(BootTime now, const std::string& address, SharedReport answer) {
  if (answer && answer->run == options_.run) answer = nullptr;  // That address leads back here.
  const BootTime asked = contacts_.OnAnswer(now, address, answer);
  if (!answer || answer->group_id != options_.group_id) return;
  arbiter_.Hear(answer->version);
  for (auto& [id, tenure] : tenures_) {
    const Copy* const copy = answer->Find(id);
    if (copy != nullptr && asked >= tenure.since)
      tenure.tracker.Answered({answer->name, {}, copy->incarnation}, asked, answer->promise);
  }
}

void Core::OnPoll(BootTime now, SharedReport poll) {
  if (poll->run == options_.run) return;
  if (poll->group_id == options_.group_id) arbiter_.Hear(poll->version);
  if (poll->leads()) polled_at_ = now;
  contacts_.OnPoll(now, std::move(poll));
}

PeerReport Core::AnswerTo(const PeerReport& poll) {
  PeerReport answer = MakeReport();
  answer.promise = {};
  AnswerHandover(poll, answer);
  const bool is_primary = std::ranges::any_of(answer.copies, &Copy::primary);
  if (poll.group_id != options_.group_id || !poll.leads() || is_primary || answer.standing) return answer;
  const LeaderRecord* const record = arbiter_.record();
  for (const DatabaseView& database : view_.databases) {
    const Copy* const copy = poll.Find(database.id());
    if (copy == nullptr) continue;
    if (copy->epoch < database.copy.epoch) return answer;
    const Seat* const seat = record != nullptr ? record->Find(database.id()) : nullptr;
    if (seat == nullptr || copy->epoch > seat->epoch) continue;
    if (copy->epoch < seat->epoch || poll.name != record->leader ||
        copy->incarnation != seat->leader_incarnation)
      return answer;
  }
  // It has neither its lease nor all the promises, so ours would only keep us from replacing it.
  if (record != nullptr && !poll.serving && arbiter_.state()->leader_lease == 0 && answer.candidate)
    return answer;
  promised_until_ = std::max(promised_until_, now_ + poll.promise);
  if (poll.serving) served_at_ = now_;
  answer.promise = poll.promise;
  return answer;
}

PeerReport Core::MakeReport() const {
  const bool delayed =
      std::ranges::any_of(view_.databases, [](const DatabaseView& each) { return each.wishes.delayed; });
  const bool forcing = !options_.elects && promotion_ && promotion_->request.force;
  PeerReport report{.name = options_.name,
                    .address = options_.address,
                    .run = options_.run,
                    .group_id = options_.group_id,
                    .members = others_,
                    .version = arbiter_.version(),
                    .priority = options_.priority,
                    .serving = serving_,
                    .candidate = options_.elects && !leads_ && !delayed &&
                                 (arbiter_.lost_since() || FindObstacle() == Obstacle::kNone),
                    .standing = (pledge_ != Pledge() && !leads_) || opening_ != 0 || forcing,
                    .promise = options_.elects && CanLead() ? options_.ttl : Duration(),
                    .certainty = std::max(certain_until_ - now_, Duration()),
                    .asks = promotion_ ? promotion_->asks : Handover::kNone};
  report.copies.reserve(view_.databases.size());
  // As a node that has lost everything would show it.
  if (!view_.whole && !view_.lost.empty()) report.copies.push_back({.name = view_.lost});
  for (const DatabaseView& database : view_.databases) report.copies.push_back(database.copy);
  return report;
}

bool Core::Forget(const std::string& name) {
  const bool member = std::ranges::contains(others_, name, &Member::name);
  const bool removes = member && !tenures_.empty();
  if (removes) forgotten_.insert(name);
  return contacts_.Forget(name) || removes;
}

const DatabaseView* Core::FindDatabase(std::uint64_t id) const {
  const auto found = std::ranges::lower_bound(view_.databases, id, {}, &DatabaseView::id);
  return found != view_.databases.end() && found->id() == id ? &*found : nullptr;
}

// A member with this node's incarnation is this node, before its host's name or its port changed.
bool Core::IsSelf(const Member& member, const DatabaseView& database) const {
  return member.name == options_.name || member.incarnation == database.copy.incarnation;
}

Member Core::SelfIn(const DatabaseView& database) const {
  return {options_.name, options_.address, database.copy.incarnation};
}

}  // namespace redoubt
