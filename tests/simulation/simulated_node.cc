#include "simulated_node.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace redoubt::simulation {
namespace {

constexpr std::array<std::string_view, 3> kNames = {"x", "y", "z"};

}  // namespace

World::World(std::uint64_t seed) : has_application(seed % 11 == 1 || seed % 11 == 5), timeline(seed) {}

Node::Node(World& world, int host, unsigned priority, const Wishes& wishes)
    : world_(world),
      host_(host),
      name_(1, 'a' + host),
      address_(name_),
      priority_(priority),
      wishes_(wishes),
      clock_rate_(960 + world.timeline.Pick(81)),
      clock_start_(1min + world.timeline.UpTo(24h)),
      working_(world.databases, true) {
  disks_.resize(world_.databases);
  for (int database = 0; database < world_.databases; ++database) Wipe(database);
}

std::unique_ptr<Node> Node::Clone() const {
  auto clone = std::make_unique<Node>(world_, Network::kClone, priority_, wishes_);
  clone->name_ = name_;
  clone->disks_ = disks_;
  return clone;
}

void Node::Start() {
  if (running()) return;
  run_ = ++world_.serial;
  thaws_at_ = {};
  for (int database = 0; database < world_.databases; ++database) {
    disks_[database].unflushed = 0;
    if (!IsResuming(database)) disks_[database].doubted_epoch = 0;
  }
  process_ = std::make_unique<Process>(Process{.roles = std::vector<Role>(disks_.size())});
  Regroup();
  Tick();
}

void Node::CutPower() {
  Kill();
  for (int database = 0; database < world_.databases; ++database) {
    Disk& disk = disks_[database];
    if (!primary(database)) continue;
    disk.log = FlushedLog(database);
    disk.unflushed = 0;
    if (world_.sabotage != Sabotage::kNoResumption) disk.doubted_epoch = disk.owned_epoch;
  }
}

void Node::Wipe(int database) {
  Kill();
  disks_[database] = {.incarnation = ++world_.serial};
}

void Node::SetWorking(int database, bool working) {
  if (working_[database] == working) return;
  working_[database] = working;
  if (!running()) return;
  // The role ends, and another recovers.
  Role& role = process_->roles[database];
  role.claim = {};
  role.upstream = -1;
  role.taking = {};
  role.obeyed = false;
  TakeTurn(database);
  Notify(database);
}

BootTime Node::Clock() const { return clock_start_ + world_.timeline.now() * clock_rate_ / 1000; }

Action Node::InProcess(Action action) {
  return [this, run = run_, action = std::move(action)] { RunWhenAwake(run, action); };
}

void Node::RunWhenAwake(std::uint64_t run, const Action& action) {
  if (!running() || run != run_) return;
  if (awake()) return action();
  world_.timeline.After(thaws_at_ - world_.timeline.now() + world_.timeline.UpTo(5ms), InProcess(action));
}

void Node::Tell(int host, std::function<void(Node&)> message) {
  Node& peer = host == Network::kClone ? *world_.clone : *world_.nodes[host];
  world_.network.Send(host_, host, [&peer, message = std::move(message)] {
    peer.awake() ? message(peer) : peer.RunWhenAwake(peer.run_, [&peer, message] { message(peer); });
  });
}

void Node::Regroup() {
  std::vector<GroupCandidate> candidates;
  std::vector<Absentee> absentees;
  const std::string_view wanted = world_.databases > 1 ? "app" : "";
  std::vector<int> databases;
  FoundGroup unseeded{.whole = true};
  const std::vector<SharedGroup> before =
      std::exchange(process_->group_of, std::vector<SharedGroup>(disks_.size()));
  for (int database = 0; database < world_.databases; ++database) {
    if (log(database) == nullptr) {
      unseeded.places.push_back(database);
      absentees.push_back({kNames[database], wanted, true});
      continue;
    }
    const bool known = !before.empty();
    databases.push_back(database);
    candidates.push_back({.name = kNames[database],
                          .database_id = IdOf(database),
                          .logged = &log(database)->lineage->membership.group,
                          .wanted = wanted,
                          .primary = primary(database),
                          .settled = known && before[database]->settled,
                          .may_move = known && before[database]->may_move,
                          .epoch = log(database)->epoch().number});
  }
  std::vector<FoundGroup> groups = FindGroups(candidates, absentees, world_.sabotage);
  std::vector<std::optional<Grouping>> plan = PlanGroups(candidates, groups);
  for (std::size_t place = 0; place < plan.size(); ++place)
    process_->roles[databases[place]].regroup = std::move(plan[place]);
  for (FoundGroup& group : groups) {
    for (std::size_t& place : group.places) place = databases[place];
  }
  if (!unseeded.places.empty()) groups.push_back(unseeded);

  std::map<std::uint64_t, SharedGroup> earlier = std::exchange(process_->groups, {});
  for (FoundGroup& found : groups) {
    SharedGroup& group = process_->groups[found.id] = earlier[found.id];
    const CoreOptions options{name_,     address_,        run_,
                              found.id,  world_.elects(), World::kTtl,
                              priority_, world_.sabotage, world_.mode == Mode::kBucket};
    if (!group) group = std::make_shared<Group>(Group{Core(options, Clock())});
    group->found = std::move(found);
    for (const std::size_t database : group->found.places) process_->group_of[database] = group;
    StepAfter(group, {});
  }
}

bool Node::IsCurrent(const SharedGroup& group) const {
  const auto found = process_->groups.find(group->found.id);
  return found != process_->groups.end() && found->second == group;
}

void Node::StepAfter(const SharedGroup& group, Duration delay) {
  const Duration now = world_.timeline.now();
  if (group->due <= now + delay + 2ms) return;
  group->due = now + delay + 1us + world_.timeline.UpTo(2ms);
  world_.timeline.After(group->due - now, InProcess([this, group, due = group->due] {
                          if (group->due == due && IsCurrent(group)) Step(group);
                        }));
}

void Node::Step(const SharedGroup& group) {
  group->due = Duration::max();
  GroupView view{.grouping = group->found.grouping, .whole = group->found.whole, .lost = group->found.lost};
  view.databases.reserve(group->found.places.size());
  for (const std::size_t database : group->found.places)
    view.databases.push_back(View(static_cast<int>(database)));
  Core& core = group->core;
  const Decision decision = core.Step(Clock(), std::move(view));
  StepAfter(group, decision.wake_after);
  for (std::size_t i = 0; i < decision.databases.size(); ++i)
    Obey(static_cast<int>(group->found.places[i]), decision.databases[i]);
  world_.CheckClaims();
  if (decision.promotion_outcome) group->promoting = group->forcing = false;
  group->has_stepped = true;
  if (decision.request) AskArbiter(group, *decision.request);
  const SharedReport report =
      decision.polls.empty() ? nullptr : std::make_shared<PeerReport>(core.MakeReport());
  for (const std::string& address : decision.polls) Poll(group, address, report);

  if (world_.databases == 1) return;
  const bool settled = core.Settled(), may_move = settled && core.MayMove();
  if (settled == group->settled && may_move == group->may_move) return;
  group->settled = settled;
  group->may_move = may_move;
  Regroup();
}

DatabaseView Node::View(int database) const {
  static const auto kNoLineage = std::make_shared<const Lineage>();
  const Disk& disk = disks_[database];
  const Role& role = process_->roles[database];
  DatabaseView view{
      .copy = {.name = std::string(kNames[database]), .incarnation = disk.incarnation},
      .lineage = disk.log != nullptr ? disk.log->lineage : kNoLineage,
      .wishes = wishes_,
      .regroup = role.regroup,
      .obeyed = role.obeyed,
      .pledge = disk.pledge,
      .confirmed_epoch = role.confirmed_epoch,
      .running = working_[database],
      .working = working_[database] && disk.log != nullptr,
      .failing = !working_[database],
      .resuming = working_[database] && IsResuming(database),
      .fenced = disk.fenced,
      .application_active = world_.has_application && !(role.obeyed && role.orders.dismisses_application)};
  if (disk.log == nullptr) return view;
  Copy& copy = view.copy;
  copy.database_id = IdOf(database);
  copy.epoch = disk.log->epoch().number;
  copy.epoch_id = disk.log->epoch().id;
  copy.end = {{FlushedLog(database)->length}, std::bit_cast<std::uint64_t>(FlushedLog(database))};
  copy.primary = primary(database);
  copy.leader = disk.log->epoch().primary;
  copy.successor = disk.log->lineage->successor;
  view.commit.lsa = view.applied = copy.end.lsa;
  view.taking = role.taking;
  view.archive_fails = role.writer.fails || role.writer.conflict;
  if (role.writer.epoch_id == copy.epoch_id && copy.primary && !role.writer.conflict) {
    view.archived = {role.writer.uploaded};
    if (!role.writer.claimed) view.surveyed = role.writer.surveyed;
  }
  if (role.upstream >= 0 && role.heard_upstream != Duration()) {
    view.source = std::string(1, 'a' + role.upstream);
    copy.fed = role.upstream_leads;
  }
  for (const auto& [name, follower] : role.followers)
    view.followers.push_back(
        {follower.node, Connected(follower), true, follower.leaving, {follower.flushed}});
  return view;
}

void Node::AskArbiter(const SharedGroup& group, const ArbiterRequest& request) {
  const auto finish = [this, group, run = run_,
                       done = std::make_shared<bool>()](const std::optional<ArbiterReply>& reply) {
    if (std::exchange(*done, true)) return;
    RunWhenAwake(run, [this, group, reply] {
      group->core.OnArbiterReply(Clock(), reply);
      StepAfter(group, {});
    });
  };
  world_.timeline.After(Core::kCallTimeout, [finish] { finish(std::nullopt); });
  world_.network.Send(host_, Network::kArbiter, [this, id = group->found.id, request, finish] {
    world_.network.Send(Network::kArbiter, host_,
                        [finish, reply = world_.arbiter.Handle(id, request)] { finish(reply); });
  });
}

void Node::Poll(const SharedGroup& group, const std::string& address, const SharedReport& report) {
  const auto finish = [this, group, address, run = run_,
                       done = std::make_shared<bool>()](const SharedReport& answer) {
    if (std::exchange(*done, true)) return;
    RunWhenAwake(run, [this, group, address, answer] {
      group->core.OnAnswer(Clock(), address, answer ? Examined(answer) : nullptr);
      StepAfter(group, {});
    });
  };
  world_.timeline.After(Core::kCallTimeout, [finish] { finish(nullptr); });
  Tell(HostOf(address), [this, report, finish](Node& other) {
    world_.network.Send(other.host_, host_, [finish, answer = other.Answer(report)] { finish(answer); });
  });
}

SharedReport Node::Answer(const SharedReport& poll) {
  const auto same = process_->groups.find(poll->group_id);
  const SharedGroup group =
      same != process_->groups.end() ? same->second : process_->group_of[poll->copies.front().name[0] - 'x'];
  group->core.OnPoll(Clock(), Examined(poll));
  Step(group);
  return std::make_shared<PeerReport>(group->core.AnswerTo(*poll));
}

SharedReport Node::Examined(const SharedReport& report) const {
  SharedReport examined = report;
  for (std::size_t i = 0; i < report->copies.size(); ++i) {
    const Copy& copy = report->copies[i];
    const int database = copy.name[0] - 'x';
    if (!primary(database) || copy.epoch_id != log(database)->epoch().id ||
        Contains(log(database), std::bit_cast<const LogRecord*>(copy.end.chain)))
      continue;
    auto marked = std::make_shared<PeerReport>(*examined);
    marked->copies[i].strays = true;
    examined = marked;
  }
  return examined;
}

void Node::Promote(bool force, bool partial) {
  if (!awake() || forcing()) return;
  for (const auto& [id, group] : process_->groups) {
    group->core.BeginPromotion(Clock(), {force, partial});
    group->promoting = true;
    group->forcing = force;
    StepAfter(group, {});
  }
}

bool Node::promoting() const {
  return running() &&
         std::ranges::any_of(process_->groups, [](const auto& each) { return each.second->promoting; });
}

bool Node::forcing() const {
  return running() &&
         std::ranges::any_of(process_->groups, [](const auto& each) { return each.second->forcing; });
}

void Node::Forget(const std::string& name) {
  for (Role& role : process_->roles) role.followers.erase(name);
  for (const auto& [id, group] : process_->groups) {
    group->core.Forget(name);
    StepAfter(group, {});
  }
}

std::string Node::Describe() const {
  std::string text;
  for (int database = 0; database < world_.databases && running(); ++database) {
    const DatabaseView view = View(database);
    const Group& group = *process_->group_of[database];
    if (!group.has_stepped) continue;
    const Grouping& logged = view.membership().group;
    text += fmt::format(
        "{} {}: epoch {}, {} records, {} members, group {:x} of {}, primary {}, pledge {}/{}, from '{}'; {}; "
        "{}\n",
        name_, view.copy.name, view.copy.epoch, view.copy.end.lsa.byte, view.membership().members.size(),
        logged.id, logged.size, view.copy.primary, view.pledge.version, view.pledge.epoch, view.source,
        group.core.StandingOf(view.id()).problem, world_.elects() ? group.core.Election().explanation : "");
  }
  return text;
}

}  // namespace redoubt::simulation
