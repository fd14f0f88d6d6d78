#include "shared/log/log.h"

#include <algorithm>
#include <future>

namespace redoubt {
namespace {

constexpr std::size_t kBufferBytesMax = 512 * kKiB;
// Small appends land on zeros written in advance, so that flushing them changes no file metadata.
constexpr std::size_t kPreallocationBytes = 256 * kKiB;
constexpr std::size_t kUnsettledMax = 256;
constexpr Duration kWorthAThread = 300us;

}  // namespace

void CutLog(const LogFolder& folder, Lsa end) {
  if (folder.ReadFlushMark().lsa > end || end == Lsa()) folder.fs->Remove(folder.FlushMarkPath());
  std::vector<Lsa> starts = folder.Segments();
  if (!starts.empty()) folder.fs->SyncFolder(folder.path);
  for (; !starts.empty() && starts.back() >= end; starts.pop_back()) {
    folder.fs->Remove(folder.SegmentPath(starts.back()));
    folder.fs->SyncFolder(folder.path);
  }
  if (starts.empty()) return;
  const auto file = folder.fs->Open(folder.SegmentPath(starts.back()), OpenMode::kWrite);
  file->Truncate(BytesBetween(starts.back(), end));
  file->Sync();
}

Log::Log(LogFolder folder, LogState first, std::uint64_t segment_bytes)
    : folder_(std::move(folder)),
      segment_bytes_(segment_bytes),
      appended_(std::move(first)),
      offered_(appended_),
      flushed_(appended_),
      settled_(appended_) {
  REDOUBT_CHECK(appended_.sealed && appended_.end.lsa.offset() == 0);
  folder_.fs->MakeFolder(folder_.path);
}

Log::Log(LogFolder folder, Lsa known_flushed, std::uint64_t segment_bytes, Lsa known_settled)
    : folder_(std::move(folder)), segment_bytes_(segment_bytes) {
  known_flushed = std::max(known_flushed, folder_.ReadFlushMark().lsa);
  const auto state = AnalyzeLog(folder_);
  if (!state)
    throw Error(Fault::kDamaged, fmt::format("the log in {} is damaged or missing", folder_.path.native()));
  const Lsa end = state->end.lsa;
  segment_ = folder_.SegmentOf({end.byte - 1});
  // A segment is flushed before the next is made, so only the last can be torn.
  const Lsa last = folder_.Segments().back();
  if (end < known_flushed || last > end) throw DamagedLog(folder_, state->sealed ? end : segment_, end);

  // After a failed flush the kernel shows bytes that it will never write, so the tail is written again.
  active_ = folder_.fs->Open(folder_.SegmentPath(segment_), OpenMode::kWrite);
  sealer_ = folder_.fs->Open(folder_.SegmentPath(segment_), OpenMode::kWrite);
  allocated_ = written_ = BytesBetween(segment_, end);
  for (std::uint64_t at = BytesBetween(segment_, known_flushed); at < written_; at += kMiB) {
    active_->WriteAt(at, ReadBytes(*active_, at, std::min(kMiB, written_ - at)));
  }
  active_->Sync();
  CutLog(folder_, end);
  folder_.fs->SyncFolder(folder_.path);
  settled_ = flushed_ = offered_ = appended_ = *state;
  if (const auto earlier = known_settled < end ? AnalyzeLog(folder_, known_settled) : std::nullopt) {
    settled_ = *earlier;
    settling_limit_ = known_settled;
    unsettled_.push_back(*state);
  }
}

Log::Log(LogFolder folder, const LogState& end)
    : folder_(std::move(folder)),
      segment_bytes_(0),
      appended_(end),
      offered_(end),
      flushed_(end),
      settled_(end) {}

void Log::ThrowIfClosed() const {
  const std::lock_guard lock(flushed_mutex_);
  if (closed_) throw Error(*closed_);
}

void Log::Locked(const Callback& change) {
  const std::lock_guard lock(mutex_);
  ThrowIfClosed();
  try {
    change();
  } catch (const Error& error) {
    const std::lock_guard flushed_lock(flushed_mutex_);
    closed_ = error;
    throw;
  }
}

Lsa Log::Append(RecordType type, std::string_view payload) {
  PackedRecord record = Pack(type, payload);
  Lsa end;
  Locked([&] {
    if (type == RecordType::kHeartbeat) {  // A primary's first record is one, and it waits for no one.
      const std::lock_guard lock(flushed_mutex_);
      settling_limit_.reset();
    }
    if (appended_.sealed) AddSegmentStart();
    if (type == RecordType::kPageChange && appended_.format != kLogFormatVersion) AddSeal();
    Add(std::move(record));
    end = appended_.end.lsa;
    // Sealing after a record, never before, keeps an epoch's first record exactly at its fork.
    if (BytesBetween(segment_, end) >= segment_bytes_) AddSeal();
    if (buffer_.size() >= kBufferBytesMax) WriteBuffer();
  });
  return end;
}

void Log::Seal() {
  Locked([&] {
    if (!appended_.sealed) AddSeal();
  });
}

void Log::AddSegmentStart() {
  StartSegment(appended_.end.lsa);
  appended_.format = kLogFormatVersion;
  Add(Pack(RecordType::kSegmentStart, EncodeLogState(appended_)));
}

void Log::AddSeal() {
  Add(PackSeal(appended_.end.lsa));
  FinishSegment();
  AddSegmentStart();
}

void Log::Add(PackedRecord record) {
  Frame(record, appended_.end, buffer_);
  appended_.Advance(record);
}

LogState Log::StateAfter(Lsa from, std::string_view bytes, std::vector<std::size_t>* seals) const {
  LogState state = appended();
  const auto invalid = [&] {
    return Error(Fault::kDamaged,
                 fmt::format("the log received for LSA {} is corrupt", ToString(state.end.lsa)));
  };
  if (from != state.end.lsa) throw invalid();
  const std::uint64_t database_id = state.lineage->database_id;
  PackedRecord record;
  for (std::size_t at = 0; at < bytes.size();) {
    const auto span = Unframe(bytes.substr(at), state.end, record);
    if (!span || *span > bytes.size() - at) throw invalid();
    state.Advance(record);
    if (state.lineage->database_id != database_id) throw invalid();
    at += *span;
    if (state.sealed && seals != nullptr) seals->push_back(at);
  }
  return state;
}

void Log::AppendCopied(Lsa from, std::string_view bytes) {
  std::vector<std::size_t> seals;
  const LogState state = StateAfter(from, bytes, &seals);
  Locked([&] {
    REDOUBT_CHECK(appended_.end.lsa == from);
    bool sealed = appended_.sealed;
    std::size_t done = 0;
    const auto copy_up_to = [&](std::size_t end) {
      if (end == done) return;
      if (sealed) StartSegment({from.byte + done});
      buffer_ += bytes.substr(done, end - done);
      done = end;
    };
    for (const std::size_t seal : seals) {
      copy_up_to(seal);
      FinishSegment();
      sealed = true;
    }
    copy_up_to(bytes.size());
    appended_ = state;
    if (buffer_.size() >= kBufferBytesMax) WriteBuffer();
  });
}

void Log::StartSegment(Lsa start) {
  active_ = folder_.fs->Open(folder_.SegmentPath(start), OpenMode::kCreate);
  sealer_ = folder_.fs->Open(folder_.SegmentPath(start), OpenMode::kWrite);
  folder_.fs->SyncFolder(folder_.path);
  segment_ = start;
  allocated_ = written_ = 0;
}

void Log::FinishSegment() {
  WriteBuffer();
  active_->Truncate(written_);
  try {
    sealer_->Sync();
  } catch (const Error&) {
    flush_failed_ = true;
    throw;
  }
  RescueDeletedSegment();
}

void Log::CheckActiveSegment() {
  Locked([&] { RescueDeletedSegment(); });
}

void Log::RescueDeletedSegment() {
  const Path path = folder_.SegmentPath(segment_);
  if (!active_ || folder_.fs->Exists(path)) return;
  PendingFile copy(*folder_.fs, path);
  CopyContents(*active_, copy);
  copy.Commit();
  throw Error(Fault::kFailed,
              fmt::format("{} was deleted while in use, and is written again", path.native()));
}

void Log::WriteBuffer() {
  if (buffer_.empty()) return;
  const std::uint64_t end = written_ + buffer_.size();
  if (end > allocated_ && buffer_.size() < kPreallocationBytes / 8) buffer_.append(kPreallocationBytes, '\0');
  active_->WriteAt(written_, buffer_);
  if (end - written_ >= kBufferBytesMax) active_->StartSync();
  allocated_ = std::max<std::uint64_t>(allocated_, written_ + buffer_.size());
  written_ = end;
  buffer_.clear();
  if (buffer_.capacity() > kPreallocationBytes / 8) buffer_.shrink_to_fit();
}

void Log::Offer() {
  bool grown = false;
  Locked([&] {
    WriteBuffer();
    const std::lock_guard lock(flushed_mutex_);
    grown = appended_.lineage == flushed_.lineage && appended_.end != offered_.end;
    if (grown) offered_ = appended_;
  });
  if (grown) offers_.Notify();
}

void Log::Flush(File* companion) {
  bool settled = false;
  {
    const std::lock_guard one_at_a_time(flush_mutex_);
    LogState target;
    std::shared_ptr<File> file;
    Locked([&] {
      WriteBuffer();
      target = appended_;
      file = active_;
    });
    if (target.end == flushed().end) return;
    bool synced = false;
    try {
      companion != nullptr ? SyncBeside(*file, *companion) : file->Sync();
      synced = true;
      MarkFlushed(target.end);
    } catch (const Error& error) {
      if (!synced) flush_failed_ = true;
      Locked([&] { throw Error(error); });
    }
    const std::lock_guard lock(flushed_mutex_);
    if (closed_) throw Error(*closed_);
    if (offered_.end.lsa <= target.end.lsa) offered_ = target;
    if (unsettled_.size() == kUnsettledMax) unsettled_.pop_back();
    unsettled_.push_back(target);
    flushed_ = std::move(target);
    settled = Settle();
  }
  flushes_.Notify();
  offers_.Notify();
  if (settled) settlings_.Notify();
}

// On a quick disk, handing one of the two to another thread takes longer than it saves.
void Log::SyncBeside(File& file, File& companion) {
  std::future<void> other;
  if (last_sync_ >= kWorthAThread) {
    std::packaged_task<void()> job([&companion] { companion.Sync(); });
    other = job.get_future();
    Spawn(Lane::kSyncs, std::move(job));
  } else {
    companion.StartSync();
  }
  const Instant start = Now();
  try {
    file.Sync();
  } catch (const Error&) {
    if (other.valid()) other.wait();
    throw;
  }
  last_sync_ = Now() - start;
  other.valid() ? other.get() : companion.Sync();
}

bool Log::Settle() {
  const Lsa before = settled_.end.lsa;
  for (; !unsettled_.empty() && unsettled_.front().end.lsa <= settling_limit_.value_or(Lsa::Max());
       unsettled_.pop_front())
    settled_ = std::move(unsettled_.front());
  return settled_.end.lsa != before;
}

void Log::SettleUpTo(Lsa lsa) {
  std::unique_lock lock(flushed_mutex_);
  settling_limit_ = std::max(settling_limit_.value_or(Lsa()), lsa);
  const bool settled = Settle();
  lock.unlock();
  if (settled) settlings_.Notify();
}

// A burst of small commits does not pay for a mark each; the next heartbeat marks its end.
void Log::MarkFlushed(LogPoint flushed) {
  if (BytesBetween(marked_, flushed.lsa) < kLogPageBytes && Now() - marked_at_ < 100ms) return;
  if (!flush_mark_) flush_mark_ = folder_.fs->Open(folder_.FlushMarkPath(), OpenMode::kCreate);
  flush_mark_->WriteAt(0, LogFolder::EncodeFlushMark(flushed));
  marked_ = flushed.lsa;
  if (Now() - marked_at_ < 100ms) return;
  flush_mark_->StartSync();  // After a power cut, the later the mark, the fewer commits are in doubt.
  marked_at_ = Now();
}

void Log::Close() {
  {
    const std::scoped_lock lock(flush_mutex_, mutex_, flushed_mutex_);
    closed_ = Error(Fault::kUnreachable, "the node has closed its log for the moment", "try again");
    active_ = nullptr;
    sealer_ = nullptr;
    flush_mark_ = nullptr;
  }
  for (Broadcast* each : {&offers_, &flushes_, &settlings_}) each->Notify();
}

LogState Log::appended() const {
  const std::lock_guard lock(mutex_);
  ThrowIfClosed();
  return appended_;
}

LogState Log::offered() const {
  const std::lock_guard lock(flushed_mutex_);
  if (closed_) throw Error(*closed_);
  return offered_;
}

LogState Log::settled() const {
  const std::lock_guard lock(flushed_mutex_);
  if (closed_) throw Error(*closed_);
  return settled_;
}

LogState Log::flushed() const {
  const std::lock_guard lock(flushed_mutex_);
  if (closed_) throw Error(*closed_);
  return flushed_;
}

}  // namespace redoubt
