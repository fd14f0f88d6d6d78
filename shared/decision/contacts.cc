#include "shared/decision/contacts.h"

namespace redoubt {

void Contacts::Poll(BootTime now, const std::string& address, Duration every, Decision& decision) {
  Contact& contact = contacts_[address];
  if (contact.pending) return;
  if (now >= contact.asked + every) {
    contact.asked = now;
    contact.pending = true;
    decision.polls.push_back(address);
  } else {
    decision.WakeWithin(contact.asked + every - now);
  }
}

bool Contacts::Settle(BootTime now, const std::string& address, BootTime since, Decision& decision) {
  if (contacts_[address].settled >= since) return true;
  Poll(now, address, {}, decision);
  return false;
}

BootTime Contacts::OnAnswer(BootTime now, const std::string& address, SharedReport answer) {
  Contact& contact = contacts_[address];
  contact.pending = false;
  contact.settled = contact.asked;
  if (answer) {
    contact.latest = answer;
    contact.heard = now;
  }
  contact.answer = std::move(answer);
  return contact.settled;
}

void Contacts::OnPoll(BootTime now, SharedReport poll) {
  constexpr std::size_t kContactsMax = 4 * kMembersMax;
  if (contacts_.size() >= kContactsMax && !contacts_.contains(poll->address)) return;
  Contact& contact = contacts_[poll->address];
  // A node that has just come back is worth another call now.
  const bool back = !contact.latest || contact.latest->run != poll->run;
  if (back && !contact.pending) contact.asked = BootTime::min();
  contact.latest = std::move(poll);
  contact.heard = now;
}

bool Contacts::Forget(const std::string& name) {
  bool found = false;
  for (auto& [address, contact] : contacts_) {
    if (!contact.latest || contact.latest->name != name) continue;
    contact.latest = contact.answer = nullptr;
    found = true;
  }
  return found;
}

const Contacts::Contact* Contacts::At(const std::string& address) const {
  const auto found = contacts_.find(address);
  return found == contacts_.end() ? nullptr : &found->second;
}

const PeerReport* Contacts::AnswerOf(const Member& member, BootTime since) const {
  const auto fits = [&](const Contact& contact) {
    return contact.answer && contact.settled >= since && contact.answer->name == member.name;
  };
  if (const Contact* logged = At(member.address); logged != nullptr && fits(*logged))
    return logged->answer.get();
  // It may have moved since the log named it.
  for (const auto& [address, contact] : contacts_) {
    if (fits(contact)) return contact.answer.get();
  }
  return nullptr;
}

}  // namespace redoubt
