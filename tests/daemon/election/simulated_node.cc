#include "simulated_node.h"

#include <algorithm>
#include <utility>

namespace redoubt::simulation {
namespace {

constexpr Duration kTick = 1s, kSilence = 3s;
constexpr std::uint64_t kDatabaseId = 7;

// A node's name and address are one letter.
int HostOf(const std::string& name) { return name[0] - 'a'; }

}  // namespace

Node::Node(World& world, int host, const ElectorOptions& options, bool delayed)
    : world_(world),
      host_(host),
      options_(options),
      delayed_(delayed),
      clock_rate_(960 + world.timeline.Pick(81)),
      clock_start_(1min + world.timeline.UpTo(24h)),
      self_{std::string(1, 'a' + host), std::string(1, 'a' + host), ++world.incarnations} {}

void Node::CreateDatabase() {
  LogRecord& first = world_.records.emplace_back();
  first = {.length = 1, .epoch = 1, .opening = &first, .members = &world_.memberships.emplace_back(1, self_)};
  log_ = owned_ = &first;
}

void Node::Start() {
  if (running()) return;
  ++run_;
  thaws_at_ = {};
  process_ = std::make_unique<Process>(Process{.elector = {options_, Clock()}});
  StepAfter({});
  Tick();
}

void Node::Wipe() {
  Kill();
  log_ = owned_ = nullptr;
  stood_on_ = 0;
  self_.incarnation = ++world_.incarnations;
}

BootTime Node::Clock() const { return clock_start_ + world_.timeline.now() * clock_rate_ / 1000; }

Action Node::InProcess(Action action) {
  return [this, run = run_, action = std::move(action)] { RunWhenAwake(run, action); };
}

void Node::RunWhenAwake(std::uint64_t run, const Action& action) {
  if (!running() || run != run_) return;
  if (thaws_at_ <= world_.timeline.now()) return action();
  world_.timeline.After(thaws_at_ - world_.timeline.now() + world_.timeline.UpTo(5ms), InProcess(action));
}

void Node::Tell(int host, std::function<void(Node&)> message) {
  world_.network.Send(host_, host, [&peer = *world_.nodes[host], message = std::move(message)] {
    peer.RunWhenAwake(peer.run_, [&peer, message] { message(peer); });
  });
}

// The election.

void Node::StepAfter(Duration delay) {
  world_.timeline.After(delay + world_.timeline.UpTo(2ms), InProcess([this, step = ++process_->step] {
                          if (step == process_->step) Step();
                        }));
}

void Node::Step() {
  const NodeView view = View();
  const Decision decision = process_->elector.Step(Clock(), view);
  StepAfter(decision.wake_after);
  Obey(view, decision);
  if (decision.request) AskEtcd(*decision.request);
  for (const Member& peer : decision.poll) Poll(peer, process_->elector.Report());
}

void Node::AskEtcd(const EtcdRequest& request) {
  const auto finish = [this, run = run_,
                       done = std::make_shared<bool>()](const std::optional<EtcdReply>& reply) {
    if (std::exchange(*done, true)) return;
    RunWhenAwake(run, [this, reply] {
      process_->elector.OnEtcdReply(Clock(), reply);
      StepAfter({});
    });
  };
  world_.timeline.After(Elector::kCallTimeout, [finish] { finish(std::nullopt); });
  world_.network.Send(host_, Network::kEtcd, [this, request, finish] {
    world_.network.Send(Network::kEtcd, host_,
                        [finish, reply = world_.etcd.Handle(request)] { finish(reply); });
  });
}

void Node::Poll(const Member& peer, const PeerReport& report) {
  const int host = HostOf(peer.name);
  const auto finish = [this, host, run = run_,
                       done = std::make_shared<bool>()](const std::optional<PeerReport>& answer) {
    if (std::exchange(*done, true)) return;
    RunWhenAwake(run, [this, host, answer] {
      process_->elector.OnAnswer(world_.nodes[host]->self_.name, answer);
      StepAfter({});
    });
  };
  world_.timeline.After(Elector::kCallTimeout, [finish] { finish(std::nullopt); });
  Tell(host, [this, report, finish](Node& other) {
    const PeerReport answer = other.process_->elector.OnPoll(other.Clock(), report);
    world_.network.Send(other.host_, host_, [finish, answer] { finish(answer); });
  });
}

// The roles.

NodeView Node::View() {
  NodeView view{.self = self_, .working = working_, .delayed = delayed_, .stood_on = stood_on_};
  if (log_ == nullptr) return view;
  view.database_id = kDatabaseId;
  view.epoch = log_->epoch;
  view.flushed = {log_->length};
  view.members = *log_->members;
  view.primary = primary();
  view.successor = log_->successor == host_;
  for (const auto& [host, follower] : process_->followers) {
    view.followers.push_back(
        {follower.node, world_.timeline.now() < follower.heard + kSilence, {follower.flushed}});
  }
  return view;
}

void Node::Lead(std::uint32_t, BootTime until, const Members& wait_for, const Members&) {
  process_->lead_until = until;
  process_->wait_for = wait_for;
  world_.two_primaries |= std::ranges::count_if(world_.nodes, &Node::allows_writes) > 1;
  Release();
}

void Node::Stand(std::uint64_t version) {
  stood_on_ = version;
  process_->upstream = -1;
  StepAfter({});
}

void Node::Open(std::uint32_t epoch) {
  if (!working_ || std::exchange(process_->opening, true)) return;
  // Applying the log takes a while, and now and then longer than a lease.
  const Duration applying = world_.timeline.UpTo(world_.timeline.Chance(10) ? 2 * World::kTtl : 20ms);
  world_.timeline.After(applying, InProcess([this, epoch] {
                          process_->opening = false;
                          if (stood_on_ == 0 || log_->epoch >= epoch) return;
                          Fence();
                          LogRecord& record = Append();
                          record.epoch = epoch;
                          record.successor = -1;
                          owned_ = record.opening = &record;
                          ++world_.epochs_opened;
                          StepAfter({});
                        }));
}

void Node::Meet(const std::string& address) { Greet(HostOf(address)); }

void Node::StepDownFor(const Node& successor) {
  if (!allows_writes() || &successor == this || thaws_at_ > world_.timeline.now()) return;
  Append().successor = successor.host_;
  for (const auto& [host, follower] : process_->followers) Ship(host);
  Fence();
  StepAfter({});
}

void Node::Fence() {
  process_->lead_until = {};
  process_->wait_for.reset();
  process_->waiting.clear();
  process_->followers.clear();
}

// The log.

LogRecord& Node::Append() {
  LogRecord& record = world_.records.emplace_back(*log_);
  record.previous = std::exchange(log_, &record);
  ++record.length;
  return record;
}

void Node::Write() {
  if (!allows_writes()) return;
  RunWhenAwake(run_, [this, epoch = log_->opening] {
    if (!primary() || log_->opening != epoch) return;
    process_->waiting.push_back(&Append());
    for (const auto& [host, follower] : process_->followers) Ship(host);
    Release();
  });
}

void Node::Release() {
  if (!process_->wait_for) return;
  std::uint64_t safe = log_->length;
  for (const Member& member : *process_->wait_for) {
    const auto follower = process_->followers.find(HostOf(member.name));
    if (follower == process_->followers.end() || !SameNode(follower->second.node, member)) return;
    safe = std::min(safe, follower->second.flushed);
  }
  for (auto& waiting = process_->waiting; !waiting.empty() && waiting.front()->length <= safe;
       waiting.pop_front()) {
    world_.acknowledged.push_back(waiting.front());
  }
}

void Node::Tick() {
  world_.timeline.After(kTick, InProcess([this] { Tick(); }));
  if (world_.timeline.now() >= process_->heard_upstream + kSilence) process_->upstream = -1;
  if (process_->upstream >= 0) return Report();
  if (primary()) return;
  for (const auto& node : world_.nodes) {
    if (node.get() != this) Greet(node->host_);
  }
}

void Node::Greet(int host) {
  Tell(host, [asker = host_](Node& peer) {
    peer.Tell(asker, [host = peer.host_, log = peer.log_, is_primary = peer.primary()](Node& self) {
      self.Greeted(host, log, is_primary);
    });
  });
}

void Node::Greeted(int host, const LogRecord* log, bool is_primary) {
  if (stood_on_ != 0 || !working_ || log == nullptr) return;
  const bool later = log_ == nullptr || log->epoch > log_->epoch;
  const bool further =
      !later && !primary() && log->opening == log_->opening && (is_primary || log->successor >= 0);
  if (!(later && is_primary) && !further) return;
  if (later) {
    Fence();
    owned_ = nullptr;
    // A rewind, or a seed. Either goes no further than the fork, or the start of the log.
    if (log_ == nullptr) log_ = &world_.records.front();
    while (!Contains(log, log_)) log_ = log_->previous;
    StepAfter({});
  }
  process_->upstream = host;
  process_->heard_upstream = world_.timeline.now();
  Report();
}

void Node::Report() {
  Tell(process_->upstream,
       [host = host_, self = self_, log = log_](Node& upstream) { upstream.Reported(host, self, log); });
}

void Node::Reported(int host, const Member& member, const LogRecord* log) {
  if (!working_ || !Contains(log_, log) || (!primary() && log_->successor < 0)) return;
  Follower& follower = process_->followers[host];
  if (member.incarnation < follower.node.incarnation) return;
  const bool news = !SameNode(follower.node, member);
  const bool idle = !news && follower.flushed == log->length;
  follower = {member, world_.timeline.now(), news ? log->length : std::max(follower.flushed, log->length)};
  if (primary() && !Includes(*log_->members, member)) {
    Members& members = world_.memberships.emplace_back(*log_->members);
    std::erase_if(members, [&](const Member& each) { return each.name == member.name; });
    members.push_back(member);
    Append().members = &members;
    for (const auto& [each, unused] : process_->followers) Ship(each);
  } else if (idle || log != log_) {
    Ship(host);
  }
  if (news) StepAfter({});
  Release();
}

void Node::Ship(int host) {
  Tell(host, [from = host_, log = log_](Node& follower) { follower.Receive(from, log); });
}

void Node::Receive(int host, const LogRecord* log) {
  if (process_->upstream != host || !working_ || !Contains(log, log_)) return;
  process_->heard_upstream = world_.timeline.now();
  if (std::exchange(log_, log) == log) return;
  Report();
  if (log_->successor == host_) StepAfter({});
}

}  // namespace redoubt::simulation
