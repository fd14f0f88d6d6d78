// The clock, the network, etcd and the logs that simulated nodes share. One seed decides everything.
#pragma once

#include <functional>
#include <map>
#include <random>

#include "shared/decision/core.h"

namespace redoubt::simulation {

using Action = std::function<void()>;

class Timeline {
 public:
  explicit Timeline(std::uint64_t seed) : random_(seed) {}

  Duration now() const { return now_; }
  void After(Duration delay, Action action) { events_.emplace(now_ + delay, std::move(action)); }
  void RunFor(Duration length);

  int Pick(int count) { return static_cast<int>(random_() % count); }
  bool Chance(int percent) { return Pick(100) < percent; }
  Duration UpTo(Duration most) { return Duration(random_() % (most.count() + 1)); }

 private:
  std::mt19937_64 random_;
  Duration now_{};
  std::multimap<Duration, Action> events_;
};

// Nodes are hosts 0 and up. Messages may be lost, late and out of order.
class Network {
 public:
  static constexpr int kClone = 4, kEtcd = 5, kHosts = 6;

  explicit Network(Timeline& timeline) : timeline_(timeline) {}

  void Send(int from, int to, Action arrive);
  void Block(int from, int to) { blocked_[from][to] = true; }
  void Heal();

  int lost_percent = 0, late_percent = 0;

 private:
  Timeline& timeline_;
  std::array<std::array<bool, kHosts>, kHosts> blocked_{};
};

// A linearizable store, whose leases end a little late, as etcd's do.
class Etcd {
 public:
  Etcd(Timeline& timeline, Duration ttl) : timeline_(timeline), ttl_(ttl) {}

  // Nothing if it is down, or the request is refused.
  std::optional<ArbiterReply> Handle(std::uint64_t group_id, const ArbiterRequest& request);
  void Stop() { running_ = false; }
  // A new etcd leader gives every lease its full length again.
  void Start();
  void LoseEverything() { data_ = {}; }
  void BackUp() { backup_ = data_; }
  // It must be stopped.
  void Restore() { data_ = backup_; }
  void SetPaused(bool paused) { paused_ = paused; }
  std::string Describe() const;

 private:
  struct Data {
    std::map<std::uint64_t, ArbiterState> groups;
    std::map<std::int64_t, Duration> lease_ends;
  };

  Timeline& timeline_;
  const Duration ttl_;
  bool running_ = true, paused_ = false;
  Data data_, backup_;
  std::int64_t serial_ = 0;
};

// A log is its last record. Logs that share a past share those records.
struct LogRecord {
  const LogRecord* previous = nullptr;
  std::uint64_t length = 0;
  std::shared_ptr<const Lineage> lineage;

  const Epoch& epoch() const { return lineage->current(); }
};

inline bool Contains(const LogRecord* log, const LogRecord* record) {
  while (log != nullptr && log->length > record->length) log = log->previous;
  return log == record;
}

}  // namespace redoubt::simulation
