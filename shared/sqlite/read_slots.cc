#include "shared/sqlite/read_slots.h"

#include <array>
#include <thread>

namespace redoubt {

ReadSlots::~ReadSlots() {
  for (int slot = kFirstMarkSlot; slot <= kLastMarkSlot; ++slot) index_.Unlock(ReadSlot(slot));
}

void ReadSlots::DropMark() {
  if (has_mark()) index_.Unlock(ReadSlot(mark_slot_));
  mark_slot_ = 0;
}

// Each time on another slot, since a waiting checkpoint may be after the last one.
void ReadSlots::TakeMark(FrameNumber frame) {
  DropMark();
  for (const LockMode mode : {LockMode::kExclusive, LockMode::kShared}) {
    for (int tries = 0; tries < kLastMarkSlot; ++tries) {
      last_slot_ = last_slot_ % kLastMarkSlot + 1;
      if (!index_.TryLock(ReadSlot(last_slot_), mode)) continue;
      if (mode == LockMode::kExclusive) index_.SetMark(last_slot_, frame);
      index_.TryLock(ReadSlot(last_slot_), LockMode::kShared);
      mark_slot_ = last_slot_;
      return;
    }
  }
}

bool ReadSlots::CloseGate(Instant deadline, const Callback& meanwhile) {
  std::array<bool, kLastMarkSlot + 1> held{};
  for (; Now() < deadline; std::this_thread::sleep_for(20us)) {
    const auto header = index_.ReadHeader();
    int count = 0;
    for (int slot = kFirstMarkSlot; slot <= kLastMarkSlot; ++slot) {
      held[slot] = held[slot] || index_.TryLock(ReadSlot(slot), LockMode::kExclusive);
      // A new transaction picks the highest mark, so it waits on ours and leaves the last slot to drain.
      if (held[slot] && header && slot != mark_slot_) index_.SetMark(slot, header->last_frame);
      count += held[slot] ? 1 : 0;
    }
    if (count == kLastMarkSlot) return true;
    if (header) meanwhile();
  }
  return false;
}

// A writer that has just restarted the WAL, or failed to, holds no read slot.
bool ReadSlots::TakeSlot0Alone() {
  return index_.TryLock(WalLock::kSlot0, LockMode::kExclusive) && !index_.Holder(WalLock::kWrite);
}

void ReadSlots::MoveMark(FrameNumber frame) {
  for (int slot = kFirstMarkSlot; slot <= kLastMarkSlot; ++slot) index_.SetMark(slot, frame);
  mark_slot_ = kFirstMarkSlot;
}

void ReadSlots::OpenGate() {
  for (int slot = kFirstMarkSlot; slot <= kLastMarkSlot; ++slot) {
    if (slot == mark_slot_) {
      index_.TryLock(ReadSlot(slot), LockMode::kShared);
    } else {
      index_.Unlock(ReadSlot(slot));
    }
  }
}

bool ReadSlots::HasReaderBefore(FrameNumber frame) const {
  for (int slot = 0; slot <= kLastMarkSlot; ++slot) {
    if ((slot == 0 || index_.mark(slot) < frame) && index_.Holder(ReadSlot(slot))) return true;
  }
  return false;
}

}  // namespace redoubt
