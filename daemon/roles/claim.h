#pragma once

#include <memory>
#include <mutex>

#include "daemon/database/site.h"
#include "daemon/election/facts.h"
#include "primary/sync/acknowledger.h"

namespace redoubt {

// What decides whether a primary takes writes.
struct Terms {
  BootTime until{};  // It claims nothing from then on.
  bool fenced = true;
  bool stepping_down = false;
  std::string alarm;  // Why the operator must choose between this node and another.
  Members awaited, in_sync;

  bool valid() const { return alarm.empty() && BootNow() < until; }
  bool writable() const { return valid() && !fenced && !stepping_down; }
};

// Keeps the guard in step with a primary's terms. Thread-safe.
class Claim {
 public:
  // Without `sync`, it switches the guard off.
  Claim(Site& site, std::shared_ptr<Log> log, bool sync);

  // In force on return. Call it also when a follower comes or goes.
  void Update(const std::function<void(Terms&)>& change);

  Terms terms() const;
  std::string Problem() const;

  // Null without `sync`.
  Acknowledger* acknowledger() const { return acknowledger_.get(); }

 private:
  // The first awaited standby that is not there; empty if all are.
  std::string Missing(const Members& awaited) const;

  Site& site_;
  std::unique_ptr<Acknowledger> acknowledger_;
  mutable std::mutex mutex_;
  Terms terms_;
  bool has_led_ = false;
};

}  // namespace redoubt
