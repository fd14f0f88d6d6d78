#include "schedule.h"

#include <fmt/core.h>

#include <algorithm>

namespace redoubt::simulation {
namespace {

constexpr Duration kRecoveryMax = 15 * World::kTtl, kPromotionMax = 3min;

class Schedule {
 public:
  Schedule(std::uint64_t seed, Sabotage sabotage) : world_(seed) {
    world_.sabotage = sabotage;
    world_.mode = timeline_.Chance(50) ? Mode::kEtcd : timeline_.Chance(65) ? Mode::kSync : Mode::kAsync;
    world_.databases = timeline_.Chance(60) ? 1 : 2 + timeline_.Pick(2);
    const bool archives = seed % 7 == 1 || seed % 7 >= 4;
    if (archives) world_.archives.resize(world_.databases);
    if (world_.elects() && seed % 7 >= 5) {
      world_.mode = Mode::kBucket;
      world_.arbiter.MakeBucket();
    }
    const int count = archives && timeline_.Chance(30) ? 2
                      : timeline_.Chance(55)           ? 3
                      : timeline_.Chance(75)           ? 2
                                                       : 4;
    // The operator gives the settings to the first node alone, if at all.
    Wishes first{.sync = world_.mode == Mode::kSync ? std::optional(true) : std::nullopt};
    if (timeline_.Chance(60)) first.min_in_sync = world_.min_in_sync = timeline_.Chance(60) ? 0 : 1;
    for (int host = 0; host < count; ++host) {
      Wishes wishes = host == 0 ? first : Wishes{.delayed = host > 1 && timeline_.Chance(15)};
      wishes.archives = archives;
      world_.nodes.push_back(std::make_unique<Node>(world_, host, timeline_.Pick(3), wishes));
    }
    story_ =
        fmt::format("mode {}, {} nodes, {} databases, min_in_sync {}, archives {}\n",
                    static_cast<int>(world_.mode), count, world_.databases, world_.min_in_sync, archives);
    world_.nodes[0]->CreateDatabases();
    for (const auto& node : world_.nodes) node->Start();
    KeepWriting();
  }

  Verdict Play() {
    // Some faults come while the cluster is still forming.
    timeline_.Chance(20) ? timeline_.RunFor(timeline_.UpTo(1s)) : void(AwaitRecovery());
    world_.arbiter.BackUp();
    for (int faults = 2 + timeline_.Pick(7); faults > 0; --faults) {
      Node& node = timeline_.Chance(50) ? LatestPrimary() : AnyNode();
      const Duration when = timeline_.now();
      const char* const fault = !world_.archives.empty() && timeline_.Chance(25) ? TroubleWithArchive(node)
                                : timeline_.Chance(25)                           ? Command(node)
                                : timeline_.Chance(20)                           ? Mishap(node)
                                                                                 : Outage(node);
      story_ += fmt::format("{} ms: {} ({})\n", when / 1ms, fault, node.name());
      timeline_.RunFor(timeline_.UpTo(timeline_.Chance(30) ? 50ms : 2 * World::kTtl));
    }
    Repair();
    // A promotion that is refused, as a group has only just formed, is tried once more. If that group is
    // still half formed, the refusal names --partial.
    bool recovered = AwaitRecovery();
    for (int turn = 0; turn < 3 && !recovered && FollowRunbook(turn == 2 && !world_.grouped); ++turn)
      recovered = AwaitRecovery();
    const bool promised = world_.mode != Mode::kAsync || !forced_;
    std::string ending = world_.arbiter.Describe();
    for (const auto& node : world_.nodes) ending += node->Describe();
    return {.two_leaders = world_.two_leaders,
            .lost_commit = promised && recovered && !HasAllCommits(LatestPrimary()),
            .too_few_disks = world_.too_few_disks,
            .split_group = world_.split_group,
            .copy_took_part = world_.copy_took_part,
            .two_logs_of_an_epoch = world_.two_logs_of_an_epoch,
            .stuck = !recovered,
            .mode = world_.mode,
            .databases = world_.databases,
            .epochs_opened = world_.epochs_opened / world_.databases,
            .rescues = world_.rescues,
            .story = story_ + ending};
  }

 private:
  void KeepWriting() {
    const int database = timeline_.Pick(world_.databases);
    for (const auto& node : world_.nodes) node->Write(database);
    timeline_.After(timeline_.UpTo(800ms), [this] { KeepWriting(); });
  }

  Node& AnyNode() { return *world_.nodes[timeline_.Pick(static_cast<int>(world_.nodes.size()))]; }

  bool ForAllDatabases(const std::function<bool(int)>& test) const {
    for (int database = 0; database < world_.databases; ++database) {
      if (!test(database)) return false;
    }
    return true;
  }

  // The node that opened the latest epoch, whether it runs or not.
  Node& LatestPrimary() const {
    const Epoch* latest = nullptr;
    for (const auto& node : world_.nodes) {
      ForAllDatabases([&](int database) {
        const LogRecord* const log = node->log(database);
        if (log != nullptr && (latest == nullptr || log->epoch().number > latest->number))
          latest = &log->epoch();
        return true;
      });
    }
    return *world_.nodes[HostOf(latest->primary)];
  }

  bool HasAllCommits(const Node& node) const {
    return std::ranges::all_of(world_.acknowledged, [&](const auto& commit) {
      return Contains(node.log(commit.first), commit.second);
    });
  }

  void Block(int host, bool outward, bool inward) {
    for (int other = 0; other < Network::kHosts; ++other) {
      if (outward) network_.Block(host, other);
      if (inward) network_.Block(other, host);
    }
  }

  const char* Outage(Node& node) {
    const int host = HostOf(node.name());
    switch (timeline_.Pick(21)) {
      case 0:
      case 1:
      case 2:
        return node.Kill(), "killed";
      case 3:
        return node.Kill(), Start(node), "restarted";
      case 4:
      case 5:
        return node.Freeze(timeline_.UpTo(3 * World::kTtl)), "frozen";
      case 6:
        return node.SetWorking(timeline_.Pick(world_.databases), false), "a database stopped working";
      case 7:
      case 8:
        return Block(host, true, true), "cut off";
      case 9:
        return Block(host, true, false), "cannot send";
      case 10:
        return Block(host, false, true), "cannot receive";
      case 11:
        return network_.Block(host, Network::kArbiter), "cut from the arbiter";
      case 12:
        return network_.Block(host, HostOf(AnyNode().name())), "cut from a peer";
      case 13:
        network_.lost_percent = timeline_.Pick(40);
        network_.late_percent = timeline_.Pick(40);
        return "messages lost and late";
      case 14:
        return world_.arbiter.Stop(), "the arbiter stopped";
      case 15:
        return StartAll(), "all started";
      case 16:
        return node.CutPower(), "lost power";
      case 17:
        return node.CutPower(), Start(node), "lost power for a moment";
      case 18:
        for (const auto& each : world_.nodes) each->CutPower();
        return StartAll(), "all lost power";
      default:
        return Repair(), "all repaired";
    }
  }

  const char* TroubleWithArchive(Node& node) {
    const int host = HostOf(node.name());
    if (timeline_.Chance(20)) return network_.Block(host, Network::kStore), "cut from the store";
    for (const auto& other : world_.nodes) {
      network_.Block(host, HostOf(other->name()));
      network_.Block(HostOf(other->name()), host);
    }
    timeline_.RunFor(World::kTtl + timeline_.UpTo(2 * World::kTtl));
    switch (timeline_.Pick(5)) {
      case 3:
        network_.Block(host, Network::kStore);
        timeline_.RunFor(World::kTtl / 2);
        node.SetWorking(0, false);
        world_.after_next_taking = [this, host](Node& candidate) {
          network_.Unblock(host, Network::kStore);
          candidate.Freeze(timeline_.UpTo(World::kTtl));
        };
        timeline_.RunFor(2 * World::kTtl);
        world_.after_next_taking = nullptr;
        return "cut from its peers, and its upload came just after a candidate's listing";
      case 0:
        return node.CutPower(), "cut from its peers, and then lost power";
      case 1:
        return node.Freeze(timeline_.UpTo(3 * World::kTtl)), "cut from its peers, and then frozen";
      case 2:
        return network_.Block(host, Network::kArbiter), "cut from its peers, and then from the arbiter";
      default:
        return "cut from its peers";
    }
  }

  const char* Command(Node& node) {
    switch (timeline_.Pick(8)) {
      case 0:
        return world_.arbiter.SetPaused(timeline_.Chance(50)), "failover paused or resumed";
      case 1:
        return node.Stop(), "stopped cleanly";
      case 2:
        return Forget(node);
      case 3:
      case 4:
      case 5:
        if (std::ranges::any_of(world_.nodes, &Node::forcing)) return "nothing";
        return AnyNode().Promote(false), "a switchover was asked for";
      default:
        return Force(AnyNode());
    }
  }

  // For a node that is down, on a primary that is sure of itself.
  const char* Forget(const Node& node) {
    Node& primary = LatestPrimary();
    if (node.running() || !primary.awake() ||
        !ForAllDatabases([&](int each) { return primary.Claims(each); }))
      return "nothing";
    if (world_.elects()) return "nothing";
    forgotten_.push_back(node.name());
    return primary.Forget(node.name()), "forgotten";
  }

  // As the runbook says: the old primary is stopped first, and the new one is a member that was in sync.
  // A node that is being elected counts as a primary, and the arbiter has not been restored.
  const char* Force(Node& node) {
    const Node& primary = LatestPrimary();
    const auto is_fit = [&](int database) {
      if (node.log(database) == nullptr || primary.log(database) == nullptr) return false;
      const Member* const member = primary.log(database)->lineage->membership.Find(node.name());
      if (member == nullptr || !SameNode(*member, node.self(database))) return false;
      const bool pair = world_.nodes.size() == 2 && world_.min_in_sync > 0;
      return world_.mode == Mode::kAsync || (world_.elects() ? HasAllCommits(node) : pair || member->in_sync);
    };
    if (!node.awake() || !ForAllDatabases(is_fit) || !world_.grouped || world_.wiped != 0 ||
        arbiter_mishandled_ || std::ranges::count(forgotten_, node.name()) != 0)
      return "nothing";
    for (const auto& other : world_.nodes) {
      const auto follows = [&](int database) {
        return !other->primary(database) && !other->pledged(database) &&
               (other->log(database) == nullptr || other->log(database)->lineage->successor.empty());
      };
      if (other.get() != &node && (other->promoting() || !ForAllDatabases(follows))) other->Kill();
    }
    forced_ = true;
    story_ += "force on " + node.name() + '\n';
    return node.Promote(true), "forced";
  }

  const char* Mishap(Node& node) {
    const int kind = timeline_.Pick(world_.elects() ? 6 : 2);
    if (kind == 0) return RunClone(node);
    if (kind == 1) return LoseDisk(node);
    // With the arbiter's record and a disk both gone, an operator must act.
    if (world_.wiped != 0) return "nothing";
    arbiter_mishandled_ = true;
    if (kind == 2) return world_.arbiter.LoseEverything(), "the arbiter lost its keys";
    if (kind == 3) return world_.arbiter.BackUp(), "the arbiter was backed up";
    if (kind == 4) LoseStandbyThenPrimary(node);
    world_.arbiter.Stop();
    timeline_.RunFor(Core::CertaintyFor(World::kTtl) * 11 / 10);
    world_.arbiter.Restore();
    world_.arbiter.Start();
    if (kind == 4) Start(node);
    return kind == 4 ? "missed commits, and the arbiter was restored" : "the arbiter was restored";
  }

  void LoseStandbyThenPrimary(Node& standby) {
    world_.arbiter.BackUp();
    timeline_.Chance(50) ? standby.Kill() : Block(HostOf(standby.name()), true, true);
    timeline_.RunFor(3 * World::kTtl);
    LatestPrimary().Kill();
    timeline_.After(Core::CertaintyFor(World::kTtl), [this] { network_.Heal(); });
  }

  // Once, and only while another node has every commit and can take over.
  const char* LoseDisk(Node& node) {
    if (world_.wiped != 0 || arbiter_mishandled_ || !Calm() ||
        (&node == &LatestPrimary() && !world_.elects()))
      return "nothing";
    ++world_.wiped;
    if (world_.databases > 1 && timeline_.Chance(50))
      return node.Wipe(timeline_.Pick(world_.databases)), "one database wiped";
    for (int database = 0; database < world_.databases; ++database) node.Wipe(database);
    return "disk wiped";
  }

  const char* RunClone(Node& original) {
    if (world_.clone || !Calm()) return "nothing";
    Node& primary = LatestPrimary();
    world_.clone = original.Clone();
    world_.clone->Start();
    for (int turn = 0; turn < 20; ++turn) {
      if (turn == timeline_.Pick(20)) world_.clone->Promote(true);
      timeline_.RunFor(100ms);
      world_.copy_took_part |= primary.Contested();
    }
    world_.clone->Kill();
    return "cloned";
  }

  bool Calm() {
    Repair();
    return AwaitRecovery() && std::ranges::all_of(world_.nodes, &Node::awake) &&
           std::ranges::none_of(world_.nodes, &Node::forcing) && (timeline_.RunFor(3s), AwaitRecovery());
  }

  void Repair() {
    network_.Heal();
    world_.arbiter.Start();
    world_.arbiter.SetPaused(false);
    for (const auto& node : world_.nodes) {
      for (int database = 0; database < world_.databases; ++database) node->SetWorking(database, true);
    }
    StartAll();
  }

  // As the runbook says, the nodes that were stopped for a forced promotion stay down until it has ended.
  void Start(Node& node) {
    if (std::ranges::none_of(world_.nodes, &Node::forcing)) node.Start();
  }

  void StartAll() {
    for (const auto& node : world_.nodes) Start(*node);
  }

  // Force may leave two epochs of one number, and a lost disk a step-down that no one follows. The operator
  // then chooses the node whose data is right. Databases that failed over before they were joined need a
  // switchover.
  bool FollowRunbook(bool partial) {
    if (!forced_ && world_.grouped && (world_.wiped == 0 || world_.elects())) return false;
    for (const Duration end = timeline_.now() + kPromotionMax;
         std::ranges::any_of(world_.nodes, &Node::forcing);) {
      if (timeline_.now() > end) return story_ += "a forced promotion does not end\n", false;
      timeline_.RunFor(1s);
    }
    StartAll();
    timeline_.RunFor(1s);
    Node* right = nullptr;
    for (const auto& node : world_.nodes) {
      const bool fit = (world_.mode == Mode::kAsync || HasAllCommits(*node)) && !node->delayed() &&
                       ForAllDatabases([&](int database) { return node->log(database) != nullptr; });
      // A standby of two rivals may have some of the databases of each.
      if (fit && (right == nullptr || (node->primary(0) && !right->primary(0)))) right = node.get();
    }
    if (right == nullptr) return false;
    story_ += "the operator chose " + right->name() + '\n';
    right->Promote(true, partial);
    return true;
  }

  bool Recovered(const Node& leader, int database) const {
    const auto in_step = [&](const auto& node) {
      return node->running() && node->log(database) == leader.log(database) &&
             (node.get() == &leader || world_.mode == Mode::kAsync || leader.Awaits(database, *node));
    };
    if (!leader.AllowsWrites(database) || !std::ranges::all_of(world_.nodes, in_step)) return false;
    const Membership& membership = leader.log(database)->lineage->membership;
    return membership.members.size() == world_.nodes.size() &&
           (world_.databases == 1 || std::cmp_equal(membership.group.size, world_.databases));
  }

  bool AwaitRecovery() {
    const std::uint64_t commits = world_.commits;
    for (const Duration end = timeline_.now() + kRecoveryMax; timeline_.now() < end;) {
      timeline_.RunFor(200ms);
      StartAll();  // One may have been stopping.
      const Node& leader = LatestPrimary();
      if (world_.commits > commits &&
          ForAllDatabases([&](int database) { return Recovered(leader, database); }))
        return world_.grouped = true;
    }
    return false;
  }

  World world_;
  Timeline& timeline_ = world_.timeline;
  Network& network_ = world_.network;
  bool forced_ = false, arbiter_mishandled_ = false;
  std::vector<std::string> forgotten_;
  std::string story_;
};

}  // namespace

std::string Verdict::Findings() const {
  std::string text;
  for (const auto& [found, name] : {std::pair{two_leaders, "two leaders"},
                                    {lost_commit, "a lost commit"},
                                    {too_few_disks, "too few disks"},
                                    {split_group, "a split group"},
                                    {copy_took_part, "a copy took part"},
                                    {two_logs_of_an_epoch, "two logs of one epoch"},
                                    {stuck, "no recovery"}}) {
    if (found) text += std::string(text.empty() ? "" : ", ") + name;
  }
  return text;
}

Verdict PlaySchedule(std::uint64_t seed, Sabotage sabotage) { return Schedule(seed, sabotage).Play(); }

}  // namespace redoubt::simulation
