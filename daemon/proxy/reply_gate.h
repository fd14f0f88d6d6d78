#pragma once

#include <list>

#include "daemon/proxy/async.h"
#include "daemon/proxy/own_databases.h"

namespace redoubt::proxy {

// Holds the application's bytes until every commit that they may depend on is acknowledged. Those that were
// read in one round of the event loop share one glimpse of the databases.
class ReplyGate {
 public:
  enum class Outcome { kWaiting, kCleared, kTimedOut, kRoleChanged };

  // A reply's place in the queue. It must stay until it has an outcome.
  struct Waiter {
    std::uint64_t tenure = 0;  // From before the request was sent.
    Instant deadline;
    Outcome outcome = Outcome::kWaiting;
    Bell bell;
  };

  // After the bytes have been read.
  void Add(Waiter& waiter);
  // These two come before and after a survey of the databases.
  void Look(const OwnDatabases& databases);
  void Release(const OwnDatabases& databases, const v1::Announcement* primary);

  std::size_t size() const { return size_; }

 private:
  struct Batch {
    std::vector<Waiter*> waiters;
    OwnDatabases::Glimpses glimpses;
  };

  std::vector<Waiter*> arrivals_;
  std::list<Batch> batches_;
  std::size_t size_ = 0;
};

}  // namespace redoubt::proxy
