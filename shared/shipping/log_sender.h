#pragma once

#include <atomic>
#include "shared/base/guarded.h"
#include "shared/rpc/rpc.h"
#include "shared/store/ages.h"
#include "shared/store/store.h"

namespace redoubt {

// How fresh this node's own log is.
struct Freshness {
  Duration silence{};       // Since it last knew itself to be following the database.
  Duration clock_offset{};  // The primary's clock minus ours.
};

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
  };

  LogSender(std::shared_ptr<Log> log, Lsa from, std::shared_ptr<Call> call, Hooks hooks);
  ~LogSender();

 private:
  void Step();
  void ReadAcknowledgements();
  bool WindowIsOpen() const;

  const std::shared_ptr<Log> log_;
  const std::shared_ptr<Call> call_;
  const Hooks hooks_;
  std::optional<LogReader> reader_;
  std::atomic<Lsa> acknowledged_, sent_;
  Guarded<std::optional<Error>> read_error_;
  Instant next_keep_alive_, next_hold_;
  Subscription flushes_;
  Task task_;
  Task acknowledgements_;  // It runs on gRPC's thread, since a COMMIT may be waiting.
};

// Whole records from the reader's position, checked on the way: about one message's worth, or up to `limit`.
std::string ReadChunk(LogReader& reader, Lsa limit);

}  // namespace redoubt
