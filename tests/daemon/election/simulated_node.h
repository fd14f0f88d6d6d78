#pragma once

#include <deque>
#include <memory>

#include "daemon/election/electable.h"
#include "simulated_world.h"

namespace redoubt::simulation {

class Node;

// All of one schedule, with what its checkers have seen.
struct World {
  static constexpr Duration kTtl = 2s;

  explicit World(std::uint64_t seed) : timeline(seed) {}

  Timeline timeline;
  Network network{timeline};
  Etcd etcd{timeline, kTtl};
  std::deque<LogRecord> records;
  std::deque<Members> memberships;
  std::vector<std::unique_ptr<Node>> nodes;
  std::uint64_t incarnations = 0;

  std::vector<const LogRecord*> acknowledged;
  int epochs_opened = 0;
  bool two_primaries = false;
};

// A daemon: the real Elector over a model of the log, its shipping and the guard.
class Node : public Electable {
 public:
  Node(World& world, int host, const ElectorOptions& options, bool delayed);

  void CreateDatabase();
  void Start();
  void Kill() { process_.reset(); }
  // Kills it, and empties its disk.
  void Wipe();
  // Its clock and its guard go on.
  void Freeze(Duration length) { thaws_at_ = world_.timeline.now() + length; }
  void SetWorking(bool working) { working_ = working; }
  // A client commits, if the guard lets it.
  void Write();
  void StepDownFor(const Node& successor);

  bool running() const { return process_ != nullptr; }
  bool primary() const { return log_ != nullptr && log_->opening == owned_ && log_->successor < 0; }
  bool allows_writes() const { return running() && primary() && Clock() < process_->lead_until; }
  const LogRecord* log() const { return log_; }
  const Member& self() const { return self_; }
  bool delayed() const { return delayed_; }

  NodeView View() override;
  void Lead(std::uint32_t epoch, BootTime until, const Members& wait_for, const Members& in_sync) override;
  void Stand(std::uint64_t version) override;
  void Open(std::uint32_t epoch) override;
  void Meet(const std::string& address) override;

 private:
  struct Follower {
    Member node;
    Duration heard{};
    std::uint64_t flushed = 0;
  };

  // What a kill loses.
  struct Process {
    Elector elector;
    std::uint64_t step = 0;  // Only the latest timer counts.
    BootTime lead_until{};
    std::optional<Members> wait_for;
    std::map<int, Follower> followers;
    std::deque<const LogRecord*> waiting;
    int upstream = -1;
    Duration heard_upstream{};
    bool opening = false;
  };

  BootTime Clock() const;
  // Wraps an action so that it runs only in the present process, and not while that is frozen.
  Action InProcess(Action action);
  void RunWhenAwake(std::uint64_t run, const Action& action);
  // Sends to whichever process the other node is running when the message arrives.
  void Tell(int host, std::function<void(Node&)> message);

  void Step();
  void StepAfter(Duration delay);
  void AskEtcd(const EtcdRequest& request);
  void Poll(const Member& peer, const PeerReport& report);

  LogRecord& Append();
  void Tick();
  void Greet(int host);
  void Greeted(int host, const LogRecord* log, bool is_primary);
  void Report();
  void Reported(int host, const Member& member, const LogRecord* log);
  void Ship(int host);
  void Receive(int host, const LogRecord* log);
  void Release();
  void Fence();

  World& world_;
  const int host_;
  const ElectorOptions options_;
  const bool delayed_;
  const int clock_rate_;  // In thousandths.
  const Duration clock_start_;
  Duration thaws_at_{};
  bool working_ = true;
  std::uint64_t run_ = 0;
  std::unique_ptr<Process> process_;

  // On its disk.
  Member self_;
  const LogRecord* log_ = nullptr;
  const LogRecord* owned_ = nullptr;
  std::uint64_t stood_on_ = 0;
};

}  // namespace redoubt::simulation
