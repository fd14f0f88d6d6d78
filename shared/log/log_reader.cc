#include "shared/log/log_reader.h"

#include <algorithm>
#include <charconv>
#include "shared/base/bytes.h"
#include "shared/base/compression.h"

namespace redoubt {
namespace {

constexpr std::string_view kSegmentSuffix = ".log";
constexpr std::size_t kSegmentNameDigits = 12;
constexpr std::uint64_t kReadAheadBytes = 256 * kKiB;

}  // namespace

Path LogFolder::SegmentPath(Lsa start) const {
  return path / fmt::format("{:0{}x}{}", start.page(), kSegmentNameDigits, kSegmentSuffix);
}

std::string LogFolder::EncodeFlushMark(LogPoint flushed) {
  std::string mark;
  PutFixed(mark, flushed.lsa.byte);
  PutFixed(mark, flushed.chain);
  PutFixed(mark, Checksum(mark));
  return mark;
}

LogPoint LogFolder::ReadFlushMark() const {
  if (!fs->Exists(FlushMarkPath())) return {};
  std::string mark = ReadBytes(*fs->Open(FlushMarkPath(), OpenMode::kRead), 0, 24);
  mark.resize(24);
  const LogPoint flushed{{Load<std::uint64_t>(&mark[0])}, Load<std::uint64_t>(&mark[8])};
  return mark == EncodeFlushMark(flushed) ? flushed : LogPoint();
}

std::vector<Lsa> LogFolder::Segments() const {
  std::vector<Lsa> starts;
  for (const std::string& name : fs->List(path)) {
    std::uint64_t page = 0;
    const char* const end = std::from_chars(name.data(), name.data() + name.size(), page, 16).ptr;
    if (end == name.data() + kSegmentNameDigits && end == kSegmentSuffix) starts.push_back(Lsa::OfPage(page));
  }
  return starts;
}

Lsa LogFolder::SegmentOf(Lsa lsa) const {
  // Whoever visits every segment must not list them all for each.
  if (lsa.offset() == 0 && fs->Exists(SegmentPath(lsa))) return lsa;
  const std::vector<Lsa> starts = Segments();
  const auto next = std::ranges::upper_bound(starts, lsa);
  if (next != starts.begin()) return *(next - 1);
  throw Error(Fault::kNotKept,
              fmt::format("the log in {} no longer reaches back to {}", path.native(), ToString(lsa)));
}

Error DamagedLog(const LogFolder& folder, Lsa segment, Lsa at) {
  return {Fault::kDamaged, fmt::format("the log file {} is damaged or missing at LSA {}",
                                       folder.SegmentPath(segment).native(), ToString(at))};
}

LogReader::LogReader(LogFolder folder, Lsa from) : folder_(std::move(folder)) { Seek(from); }

void LogReader::OpenSegment(Lsa start) {
  segment_ = start;
  const Path path = folder_.SegmentPath(start);
  if (folder_.fs->Exists(path)) {
    file_ = folder_.fs->Open(path, OpenMode::kRead);
  } else {
    file_ = nullptr;
    folder_.SegmentOf(start);  // Tells a segment that retention took from a hole in the log.
  }
}

std::optional<PackedRecord> LogReader::Seek(Lsa lsa) {
  if (!file_ || lsa < segment_ || lsa > position_.lsa) OpenSegment(folder_.SegmentOf(lsa));
  if (!file_) throw DamagedLog(folder_, segment_, lsa);
  buffer_.clear();
  consumed_ = 0;
  // Go back to a page in which some record starts before `lsa`, and read on from there.
  std::uint64_t page = lsa == segment_ ? lsa.page() : Lsa{lsa.byte - 1}.page();
  const std::uint64_t last_page = Lsa{segment_.byte + file_->Size()}.page();
  for (page = std::min(page, last_page);; --page) {
    const std::string header =
        ReadBytes(*file_, BytesBetween(segment_, Lsa::OfPage(page)), kLogPageHeaderBytes);
    const auto first = FirstRecordOfPage(page, header);
    if (first && (first->lsa < lsa || lsa == segment_)) {
      position_ = *first;
      break;
    }
    if (page == segment_.page()) throw DamagedLog(folder_, segment_, segment_);
  }
  if (position_.lsa == lsa) return std::nullopt;
  PackedRecord record;
  // Reading ahead of `lsa` could buffer bytes that are not written yet.
  while (position_.lsa < lsa && TryNext(lsa, record)) {
  }
  if (position_.lsa == lsa) return record;
  if (!TryNext(Lsa::Max(), record)) throw DamagedLog(folder_, segment_, position_.lsa);
  throw Error(Fault::kUsage, fmt::format("LSA {} is in the middle of a log record", ToString(lsa)),
              "take one from `redoubt log` or `redoubt status`");
}

bool LogReader::Fill(std::size_t count, Lsa limit) {
  if (!file_) OpenSegment(position_.lsa);
  const std::uint64_t available = BytesBetween(position_.lsa, limit);
  if (!file_ || count > available) return false;
  buffer_.erase(0, consumed_);
  consumed_ = 0;
  const std::size_t have = buffer_.size();
  const std::size_t wanted = std::max<std::uint64_t>(count, std::min(available, kReadAheadBytes));
  if (buffer_.capacity() > 8 * std::max<std::size_t>(wanted, 4 * kKiB)) buffer_.shrink_to_fit();
  buffer_.resize(wanted);
  buffer_.resize(
      have + file_->ReadAt(BytesBetween(segment_, position_.lsa) + have, std::span(buffer_).subspan(have)));
  return buffer_.size() >= count;
}

bool LogReader::TryNext(Lsa limit, PackedRecord& record) {
  for (;;) {
    const auto bytes = std::string_view(buffer_).substr(consumed_, BytesBetween(position_.lsa, limit));
    const auto span = Unframe(bytes, position_, record);
    if (!span) return false;
    if (*span > bytes.size()) {
      if (!Fill(*span, limit)) return false;
      continue;
    }
    last_bytes_ = bytes.substr(0, *span);
    consumed_ += *span;
    position_ = record.end;
    if (record.type() == RecordType::kSeal) {
      file_ = nullptr;
      consumed_ = buffer_.size();
    }
    return true;
  }
}

bool LogReader::Next(Lsa limit, PackedRecord& record) {
  if (position_.lsa >= limit) return false;
  if (TryNext(limit, record)) return true;
  throw DamagedLog(folder_, segment_, position_.lsa);
}

std::optional<LogState> AnalyzeLog(const LogFolder& folder, Lsa limit) {
  const std::vector<Lsa> starts = folder.Segments();
  for (auto start = starts.rbegin(); start != starts.rend(); ++start) {
    if (*start >= limit) continue;
    const std::string header =
        ReadBytes(*folder.fs->Open(folder.SegmentPath(*start), OpenMode::kRead), 0, kLogPageHeaderBytes);
    const auto first = FirstRecordOfPage(start->page(), header);
    if (!first || first->lsa != *start) continue;
    LogReader reader(folder, *start);
    LogState state;
    for (PackedRecord record; reader.TryNext(limit, record);) state.Advance(record);
    if (state.end.lsa > *start) return state;
  }
  return std::nullopt;
}

void CheckSegment(const LogFolder& folder, Lsa start, Lsa end) {
  LogReader reader(folder, start);
  for (PackedRecord record; reader.Next(end, record);) {
  }
}

}  // namespace redoubt
