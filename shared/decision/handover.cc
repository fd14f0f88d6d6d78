// A primary's part in a switchover. It stops the application, fences every database of the group, and only
// then logs a step-down in any. From the first step-down on only a new epoch leads back, and a restart
// finishes the rest.
#include <fmt/format.h>

#include "shared/base/printed_command.h"
#include "shared/base/units.h"
#include "shared/decision/core.h"

namespace redoubt {
namespace {

// A node asks again and again for as long as its promotion runs.
constexpr Duration kAskLasts = 1500ms, kTransactionPatience = 30s, kDismissalStep = 2ms;

}  // namespace

void Core::HandOver(Decision& decision) {
  if (std::ranges::none_of(view_.databases, [](const DatabaseView& each) { return each.copy.primary; })) {
    handing_ = {};
    return;
  }
  for (const DatabaseView& database : view_.databases) {
    const Copy& copy = database.copy;
    if (copy.leader == options_.name && !copy.successor.empty() && !handing_.final)
      handing_ = {copy.successor, now_, true, true};
  }
  if (opening_ != 0 || Forced()) handing_ = {};
  if (!handing_.final) ChooseSuccessor(decision);
  if (handing_.successor.empty() || !handing_.failure.empty()) return;

  const bool dismissed = DismissApplication(decision);
  // Its last requests must be able to write.
  if (!dismissed && handing_.dismissing) return decision.WakeWithin(kDismissalStep);

  // A connection that has seen a fence stays read-only, so none is set while a long transaction in another
  // database may yet defeat the switchover.
  handing_.fencing = handing_.fencing || (dismissed && (view_.databases.size() == 1 || HadGap()));
  handing_.final = handing_.final || std::ranges::all_of(view_.databases, [&](const DatabaseView& database) {
                     return database.fenced && database.obeyed && handing_.since < now_;
                   });
  for (std::size_t i = 0; i < view_.databases.size(); ++i) {
    if (!view_.databases[i].copy.primary) continue;
    auto& [claim, orders] = decision.databases[i];
    orders.move = handing_.final     ? Orders::Move::kStepDown
                  : handing_.fencing ? Orders::Move::kFence
                                     : Orders::Move::kFindGap;
    orders.successor = handing_.successor;
    if (claim && claim->gate == Claim::Gate::kAllow) claim->gate = Claim::Gate::kPause;
  }
  decision.WakeWithin(kHurry);
}

bool Core::HadGap() const {
  return handing_.since < now_ &&
         std::ranges::all_of(
             view_.databases, [](const DatabaseView& each) { return each.obeyed && !each.writer; });
}

// A long transaction may defeat the switchover, and the application should not be down while that is found
// out.
bool Core::DismissApplication(Decision& decision) {
  const bool active =
      !handing_.fencing && std::ranges::any_of(view_.databases, &DatabaseView::application_active);
  handing_.dismissing = handing_.dismissing || (active && HadGap());
  for (DatabaseDecision& each : decision.databases) each.orders.dismisses_application = handing_.dismissing;
  return !active;
}

void Core::ChooseSuccessor(Decision& decision) {
  bool still_asked = false;
  for (const auto& [address, contact] : contacts_.all()) {
    if (!contact.latest || contact.latest->asks == Handover::kNone || now_ >= contact.heard + kAskLasts)
      continue;
    const PeerReport& asker = *contact.latest;
    if (asker.asks == Handover::kCheck) {
      // It must be possible to follow it afterwards.
      contacts_.Poll(now_, address, 500ms, decision);
    } else if (asker.name == handing_.successor) {
      still_asked = !handing_.failure.empty() || ObjectionTo(asker).empty();
    } else if (contact.latest == refused_ask_ || !ObjectionTo(asker).empty()) {
      refused_ask_ = contact.latest;
    } else if (handing_.successor.empty()) {
      handing_ = {asker.name, now_};
      still_asked = true;
    }
  }
  if (!still_asked) handing_ = {};
  if (!still_asked || now_ < handing_.since + kTransactionPatience || !handing_.failure.empty()) return;
  for (const DatabaseView& database : view_.databases) {
    if (!database.writer) continue;
    handing_.failure =
        fmt::format("process {} has kept a write transaction open on {} for {}; let it finish, or end it",
                    *database.writer, database.copy.name, FormatDuration(kTransactionPatience));
  }
}

std::string Core::ObjectionTo(const PeerReport& asker) const {
  const std::string& name = options_.name;
  const bool promised_to_another = !handing_.successor.empty() && handing_.successor != asker.name;
  if (!leads_ || promised_to_another || Deposed())
    return fmt::format("{} has just handed over to another node", Mention(name));
  if (!handing_.failure.empty()) return handing_.failure;
  if (const std::string missing = MissingArbiter(); !missing.empty())
    return fmt::format("{} says: {}", name, missing);
  if (!view_.whole || asker.group_id != options_.group_id || asker.copies.size() != view_.databases.size()) {
    return fmt::format("{} and {} differ on which databases go together", Mention(name), Mention(asker.name));
  }
  for (const DatabaseView& database : view_.databases) {
    const Copy* const copy = asker.Find(database.id());
    if (copy == nullptr || copy->epoch_id != database.copy.epoch_id)
      return fmt::format("{} has just handed over to another node", Mention(name));
    if (database.lent)
      return fmt::format("`redoubt run --exclusive` has the database on {}; wait for it to end",
                         Mention(name));
    if (!database.working || database.resuming) {
      return fmt::format("{} cannot hand over, since {} is not running there", Mention(name),
                         Mention(database.copy.name));
    }
    if (const Tenure* tenure = FindTenure(database); tenure != nullptr && !tenure->alarm.empty())
      return tenure->alarm;
  }
  return {};
}

void Core::AnswerHandover(const PeerReport& poll, PeerReport& answer) const {
  if (poll.asks == Handover::kNone) return;
  const bool stepped_down = std::ranges::any_of(
      view_.databases, [&](const DatabaseView& database) { return database.copy.successor == poll.name; });
  if (stepped_down || (handing_.final && handing_.successor == poll.name)) {
    answer.grants = poll.asks;
    return;
  }
  answer.objection = ObjectionTo(poll);
  if (!answer.objection.empty() || poll.asks == Handover::kNow) return;

  const Contacts::Contact* const contact = contacts_.At(poll.address);
  if (contact == nullptr || contact->settled < now_ - 2s) return;
  if (!contact->answer || contact->answer->run != poll.run) {
    if (contact->pending) return;
    answer.objection = fmt::format(
        "{} cannot reach {} at {}, so it could not follow it; correct that node's --advertise, or open its "
        "port",
        options_.name, poll.name, poll.address);
  } else if (std::ranges::all_of(view_.databases, [&](const DatabaseView& database) {
               return database.membership().Find(poll.name) != nullptr;
             })) {
    answer.grants = Handover::kCheck;
  }
}

}  // namespace redoubt
