#pragma once

#include "shared/decision/decision.h"
#include "shared/shipping/log_receiver.h"
#include "shared/shipping/neighbours.h"
#include "shared/shipping/source_choice.h"

namespace redoubt {

// Whether a peer, by an earlier greeting, is the primary of this history's latest epoch.
bool Leads(const Peer& peer, const Lineage& lineage);

// Finds the node that a standby should follow, and keeps a stream of its log open.
class Upstream {
 public:
  struct State {
    std::string address;
    std::optional<Peer> peer;  // As it was when the stream began.
    UpstreamNews news;
    bool connected = false;
    Duration silence{};  // Since the last news that came from a primary.
    std::string problem;

    Duration clock_offset() const { return news.currency.clock_offset(); }
  };

  // Unless `may_cascade`, it follows a standby only to find the primary.
  Upstream(Neighbours& neighbours, Store& store, bool may_cascade, bool delayed)
      : neighbours_(neighbours), store_(store), may_cascade_(may_cascade), delayed_(delayed) {}

  // These are for the supervisor's turn.

  // Greets whoever may know better, and returns the node to turn to, if a change is due.
  std::optional<Sighting> Look(const Orders& orders, Duration& again);
  void Follow(const Sighting& upstream, std::shared_ptr<Log> log, LogReceiver::Options options);
  // Once it returns, nothing more is appended to the log.
  void Drop();
  // Why the stream ended, once.
  std::optional<Error> TakeError();
  // Leaves this node alone for a moment, and reports the error meanwhile.
  void Shun(const std::string& address, const Error& error);

  // These are thread-safe.
  State state() const;
  std::string Problem() const;
  void Leave();
  void Nudge();

 private:
  struct Link {
    std::string address;
    std::optional<Peer> peer;
    std::unique_ptr<LogReceiver> receiver;
    UpstreamNews last_news;
    std::string problem;
  };

  // The standby to stay with, if --follow names one.
  std::string Cascade(const Orders& orders, const std::vector<Sighting>& answers);
  void ExplainAbsence(const Peer& self, const std::vector<std::string>& addresses);
  // Empty unless the primary has stepped down for another node.
  std::string ExplainVacancy(const Peer& self) const;
  // The clause that offers to force this node's promotion on that condition. Empty if it is unfit to lead.
  std::string OfferToForce(const Peer& self, const std::string& condition) const;

  Neighbours& neighbours_;
  Store& store_;
  const bool may_cascade_, delayed_;
  const Instant started_ = Now();
  Instant lost_at_ = started_, shunned_until_, cascade_seen_ = started_;
  SourceRota sources_;
  mutable Guarded<Link> link_;
};

}  // namespace redoubt
