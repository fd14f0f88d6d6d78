#pragma once

#include "shared/base/task.h"
#include "shared/sqlite/wal_index.h"

namespace redoubt {

// The primary's hold on read slots 1 to 4 of the WAL index. One of them, shared, is its *mark*. All of them
// together are the *gate*: no frame is written, and new transactions wait inside SQLite's own retry loop.
class ReadSlots {
 public:
  static constexpr Duration kGateClosingMax = 20ms;

  explicit ReadSlots(WalIndex& index) : index_(index) {}
  ~ReadSlots();

  bool has_mark() const { return mark_slot_ != 0; }
  FrameNumber mark() const { return index_.mark(mark_slot_); }
  // If readers have every slot, it shares one of their marks instead, or gets none.
  void TakeMark(FrameNumber frame);
  void DropMark();

  // Waits for running transactions to end. Whether or not they did, the gate must be opened again.
  bool CloseGate(Instant deadline, const Callback& meanwhile);
  // Inside the gate: true if no transaction at all is running. The caller gives slot 0 back.
  bool TakeSlot0Alone();
  // Only inside the gate.
  void MoveMark(FrameNumber frame);
  // Keeps the mark.
  void OpenGate();

  // Whether another process reads a state from before this frame.
  bool HasReaderBefore(FrameNumber frame) const;

 private:
  WalIndex& index_;
  int mark_slot_ = 0, last_slot_ = 0;
};

}  // namespace redoubt
