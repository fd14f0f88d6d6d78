#pragma once

#include "shared/rpc/rpc.h"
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
    std::function<void(const Acknowledgement&)> acknowledged;
    std::function<void(std::uint64_t bytes)> sent;
    ErrorHandler ended;
  };

  LogSender(std::shared_ptr<Log> log, Lsa from, std::shared_ptr<Call> call, Hooks hooks);
  ~LogSender();

 private:
  void Step();
  void ReadAcknowledgements();

  const std::shared_ptr<Log> log_;
  const std::shared_ptr<Call> call_;
  const Hooks hooks_;
  std::optional<LogReader> reader_;
  Lsa acknowledged_;
  Instant next_keep_alive_;
  Subscription flushes_;
  Task task_;
};

// Whole records from the reader's position, checked on the way: about one message's worth, or up to `limit`.
std::string ReadChunk(LogReader& reader, Lsa limit);

}  // namespace redoubt
