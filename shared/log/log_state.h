#pragma once

#include <array>
#include <memory>
#include <vector>

#include "shared/log/framing.h"
#include "shared/log/payloads.h"

namespace redoubt {

// Format 1 also has each commit's rows. Its readers would take a later commit for one that changed none.
inline constexpr std::uint32_t kLogFormatVersion = 2;

// One primary's reign.
struct Epoch {
  std::uint32_t number = 0;
  std::uint64_t id = 0;
  Lsa start;  // The log before this is its predecessors'.
  std::string primary, address;
};

// Who has written this log, and who shares it.
struct Lineage {
  static constexpr std::size_t kEpochsKept = 1000;

  std::uint64_t database_id = 0;
  std::vector<Epoch> epochs;  // Oldest first.
  std::string successor;      // Set once the current epoch's primary has stepped down.
  Membership membership;

  // Epoch 0 if there is none yet.
  const Epoch& current() const;
  // An LSA with the number of the epoch that wrote the record ending there.
  EpochLsa Position(Lsa lsa) const;
  // Whether this history passes through a position, or may yet.
  bool Includes(EpochLsa position) const;
  // Where the epoch of this number gave way to the next: Lsa::Max() for the current one, and nothing for
  // one that is not in this history.
  std::optional<Lsa> EndOfEpoch(std::uint32_t number) const;
};

// A commit that an operator may well want to go back from, and the commit before it.
struct Upheaval {
  Lsa before, commit;
};
// The latest of each kind.
using Upheavals = std::array<Upheaval, 2>;
inline constexpr std::size_t kLargeChange = 0, kGap = 1;

// All that the log up to some point says about itself. Each segment starts with it, so recovery reads only
// the last one. Cheap to copy.
struct LogState {
  LogPoint end;
  std::uint32_t format = kLogFormatVersion;  // Of the last segment.
  Commit commit;                             // The last; its LSA is 0 before the first.
  Lsa base;                                  // The last commit of kind kRebased.
  WallTime time;  // Of the last record that has one. It goes back if the clock did.
  bool in_transaction = false;
  bool sealed = true;  // The next record must start a segment.
  std::shared_ptr<const Lineage> lineage = std::make_shared<Lineage>();
  // These two are not stored, so they know only of the records that this state has advanced over.
  Upheavals upheavals{};
  Lsa transaction_start;

  // Throws Fault::kDamaged if the record cannot come next.
  void Advance(const PackedRecord& record);
  EpochLsa position() const { return lineage->Position(end.lsa); }
};

// Without `end` and `sealed`. This is the payload of a segment's first record.
std::string EncodeLogState(const LogState& state);
LogState DecodeLogState(std::string_view bytes);

}  // namespace redoubt
