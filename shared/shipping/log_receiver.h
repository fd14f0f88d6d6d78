#pragma once

#include <atomic>

#include "shared/log/log.h"
#include "shared/monitor/lag_meter.h"
#include "shared/rpc/rpc.h"
#include "shared/shipping/peer.h"
#include "shared/shipping/stamp.h"
#include "shared/store/ages.h"

namespace redoubt {

// What the node that we follow last told us.
struct UpstreamNews {
  Instant heard = Instant::min();
  Lsa end, last_commit;
  Currency currency;
};

// Copies another node's log into ours. It checks it, offers it for applying, flushes it and then acknowledges
// it. Thread-safe.
class LogReceiver {
 public:
  struct Options {
    Peer self;
    bool delayed = false, seeded = false;
    std::function<Lsa()> applied;
    std::function<void(const UpstreamNews&, bool in_a_hurry)> offered;  // In a hurry, it must not block.
    Callback flushed;
    std::function<bool()> must_flush_first = [] { return false; };
    Waker on_news;  // It has connected, or ended.
    Ages* ages = nullptr;
    LagMeter* lags = nullptr;
    Currency currency;  // As the last stream left it.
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
  void Take(const v1::LogChunk& chunk, UpstreamNews& news);
  void Acknowledge(bool awaited);
  void Answer();

  const std::shared_ptr<Log> log_;
  const Options options_;
  CallTo<method::kFollow> call_;
  std::atomic<bool> leaving_ = false;

  Instant last_message_, last_acknowledgement_;
  Lsa acknowledged_flush_, acknowledged_apply_, last_commit_, received_;
  std::string partial_;  // The start of a record.
  bool owes_answer_ = false, said_leaving_ = false;

  mutable std::mutex mutex_;
  UpstreamNews news_;
  std::optional<Error> error_;
  Task task_;
};

}  // namespace redoubt
