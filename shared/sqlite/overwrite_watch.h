#pragma once

#include <mutex>
#include <utility>

#include "shared/base/clock.h"
#include "shared/fs/posix_file.h"

namespace redoubt {

// Tells the writes of checkpoints from any other to a database file, by its size and time. A `touch` looks
// like a write, so only reading the file shows whether harm was done. Thread-safe.
class OverwriteWatch {
 public:
  // A file's time moves in ticks of up to 10 ms, so a write this soon after another may not show.
  static constexpr Duration kSettling = 12ms;

  explicit OverwriteWatch(const PosixFile& file) : file_(file), known_(file.Stamp()) {}

  // Checkpoints may write between these two. False if the file was already under suspicion.
  bool BeginCheckpoints() {
    const std::lock_guard lock(mutex_);
    Look();
    ++checkpoints_;
    return !suspect_;
  }

  void EndCheckpoints() {
    const std::lock_guard lock(mutex_);
    --checkpoints_;
    known_ = file_.Stamp();
  }

  // Whether something else has written or touched the file since the last call.
  bool TakeSuspicion() {
    const std::lock_guard lock(mutex_);
    Look();
    return std::exchange(suspect_, false);
  }

  // The file's stamp, unless it is under suspicion or being written.
  std::optional<FileStamp> TrustedStamp() {
    const std::lock_guard lock(mutex_);
    Look();
    return suspect_ || checkpoints_ > 0 ? std::nullopt : std::optional(known_);
  }

 private:
  void Look() {
    if (checkpoints_ > 0) return;
    const FileStamp now = file_.Stamp();
    suspect_ = std::exchange(known_, now) != now || suspect_;
  }

  const PosixFile& file_;
  std::mutex mutex_;
  FileStamp known_;
  int checkpoints_ = 0;
  bool suspect_ = false;
};

}  // namespace redoubt
