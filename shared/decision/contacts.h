#pragma once

#include <map>

#include "shared/decision/decision.h"
#include "shared/decision/report.h"

namespace redoubt {

// The polls that a node has sent for one group, and what the other nodes last said.
class Contacts {
 public:
  struct Contact {
    BootTime asked = BootTime::min();
    bool pending = false;
    BootTime settled = BootTime::min();  // When the last poll that is over was sent.
    SharedReport answer;                 // To that poll; null if it failed.
    SharedReport latest;                 // Whoever called whom.
    BootTime heard = BootTime::min();
  };
  using ByAddress = std::map<std::string, Contact>;

  // Polls the address unless a poll is under way, or was sent in the last `every`.
  void Poll(BootTime now, const std::string& address, Duration every, Decision& decision);
  // Polls it until one that was sent at `since` or later is over. True from then on.
  bool Settle(BootTime now, const std::string& address, BootTime since, Decision& decision);

  // Returns when that poll was sent.
  BootTime OnAnswer(BootTime now, const std::string& address, SharedReport answer);
  void OnPoll(BootTime now, SharedReport poll);
  bool Forget(const std::string& name);

  // Null if it has never been polled or heard.
  const Contact* At(const std::string& address) const;
  // Null unless that member answered its last poll, and that was sent at `since` or later.
  const PeerReport* AnswerOf(const Member& member, BootTime since) const;
  const ByAddress& all() const { return contacts_; }

 private:
  ByAddress contacts_;
};

}  // namespace redoubt
