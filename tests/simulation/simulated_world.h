// The clock, the network, the arbiter, the archive and the logs that simulated nodes share. One seed decides
// everything.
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
  static constexpr int kClone = 4, kArbiter = 5, kStore = 6, kHosts = 7;

  explicit Network(Timeline& timeline) : timeline_(timeline) {}

  void Send(int from, int to, Action arrive);
  void Block(int from, int to) { blocked_[from][to] = true; }
  void Unblock(int from, int to) { blocked_[from][to] = false; }
  void Heal();

  int lost_percent = 0, late_percent = 0;

 private:
  Timeline& timeline_;
  std::array<std::array<bool, kHosts>, kHosts> blocked_{};
};

// A linearizable store. As etcd, it has leases, which end a little late.
class Arbiter {
 public:
  Arbiter(Timeline& timeline, Duration ttl) : timeline_(timeline), ttl_(ttl) {}

  void MakeBucket() { is_bucket_ = true; }
  bool running() const { return running_; }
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

  ArbiterReply HandleAsBucket(ArbiterState& state, const ArbiterRequest& request);

  Timeline& timeline_;
  const Duration ttl_;
  bool is_bucket_ = false, running_ = true, paused_ = false;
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

// One database's archive.
class Archive {
 public:
  void Put(const LogRecord* log);
  // The longest log of the latest epoch. Null if there is none.
  const LogRecord* Head() const { return ends_.empty() ? nullptr : ends_.rbegin()->second; }
  bool HasTie() const;
  bool Has(const LogRecord* record) const;

  std::uint32_t claimed_epoch = 0;

 private:
  std::map<std::pair<std::uint32_t, std::uint64_t>, const LogRecord*> ends_;  // By epoch.
};

}  // namespace redoubt::simulation
