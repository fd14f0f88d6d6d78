#include "daemon/roles/claim.h"

#include <fmt/format.h>

#include <algorithm>

namespace redoubt {
namespace {

constexpr Duration kUnguardedRemembered = 5min;

}  // namespace

Claim::Claim(Site& site, std::shared_ptr<Log> log, bool sync) : site_(site) {
  if (!sync) {
    GuardHost::Remove(site.options.path);
    return;
  }
  acknowledger_ = std::make_unique<Acknowledger>(
      site.options.path, site.options.sync_timeout, std::move(log), site.followers,
      [&site] { site.database->CheckStillInPlace(); }, site.FailureHandler());
}

void Claim::Update(const std::function<void(Terms&)>& change) {
  const std::lock_guard lock(mutex_);
  change(terms_);
  if (!acknowledger_) return;
  const Peer self = site_.Self();
  GuardHost& guard = acknowledger_->guard();
  guard.ContinueIn(self.lineage().current().id);

  // Until there has been a lease or a confirmation, it is not known whom to wait for, nor whether the
  // commits that an earlier run left waiting are still this node's to acknowledge.
  has_led_ = has_led_ || terms_.valid();
  const bool too_few = terms_.in_sync.size() < site_.options.min_in_sync;
  if (has_led_ && terms_.until != BootTime())
    acknowledger_->Await(too_few ? std::nullopt : std::optional(terms_.awaited));

  const bool lapsed = self.lineage().membership.elects && !terms_.valid();
  if (lapsed || !terms_.alarm.empty() || too_few) {
    guard.Refuse();
  } else if (!terms_.writable() || !Missing(terms_.awaited).empty()) {
    guard.Pause();
  } else {
    guard.Allow(terms_.until);
  }
}

Terms Claim::terms() const {
  const std::lock_guard lock(mutex_);
  return terms_;
}

std::string Claim::Missing(const Members& awaited) const {
  const std::vector<Follower> followers = site_.followers.List();
  for (const Member& member : awaited) {
    const auto follower = std::ranges::find(followers, member.name, &Follower::name);
    if (follower == followers.end() || !follower->connected()) return member.name;
  }
  return {};
}

std::string Claim::Problem() const {
  const Terms now = terms();
  if (!now.alarm.empty()) return now.alarm;
  if (!now.valid() && site_.elects()) {
    return "this primary has neither its lease in etcd nor word from every standby in sync, so it takes no "
           "writes";
  }
  if (!now.valid()) {
    return "no standby has confirmed that this node is still the primary; start one or, if none was "
           "promoted, run "
           "`redoubt promote --force` here, or `redoubt forget` those that are gone";
  }
  if (!acknowledger_) return {};
  if (const std::string missing = Missing(now.awaited); !missing.empty()) {
    return fmt::format(
        "writes are waiting for {0}, a standby in sync that does not answer; start it, or run "
        "`redoubt forget {0}`",
        missing);
  }
  if (now.in_sync.size() < site_.options.min_in_sync) {
    return fmt::format(
        "writes are refused, since {} standbys are in sync and --min-in-sync is {}; start a standby",
        now.in_sync.size(), site_.options.min_in_sync);
  }
  if (now.in_sync.empty()) return "no standby is in sync, so commits are on this node alone; start a standby";
  if (Now() < acknowledger_->last_unguarded_commit() + kUnguardedRemembered) {
    return "in the last 5 minutes a connection without the guard has committed, which --sync does not cover; "
           "run "
           "every writer under --exec or `redoubt run`, or load the guard into it";
  }
  return {};
}

}  // namespace redoubt
