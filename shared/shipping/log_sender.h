#pragma once

#include <atomic>
#include <deque>

#include "shared/base/guarded.h"
#include "shared/monitor/lag_meter.h"
#include "shared/rpc/rpc.h"
#include "shared/shipping/stamp.h"
#include "shared/store/ages.h"
#include "shared/store/store.h"

namespace redoubt {

struct Acknowledgement {
  Lsa flushed, applied;
  bool leaving = false;
};

// Streams the flushed log to one follower, and reads its acknowledgements. It reads from the files, so a slow
// follower costs no memory and holds up nobody.
class LogSender {
 public:
  struct Hooks {
    std::function<Freshness()> freshness;
    NonBlocking<const Acknowledgement&> acknowledged;
    std::function<void(Lsa)> needs_log_from;
    std::function<void(std::uint64_t bytes)> sent;
    ErrorHandler ended;
    const Ages* ages = nullptr;
    std::string own_name;
  };

  LogSender(std::shared_ptr<Log> log, const v1::FollowMessage& hello, std::shared_ptr<Call> call,
            Hooks hooks);
  ~LogSender();

 private:
  void Step();
  void ReadAcknowledgements();
  bool WindowIsOpen() const;
  void NoteGrowth(const LogState& state);
  void AddRecords(Lsa limit, v1::LogChunk& chunk);
  void AddKeepAlive(const LogState& state, v1::LogChunk& chunk);

  const std::shared_ptr<Log> log_;
  const std::shared_ptr<Call> call_;
  const Hooks hooks_;
  std::optional<LogReader> reader_;
  std::atomic<Lsa> acknowledged_, sent_, applied_{};
  Guarded<std::optional<Error>> read_error_;
  ClockEcho echo_;
  std::deque<TimedCommit> captures_;  // When the unsent log grew to each place.
  Lsa grown_to_;
  bool greeted_ = false, told_arrears_ = false;
  Duration clock_lead_{};
  Instant next_keep_alive_, next_hold_;
  Subscription flushes_;
  Task task_;
  Task acknowledgements_;  // It runs on gRPC's thread, since a COMMIT may be waiting.
};

// Whole records from the reader's position, checked on the way: about one message's worth, or up to `limit`.
std::string ReadChunk(LogReader& reader, Lsa limit);

}  // namespace redoubt
