#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "shared/fs/file_system.h"
#include "shared/log/log_state.h"

namespace redoubt {

// A folder of segments, each named by its first page. The last is the active log; the others are archives.
struct LogFolder {
  FileSystem* fs = nullptr;
  Path path;

  Path SegmentPath(Lsa start) const;
  // Says how far the log has been flushed. It is never synced itself, so after a power cut it may say less.
  Path FlushMarkPath() const { return path / "flushed"; }
  LogPoint ReadFlushMark() const;
  static std::string EncodeFlushMark(LogPoint flushed);

  // Where each starts, oldest first.
  std::vector<Lsa> Segments() const;
  // The start of the segment that holds `lsa`. Throws Fault::kNotKept.
  Lsa SegmentOf(Lsa lsa) const;
};

// Reads records in order, checking each. It needs no daemon, and disturbs none.
class LogReader {
 public:
  // Throws Fault::kNotKept if the log starts later, and Fault::kUsage if no record starts or ends at `from`.
  LogReader(LogFolder folder, Lsa from);

  LogPoint position() const { return position_; }
  // False at `limit`, up to which the log must be whole: else it throws Fault::kDamaged.
  bool Next(Lsa limit, PackedRecord& record);
  // Like Next, but false also where there is no valid record, as at the end of the log.
  bool TryNext(Lsa limit, PackedRecord& record);
  // The last record as it lies in the log, page headers included. Valid until the next call.
  std::string_view last_bytes() const { return last_bytes_; }

  // Goes to `lsa` as the constructor does, and gives the record that ends there, unless it starts a segment.
  std::optional<PackedRecord> Seek(Lsa lsa);

 private:
  void OpenSegment(Lsa start);
  // Tries to have `count` bytes from the position in the buffer, reading ahead up to `limit`.
  bool Fill(std::size_t count, Lsa limit);

  LogFolder folder_;
  Lsa segment_;
  std::unique_ptr<File> file_;  // Null after a seal.
  LogPoint position_;
  std::string buffer_;
  std::size_t consumed_ = 0;
  std::string_view last_bytes_;
};

Error DamagedLog(const LogFolder& folder, Lsa segment, Lsa at);

// The state after the last valid record, reading no further than `limit`. Nothing if no record is valid.
std::optional<LogState> AnalyzeLog(const LogFolder& folder, Lsa limit = Lsa::Max());

// Reads the segment at `start` up to `end`, and throws Fault::kDamaged if it is not whole.
void CheckSegment(const LogFolder& folder, Lsa start, Lsa end);

}  // namespace redoubt
