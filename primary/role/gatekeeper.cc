#include "primary/role/gatekeeper.h"

namespace redoubt {

Gatekeeper::Gatekeeper(std::unique_ptr<Acknowledger> acknowledger, std::uint64_t epoch_id)
    : acknowledger_(std::move(acknowledger)), claim_{.epoch_id = epoch_id} {
  Enforce();
}

void Gatekeeper::Hold(const Claim& claim) {
  const std::lock_guard lock(mutex_);
  if (claim.epoch_id != claim_.epoch_id) return;
  claim_ = claim;
  Enforce();
}

void Gatekeeper::SetFenced(bool fenced) {
  const std::lock_guard lock(mutex_);
  fenced_ = fenced;
  Enforce();
}

void Gatekeeper::ContinueIn(std::uint64_t epoch_id) {
  const std::lock_guard lock(mutex_);
  claim_ = {.epoch_id = epoch_id};
  if (acknowledger_) acknowledger_->guard().ContinueIn(epoch_id);
  Enforce();
}

void Gatekeeper::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  Enforce();
}

void Gatekeeper::Enforce() {
  if (!acknowledger_) return;
  acknowledger_->Await(claim_.wait_for, claim_.archived.value_or(Lsa::Max()));
  GuardHost& guard = acknowledger_->guard();
  if (closed_ || claim_.gate == Claim::Gate::kRefuse) {
    guard.Refuse();
  } else if (fenced_ || claim_.gate == Claim::Gate::kPause) {
    guard.Pause();
  } else {
    guard.Allow(claim_.until);
  }
}

Claim Gatekeeper::claim() const {
  const std::lock_guard lock(mutex_);
  return claim_;
}

bool Gatekeeper::fenced() const {
  const std::lock_guard lock(mutex_);
  return fenced_;
}

bool Gatekeeper::Leads() const {
  const std::lock_guard lock(mutex_);
  return IsValid();
}

bool Gatekeeper::AllowsWrites() const {
  const std::lock_guard lock(mutex_);
  return IsValid() && (!acknowledger_ || claim_.gate == Claim::Gate::kAllow);
}

}  // namespace redoubt
