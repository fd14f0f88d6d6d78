#pragma once

#include "primary/guard/writer_hold.h"
#include "shared/sqlite/wal_index.h"

namespace redoubt {

// Holds up guarded writers, for as long as that keeps the WAL still. For the thread that owns the tail.
class BackfillHold {
 public:
  explicit BackfillHold(WalIndex& index) : index_(index), hold_(index.Word(guard::WriterHold::kOffset)) {}
  ~BackfillHold() { hold_.End(); }

  // False if no writer has the guard, or if some writer of this WAL has shown that it lacks it.
  bool Begin(Duration longest);
  bool is_on() const { return began_.has_value(); }
  // Its time is up, or commits keep coming.
  bool HasFailed();
  // Returns when it began, if it was on.
  std::optional<Instant> End();
  void NoteRestart();

 private:
  WalIndex& index_;
  guard::WriterHold hold_;
  std::optional<Instant> began_;
  Instant deadline_;
  std::optional<std::uint32_t> commits_seen_;
  std::uint64_t commits_let_through_ = 0;
};

}  // namespace redoubt
