// What one database's archive holds, as its objects' names tell. docs/log-format.md has the names.
#pragma once

#include <map>
#include <set>

#include "shared/bucket/bucket.h"
#include "shared/log/log_state.h"

namespace redoubt {

// The most log, give or take a record, or the most of a snapshot that one object holds.
inline constexpr std::uint64_t kArchivedPieceBytes = 4 * kMiB;

// Whole records of one segment. Its content is the epochs up to its end, and then those records.
struct LogObject {
  LogPoint from, to;
  Lsa segment;
  // Of its last record.
  std::uint32_t epoch = 0;
  std::uint64_t epoch_id = 0;
  WallTime time;  // The last that it has, if any.

  std::uint64_t bytes() const { return BytesBetween(from.lsa, to.lsa); }
  // One that joins others sorts after them all, so no listing misses both it and them.
  std::string Name() const;
  friend bool operator==(const LogObject&, const LogObject&) = default;
};

// Part 0 goes up last, and has the database's mode, the history of its tables, and the file's header. The
// others have the file.
struct ArchivedSnapshot {
  Lsa end, start, segment;  // The last is where the log that it needs begins.
  std::uint32_t epoch = 0;
  std::uint64_t epoch_id = 0;
  WallTime time;
  std::uint64_t bytes = 0;
  std::uint64_t tag = 0;  // Tells apart two nodes' snapshots of the same commits.

  std::uint64_t parts() const { return 1 + (bytes + kArchivedPieceBytes - 1) / kArchivedPieceBytes; }
  std::string PartName(std::uint64_t part) const;
  friend auto operator<=>(const ArchivedSnapshot&, const ArchivedSnapshot&) = default;
};

// A reader leaves an empty object whose name starts so, to keep retention away.
inline constexpr std::string_view kReaderMark = "reader-";

// A node that wins an epoch through the archive leaves an empty object of this name.
std::string NameOfClaim(std::uint32_t epoch);

struct Catalog {
  std::map<std::string, LogObject> logs;  // By name, and so in the order of their ends.
  std::map<ArchivedSnapshot, std::set<std::uint64_t>> snapshots;  // With the parts that are there.
  std::set<std::string> readers;
  std::uint32_t claimed_epoch = 0;             // The latest.
  std::map<std::string, std::uint64_t> sizes;  // Of log and snapshots, as stored.

  // Names that are not redoubt's are passed over.
  void Add(const ListedObject& object);
  void Remove(const std::string& name);
};

// Log with no gap, and the snapshots that it brings forward.
struct Stretch {
  struct Span {
    LogObject object;
    Lsa from, to;

    bool whole() const { return from == object.from.lsa && to == object.to.lsa; }
  };

  std::vector<Span> spans;                  // In order. There is at least one.
  std::vector<ArchivedSnapshot> snapshots;  // Whole ones, oldest first.

  Lsa from() const { return spans.front().from; }
  Lsa to() const { return spans.back().to; }
};

// Up to where what was written in that epoch belongs to this history. 0 if none of it does.
Lsa ShareOfEpoch(const Lineage& lineage, std::uint32_t epoch, std::uint64_t epoch_id);

// What the archive has of one history, oldest first. With `head`, the last stretch ends in that object.
std::vector<Stretch> Trace(const Catalog& catalog, const Lineage& lineage,
                           const std::optional<LogObject>& head = std::nullopt);

// The objects of log that none of those stretches uses.
std::vector<LogObject> UnusedLog(const Catalog& catalog, const std::vector<Stretch>& stretches);

}  // namespace redoubt
