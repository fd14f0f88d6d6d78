#pragma once

#include <cstdint>
#include <string>

#include "shared/base/units.h"
#include "shared/log/lsa.h"

namespace redoubt {

// Stored in the log: numbers are only ever added.
enum class RecordType : std::uint8_t {
  kSegmentStart = 1,
  kSeal = 2,
  kPageChange = 3,
  kCommit = 4,
  kAbort = 5,
  kHeartbeat = 6,
  kMembership = 7,
  kRowChange = 8,  // These two are in format 1 only.
  kSchemaChange = 9,
};
inline constexpr RecordType kLastRecordType = RecordType::kSchemaChange;

// Before compression. Anything larger is split over several records.
inline constexpr std::size_t kPayloadBytesMax = kMiB;

struct Record {
  RecordType type{};
  Lsa lsa;  // Where it starts.
  LogPoint end;
  std::string payload;
};

}  // namespace redoubt
