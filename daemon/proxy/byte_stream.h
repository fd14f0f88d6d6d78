#pragma once

#include <deque>

#include "daemon/proxy/async.h"

namespace redoubt::proxy {

// One end of a connection, for one reader and one writer at a time.
class ByteStream {
 public:
  enum class Reading { kSome, kEnd, kFailed };

  virtual ~ByteStream() = default;

  // For one that this side has made. If it fails, the other side has seen no request.
  virtual Async<bool> Open() = 0;
  // Appends to `buffer`.
  virtual Async<Reading> Read(Buffer& buffer) = 0;
  virtual Async<bool> Write(std::string_view bytes) = 0;
  // The other side reads what was written, and then the end.
  virtual void FinishWriting() = 0;

  // While this is set, the other side sees a failure if this process dies.
  virtual void FailIfDropped(bool /*fails*/) {}

  // What is under way fails, but it stays open.
  virtual void Interrupt() = 0;
  // All fails from now on, and the other side sees a failure, not an end.
  virtual void Abort() = 0;

  // These two never wait.
  virtual bool HasEnded() = 0;
  // It has not ended, and there is nothing to read.
  virtual bool IsQuiet() = 0;
};

// Connections that may carry another request.
class IdleStreams {
 public:
  explicit IdleStreams(Duration lifetime) : lifetime_(lifetime) {}

  // Null if there is none.
  std::unique_ptr<ByteStream> Take() {
    for (DropOld(); !idle_.empty();) {
      std::unique_ptr<ByteStream> stream = std::move(idle_.back().second);
      idle_.pop_back();
      if (stream->IsQuiet()) return stream;
    }
    return nullptr;
  }

  void Keep(std::unique_ptr<ByteStream> stream) { idle_.emplace_back(Now(), std::move(stream)); }
  void DropOld() {
    while (!idle_.empty() && idle_.front().first + lifetime_ < Now()) idle_.pop_front();
  }
  void Clear() { idle_.clear(); }

 private:
  const Duration lifetime_;
  std::deque<std::pair<Instant, std::unique_ptr<ByteStream>>> idle_;
};

}  // namespace redoubt::proxy
