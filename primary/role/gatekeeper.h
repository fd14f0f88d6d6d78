#pragma once

#include <memory>
#include <mutex>

#include "primary/sync/acknowledger.h"
#include "shared/decision/decision.h"

namespace redoubt {

// Keeps the guard in step with a primary's claim. Thread-safe.
class Gatekeeper {
 public:
  // `acknowledger` is null without --sync. The file counts as fenced at first.
  Gatekeeper(std::unique_ptr<Acknowledger> acknowledger, std::uint64_t epoch_id);

  // Each is in force on return. A claim for another epoch is ignored.
  void Hold(const Claim& claim);
  void SetFenced(bool fenced);
  // The primary follows its own epoch with another, for which it has no claim yet.
  void ContinueIn(std::uint64_t epoch_id);
  // No more writes begin, whatever the claim. Those that are waiting may still be acknowledged.
  void Close();

  Claim claim() const;
  bool fenced() const;
  bool Leads() const;
  bool AllowsWrites() const;
  Acknowledger* acknowledger() const { return acknowledger_.get(); }

 private:
  // These need the mutex held.
  void Enforce();
  bool IsValid() const { return !fenced_ && !closed_ && BootNow() < claim_.until; }

  const std::unique_ptr<Acknowledger> acknowledger_;
  mutable std::mutex mutex_;
  Claim claim_;
  bool fenced_ = true, closed_ = false;
};

}  // namespace redoubt
