#pragma once

#include <atomic>

#include "shared/log/log.h"
#include "shared/rpc/rpc.h"
#include "shared/shipping/peer.h"
#include "shared/store/ages.h"

namespace redoubt {

// What the node that we follow last told us.
struct UpstreamNews {
  Instant heard = Instant::min();
  Lsa end, last_commit;
  WallTime last_commit_time;
  Duration clock_offset{};  // The primary's clock minus ours.
  Duration silence{};       // Its own, at that time.
};

// Copies another node's log into ours, checks and flushes it, and acknowledges it. Thread-safe.
class LogReceiver {
 public:
  struct Options {
    Peer self;
    bool delayed = false, seeded = false;
    std::function<Lsa()> applied;
    std::function<void(Lsa upstream_end, bool in_a_hurry)> flushed;  // In a hurry, it must not block.
    Waker on_news;                                                   // It has connected, or ended.
    Ages* ages = nullptr;
  };

  LogReceiver(Channel& upstream, std::shared_ptr<Log> log, Options options);
  ~LogReceiver();

  UpstreamNews news() const;
  // Why it has ended, if it has.
  std::optional<Error> error() const;
  // Tells the primary that this standby is stopping on purpose.
  void Leave();
  // More has been applied.
  void Nudge();

 private:
  void Step();
  void Acknowledge(bool awaited);

  const std::shared_ptr<Log> log_;
  const Options options_;
  CallTo<method::kFollow> call_;
  std::atomic<bool> leaving_ = false;

  Instant last_message_, last_acknowledgement_;
  Lsa acknowledged_flush_, acknowledged_apply_;
  bool owes_answer_ = false, said_leaving_ = false;

  mutable std::mutex mutex_;
  UpstreamNews news_;
  std::optional<Error> error_;
  Task task_;
};

}  // namespace redoubt
