// A model of what the roles do: they carry out orders, a database at a time and never at once, and ship the
// log.
#include <algorithm>
#include <utility>

#include "simulated_node.h"

namespace redoubt::simulation {
namespace {

constexpr Duration kTick = 1s, kSilence = 3s;

}  // namespace

void Node::CreateDatabases() {
  for (int database = 0; database < world_.databases; ++database) {
    Disk& disk = disks_[database];
    disk.owned_epoch = ++world_.serial;
    disk.fenced = false;
    const Lineage lineage{
        IdOf(database), {{1, disk.owned_epoch, {}, name_}}, "", {.members = {self(database)}}};
    disk.log = &world_.records.emplace_back(LogRecord{nullptr, 1, std::make_shared<Lineage>(lineage)});
  }
}

bool Node::primary(int database) const {
  const Disk& disk = disks_[database];
  return disk.log != nullptr && disk.log->epoch().id == disk.owned_epoch &&
         disk.log->lineage->successor.empty();
}

bool Node::Claims(int database) const {
  return running() && primary(database) && Clock() < process_->roles[database].claim.until;
}

bool Node::AllowsWrites(int database) const {
  return Claims(database) && !disks_[database].fenced &&
         (world_.mode == Mode::kAsync || process_->roles[database].claim.gate == Claim::Gate::kAllow);
}

bool Node::Contested() const {
  return running() &&
         std::ranges::any_of(process_->roles, [](const Role& role) { return role.claim.contested; });
}

bool Node::Awaits(int database, const Node& standby) const {
  return Includes(process_->roles[database].claim.in_sync, standby.self(database));
}

void Node::Obey(int database, const DatabaseDecision& decision) {
  Role& role = process_->roles[database];
  if (decision.claim && working_[database] && primary(database) && !IsResuming(database) &&
      decision.claim->epoch_id == log(database)->epoch().id) {
    role.claim = *decision.claim;
    if (role.claim.until == BootTime::max()) role.confirmed_epoch = role.claim.epoch_id;
    Release(database);
  }
  if (decision.claim) role.archive_claim = *decision.claim;
  if (role.archive_claim.needs_archive) TendArchive(database);
  if (decision.orders == role.orders) return;
  role.orders = decision.orders;
  role.obeyed = false;
  TakeTurn(database);
}

// A turn takes a while, now and then longer than a lease, and the orders may change meanwhile.
void Node::TakeTurn(int database) {
  Role& role = process_->roles[database];
  if (std::exchange(role.in_turn, true)) return;
  const bool slow = role.orders.move > Orders::Move::kUnfence && world_.timeline.Chance(15);
  world_.timeline.After(world_.timeline.UpTo(slow ? 2 * World::kTtl : 20ms),
                        InProcess([this, database, orders = role.orders] {
                          Role& role = process_->roles[database];
                          role.in_turn = false;
                          if (!working_[database]) return;
                          role.obeyed = orders == role.orders;
                          if (!role.obeyed) TakeTurn(database);
                          Notify(database);
                          CarryOut(database, orders);
                        }));
}

void Node::CarryOut(int database, const Orders& orders) {
  using enum Orders::Move;
  Disk& disk = disks_[database];
  Role& role = process_->roles[database];
  if (orders.move == kDisown) return Kill();
  if (orders.source == Orders::Source::kNone) role.upstream = -1;
  disk.pledge = orders.pledge;
  if (disk.log == nullptr) return;

  if (orders.move == kOpen && orders.epoch > disk.log->epoch().number) {
    GiveUpEpoch(database);
    disk.owned_epoch = ++world_.serial;
    ++world_.epochs_opened;
    world_.copy_took_part |= host_ == Network::kClone;
    Append(database, [&](Lineage& lineage) {
      lineage.epochs = {{orders.epoch, disk.owned_epoch, {}, name_}};
      lineage.successor.clear();
    });
    if (world_.timeline.Chance(1)) return Kill();  // The power fails between the two records.
    Append(database, [&](Lineage& lineage) { lineage.membership = *orders.membership; });
  } else if (primary(database) && orders.epoch_id == disk.owned_epoch &&
             (!IsResuming(database) || orders.move == kYield)) {
    if (orders.membership)
      Append(database, [&](Lineage& lineage) { lineage.membership = *orders.membership; });
    if (orders.move != kStay && orders.move != kFindGap) disk.fenced = orders.move != kUnfence;
    if (orders.move == kStepDown)
      Append(database, [&](Lineage& lineage) { lineage.successor = orders.successor; });
    if (orders.move == kStepDown || orders.move == kYield) GiveUpEpoch(database);
    world_.CheckClaims();
  }
  if (!orders.leader_address.empty()) Greet(database, HostOf(orders.leader_address));
  if (orders.take_archive != BootTime()) TendArchive(database);
}

void Node::GiveUpEpoch(int database) {
  disks_[database].owned_epoch = disks_[database].unflushed = 0;
  process_->roles[database].claim = {};
  process_->roles[database].waiting.clear();
}

void Node::Append(int database, const std::function<void(Lineage&)>& change) {
  const LogRecord*& log = disks_[database].log;
  LogRecord& record = world_.records.emplace_back(LogRecord{log, log->length + 1, log->lineage});
  log = &record;
  if (change) {
    const auto lineage = std::make_shared<Lineage>(*record.lineage);
    change(*lineage);
    record.lineage = lineage;
    disks_[database].unflushed = 0;
    if (world_.databases > 1) Regroup();
  } else {
    ++disks_[database].unflushed;
    FlushSoon(database);
  }
  world_.CheckAppend(database, &record);
  for (const auto& [name, follower] : process_->roles[database].followers) {
    if (Connected(follower)) Ship(database, HostOf(follower.node.address));
  }
}

const LogRecord* Node::FlushedLog(int database) const {
  const LogRecord* flushed = log(database);
  for (std::uint64_t left = disks_[database].unflushed; left > 0; --left) flushed = flushed->previous;
  return flushed;
}

void Node::FlushSoon(int database) {
  const Duration delay = world_.timeline.UpTo(world_.timeline.Chance(30) ? 1s : 10ms);
  world_.timeline.After(delay, InProcess([this, database, record = log(database)] {
                          if (!Contains(log(database), record)) return;
                          std::uint64_t& unflushed = disks_[database].unflushed;
                          unflushed = std::min(unflushed, log(database)->length - record->length);
                          if (world_.mode == Mode::kAsync) world_.Acknowledge(database, record);
                          if (process_->roles[database].archive_claim.needs_archive) TendArchive(database);
                          Release(database);
                        }));
}

bool Node::IsResuming(int database) const {
  if (!primary(database) || disks_[database].doubted_epoch != disks_[database].owned_epoch) return false;
  return std::ranges::any_of(log(database)->lineage->membership.members,
                             [&](const Member& member) { return member.name != name_; });
}

void Node::TakeBackTail(int database, const LogRecord* log) {
  Disk& disk = disks_[database];
  while (log != nullptr && log->epoch().id != disk.owned_epoch) log = log->previous;
  if (log == disk.log || !Contains(log, disk.log)) return;
  disk.log = log;
  Notify(database);
}

void Node::Write(int database) {
  if (!AllowsWrites(database)) return;
  RunWhenAwake(run_, [this, database, epoch = disks_[database].owned_epoch] {
    if (!primary(database) || disks_[database].owned_epoch != epoch || disks_[database].fenced) return;
    Append(database);
    if (world_.mode != Mode::kAsync) process_->roles[database].waiting.push_back(log(database));
  });
}

void Node::Release(int database) {
  Role& role = process_->roles[database];
  if (!role.claim.wait_for || role.waiting.empty()) return;
  std::uint64_t safe = std::min(FlushedLog(database)->length, role.claim.archived.value_or(Lsa::Max()).byte);
  for (const Member& member : *role.claim.wait_for) {
    const auto follower = role.followers.find(member.name);
    if (follower == role.followers.end() || !SameNode(follower->second.node, member)) return;
    safe = std::min(safe, follower->second.flushed);
  }
  for (; !role.waiting.empty() && role.waiting.front()->length <= safe; role.waiting.pop_front())
    world_.Acknowledge(database, role.waiting.front());
}

void Node::Stop() {
  if (!awake()) return;
  process_->leaving = true;
  for (int database = 0; database < world_.databases; ++database) {
    if (process_->roles[database].upstream >= 0) Report(database);
  }
  world_.timeline.After(100ms, InProcess([this] { Kill(); }));
}

void Node::Tick() {
  world_.timeline.After(kTick, InProcess([this] { Tick(); }));
  for (int database = 0; database < world_.databases; ++database) {
    Role& role = process_->roles[database];
    if (role.upstream >= 0 && world_.timeline.now() >= role.heard_upstream + kSilence) {
      role.upstream = -1;
      Notify(database);
    }
    if (role.upstream >= 0) Report(database);
    TendArchive(database);
    if (primary(database) && !IsResuming(database)) continue;
    if (!role.orders.leader_address.empty()) Greet(database, HostOf(role.orders.leader_address));
    if (role.upstream >= 0 && role.upstream_leads && world_.timeline.now() < role.heard_upstream + 2 * kTick)
      continue;
    for (const auto& node : world_.nodes) {
      if (node.get() != this) Greet(database, node->host_);
    }
  }
}

void Node::Greet(int database, int host) {
  Tell(host, [database, asker = host_](Node& peer) {
    peer.Tell(asker,
              [database, host = peer.host_, log = peer.log(database), is_primary = peer.primary(database)](
                  Node& self) { self.Greeted(database, host, log, is_primary); });
  });
}

void Node::Greeted(int database, int host, const LogRecord* log, bool is_primary) {
  Disk& disk = disks_[database];
  Role& role = process_->roles[database];
  if (working_[database] && IsResuming(database)) return TakeBackTail(database, log);
  if (role.orders.source == Orders::Source::kNone || disk.pledge != Pledge() || !working_[database] ||
      log == nullptr || primary(database) || role.upstream == host)
    return;
  const bool later = disk.log == nullptr ? is_primary : log->epoch().number > disk.log->epoch().number;
  const bool same = disk.log != nullptr && log->epoch().id == disk.log->epoch().id;
  const bool worth_fetching =
      role.orders.source == Orders::Source::kFurthest || !log->lineage->successor.empty();
  if (!later && !(same && (is_primary || (worth_fetching && log->length > disk.log->length)))) return;
  if (later) {
    // A rewind, or a seed. Either goes no further than the fork, or the start of the log.
    if (disk.log == nullptr) disk.log = &world_.records[database];
    while (!Contains(log, disk.log)) disk.log = disk.log->previous;
    role.followers.clear();
    Regroup();
  }
  role.upstream = host;
  role.upstream_leads = false;
  role.heard_upstream = world_.timeline.now();
  Report(database);
}

void Node::Report(int database) {
  Tell(process_->roles[database].upstream,
       [database, self = self(database), log = log(database), leaving = process_->leaving](Node& upstream) {
         upstream.Reported(database, self, log, leaving);
       });
}

bool Node::Connected(const Follower& follower) const {
  return world_.timeline.now() < follower.heard + kSilence;
}

void Node::Reported(int database, const Member& member, const LogRecord* log, bool leaving) {
  if (!Contains(this->log(database), log) || member.name == name_) return;
  Follower& follower = process_->roles[database].followers[member.name];
  const bool known = !follower.node.name.empty();
  if (member.incarnation < follower.node.incarnation ||
      (known && Connected(follower) && follower.node.address != member.address))
    return;
  const bool same = SameNode(follower.node, member);
  const bool news = !same || !Connected(follower) || leaving != follower.leaving;
  const bool idle = news || follower.flushed == log->length;
  follower = {member, world_.timeline.now(), same ? std::max(follower.flushed, log->length) : log->length,
              leaving};
  if (idle || log != this->log(database)) Ship(database, HostOf(member.address));
  if (news) Notify(database);
  Release(database);
}

void Node::Ship(int database, int host) {
  const bool is_member = log(database)->lineage->membership.Find(std::string(1, 'a' + host)) != nullptr;
  Tell(host, [database, from = host_, log = is_member ? log(database) : FlushedLog(database),
              leads = primary(database)](Node& follower) { follower.Receive(database, from, log, leads); });
}

void Node::Receive(int database, int host, const LogRecord* log, bool from_primary) {
  Role& role = process_->roles[database];
  const LogRecord* const before = this->log(database);
  if (role.upstream != host || !working_[database] || !Contains(log, before)) return;
  role.heard_upstream = world_.timeline.now();
  role.upstream_leads = from_primary;
  if (before == log) return;
  disks_[database].log = log;
  Report(database);
  for (const auto& [name, follower] : role.followers) {
    if (Connected(follower)) Ship(database, HostOf(follower.node.address));
  }
  if (before->lineage == log->lineage) return;
  world_.databases > 1 ? Regroup() : Notify(database);
}

}  // namespace redoubt::simulation
