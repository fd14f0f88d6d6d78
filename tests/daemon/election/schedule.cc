#include "schedule.h"

#include <fmt/core.h>

#include <algorithm>

#include "simulated_node.h"

namespace redoubt::simulation {
namespace {

constexpr Duration kRecoveryMax = 15 * World::kTtl;

class Schedule {
 public:
  Schedule(std::uint64_t seed, Sabotage sabotage) : world_(seed) {
    const int count = timeline_.Chance(60) ? 3 : 2 + 2 * timeline_.Pick(2);
    for (int host = 0; host < count; ++host) {
      const ElectorOptions options{World::kTtl, static_cast<unsigned>(timeline_.Pick(3)), sabotage};
      world_.nodes.push_back(std::make_unique<Node>(world_, host, options, host > 1 && timeline_.Chance(15)));
    }
    world_.nodes[0]->CreateDatabase();
    for (const auto& node : world_.nodes) node->Start();
    KeepWriting();
  }

  Verdict Play() {
    timeline_.RunFor(timeline_.UpTo(4s));
    for (int faults = 2 + timeline_.Pick(7); faults > 0; --faults) {
      const int host = timeline_.Chance(50) ? Leader() : AnyHost();
      const char* const fault = Inject(host);
      story_ +=
          fmt::format("{} ms: {} ({})\n", timeline_.now() / 1ms, fault, world_.nodes[host]->self().name);
      timeline_.RunFor(timeline_.UpTo(timeline_.Chance(30) ? 50ms : 2 * World::kTtl));
    }
    Repair();
    const bool recovered = AwaitRecovery();
    const LogRecord* const log = world_.nodes[Leader()]->log();
    const auto kept = [&](const LogRecord* commit) { return Contains(log, commit); };
    return {world_.two_primaries, !std::ranges::all_of(world_.acknowledged, kept), recovered,
            world_.epochs_opened, story_ + Ending()};
  }

 private:
  void KeepWriting() {
    for (const auto& node : world_.nodes) node->Write();
    timeline_.After(timeline_.UpTo(800ms), [this] { KeepWriting(); });
  }

  int AnyHost() { return timeline_.Pick(static_cast<int>(world_.nodes.size())); }
  int Leader() const { return world_.etcd.record() ? world_.etcd.record()->leader.name[0] - 'a' : 0; }

  void Block(int host, bool outward, bool inward) {
    for (int other = 0; other < Network::kHosts; ++other) {
      if (outward) network_.Block(host, other);
      if (inward) network_.Block(other, host);
    }
  }

  const char* Inject(int host) {
    Node& node = *world_.nodes[host];
    switch (timeline_.Pick(20)) {
      case 0:
      case 1:
        return node.Kill(), "killed";
      case 2:
        return node.Kill(), node.Start(), "restarted";
      case 3:
      case 4:
        return node.Freeze(timeline_.UpTo(3 * World::kTtl)), "frozen";
      case 5:
        return node.SetWorking(false), "stopped working";
      case 6:
      case 7:
        return Block(host, true, true), "cut off";
      case 8:
        return Block(host, true, false), "cannot send";
      case 9:
        return Block(host, false, true), "cannot receive";
      case 10:
        return network_.Block(host, Network::kEtcd), "cut from etcd";
      case 11:
        return network_.Block(host, AnyHost()), "cut from a peer";
      case 12:
        network_.lost_percent = timeline_.Pick(40);
        network_.late_percent = timeline_.Pick(40);
        return "messages lost and late";
      case 13:
        return world_.etcd.Stop(), "etcd stopped";
      case 14:
        return world_.etcd.SetPaused(timeline_.Chance(50)), "failover paused or resumed";
      case 15:
        return world_.nodes[Leader()]->StepDownFor(node), "switchover";
      case 16:
        return LoseData(node);
      default:
        return Repair(), "all repaired";
    }
  }

  // Once only: with the last copy of a commit gone, or etcd's record and a member both, an operator must act.
  const char* LoseData(Node& node) {
    const std::optional<LeaderRecord>& record = world_.etcd.record();
    if (data_lost_ || !record) return "nothing";
    data_lost_ = true;
    const auto stands_in = [&](const auto& other) {
      return other.get() != &node && !other->delayed() && Includes(record->in_sync, other->self());
    };
    const bool calm = story_.empty() && std::ranges::any_of(world_.nodes, stands_in);
    return calm ? (node.Wipe(), "disk wiped") : (world_.etcd.LoseEverything(), "etcd lost its keys");
  }

  void Repair() {
    network_.Heal();
    world_.etcd.Start();
    world_.etcd.SetPaused(false);
    for (const auto& node : world_.nodes) {
      node->SetWorking(true);
      node->Start();
    }
  }

  bool AwaitRecovery() {
    const std::size_t acknowledged = world_.acknowledged.size();
    for (const Duration end = timeline_.now() + kRecoveryMax; timeline_.now() < end;) {
      timeline_.RunFor(200ms);
      const Node& leader = *world_.nodes[Leader()];
      const auto in_step = [&](const auto& node) {
        return node->log() == leader.log() &&
               (node.get() == &leader || Includes(world_.etcd.record()->in_sync, node->self()));
      };
      if (world_.etcd.record() && leader.allows_writes() && world_.acknowledged.size() > acknowledged &&
          std::ranges::all_of(world_.nodes, in_step)) {
        return true;
      }
    }
    return false;
  }

  std::string Ending() const {
    std::string text;
    if (const auto& record = world_.etcd.record()) {
      text = fmt::format("etcd: version {}, epoch {}, led by {} with", record->version, record->epoch,
                         record->leader.name);
      for (const Member& member : record->in_sync) text += " " + member.name;
    }
    for (const auto& node : world_.nodes) {
      const NodeView view = node->View();
      text += fmt::format("\n{}: epoch {}, {} records, {} members, primary {}, delayed {}, stood on {}",
                          view.self.name, view.epoch, view.flushed.byte, view.members.size(), view.primary,
                          view.delayed, view.stood_on);
    }
    return text;
  }

  World world_;
  Timeline& timeline_ = world_.timeline;
  Network& network_ = world_.network;
  bool data_lost_ = false;
  std::string story_;
};

}  // namespace

Verdict PlaySchedule(std::uint64_t seed, Sabotage sabotage) { return Schedule(seed, sabotage).Play(); }

}  // namespace redoubt::simulation
