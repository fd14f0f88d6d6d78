#pragma once

#include <atomic>
#include <deque>

#include "shared/base/guarded.h"
#include "shared/monitor/lag_meter.h"
#include "shared/rpc/rpc.h"
#include "shared/shipping/send_window.h"
#include "shared/shipping/stamp.h"
#include "shared/store/ages.h"
#include "shared/store/store.h"

namespace redoubt {

struct Acknowledgement {
  Lsa flushed, applied;
  bool leaving = false;
  Lsa received;  // It may lie inside a record.
};

// Streams the log to one follower, and reads its acknowledgements. It reads from the files, so a slow
// follower costs no memory and holds up nobody.
//
// A primary sends a member what it has yet to flush. Any other follower gets only flushed log, since after a
// power cut the primary asks no one else how far the log had come.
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
  // Where the log ends that this follower may have.
  Lsa FindLimit(const LogState& offered);
  std::size_t Room();
  void AddRecords(Lsa limit, std::size_t room, v1::LogChunk& chunk);
  void AddKeepAlive(v1::LogChunk& chunk);
  bool IsSettlingDue(Lsa settled);

  const std::shared_ptr<Log> log_;
  const std::string follower_;
  const std::shared_ptr<Call> call_;
  const Hooks hooks_;
  std::optional<LogReader> reader_;
  std::string unsent_;  // The rest of the records that the reader has passed.
  std::atomic<Lsa> acknowledged_, sent_, applied_{}, limit_{};
  Guarded<SendWindow> window_;
  Guarded<std::optional<Error>> read_error_;
  ClockEcho echo_;
  std::deque<TimedCommit> captures_;  // When the unsent log grew to each place.
  Lsa grown_to_, told_settled_;
  bool greeted_ = false, told_arrears_ = false;
  Duration clock_lead_{};
  Instant next_keep_alive_, next_hold_, settling_due_ = Instant::max();
  Subscription offers_, settlings_;
  Task task_;
  Task acknowledgements_;  // It runs on gRPC's thread, since a COMMIT may be waiting.
};

// Whole records from the reader's position, checked on the way: `bytes` or a little more, or up to `limit`.
std::string ReadChunk(LogReader& reader, Lsa limit, std::size_t bytes);

}  // namespace redoubt
