#include "applier/changes/row_cache.h"

#include <algorithm>
#include <utility>

namespace redoubt {
namespace {

constexpr std::size_t kEntryHeaderBytes = 17, kEntrySizeAt = 8, kEntryOmitsAt = 16;
constexpr std::size_t kCacheBufferBytes = 64 * kKiB;
constexpr unsigned kCacheChunks = 8;
constexpr Duration kLinger = 10min, kRestAfterFailure = 5s, kPublishEvery = 2ms, kExpireEvery = 2s;
// A reader this far ahead does better to open a view than to wait.
constexpr std::uint64_t kWorthWaitingBytes = 16 * kMiB;

}  // namespace

RowCache::RowCache(Store& store, std::uint64_t bytes_max)
    : store_(&store),
      folder_(store.folder()),
      scratch_{folder_.fs, folder_.scratch()},
      bytes_max_(bytes_max),
      task_(Lane::kRows, [this] { Step(); }, [this](const Error&) { StopHead(24h); }) {}

RowCache::RowCache(DataFolder folder, Scratch scratch)
    : folder_(std::move(folder)),
      scratch_(std::move(scratch)),
      task_(Lane::kRows, [] {}, [](const Error&) {}) {}

History RowCache::HistoryOf(const std::shared_ptr<Log>& log, Progress progress) const {
  return {folder_, scratch_, [log] { return log->settled(); },
          [store = store_](Lsa lsa) { return store != nullptr ? store->PinLog(lsa) : nullptr; },
          std::move(progress)};
}

void RowCache::AddDecodeTime(Duration time) {
  for (Duration sum = decode_time_; !decode_time_.compare_exchange_weak(sum, sum + time);) {
  }
}

void RowCache::Step() {
  try {
    std::unique_lock lock(mutex_);
    if (offered_) {
      head_ = std::move(offered_);
      flushes_ = head_->log->OnSettle(task_.Waker());
      active_ = {.last = decoded_to_};
    }
    // Going on would push out what the absent reader needs first.
    const bool wanted = readers_ > 0 || (Now() < wanted_until_ && unread_bytes_ < bytes_max_ / 2);
    lock.unlock();
    if (head_) wanted ? DecodeForAMoment() : StopHead({});
  } catch (const Error& error) {
    StopHead(error.fault() == Fault::kCancelled || error.fault() == Fault::kUnreachable ? 0s
                                                                                        : kRestAfterFailure);
  }
  if (Expire()) task_.WakeAfter(kExpireEvery);
}

void RowCache::DecodeForAMoment() {
  const Instant start = Now();
  const Lsa end = head_->log->settled().end.lsa;
  while (const Commit* commit = head_->reader.Next(end)) {
    Decode(*commit);
    if (Now() - start < kPublishEvery) continue;
    task_.Wake();
    break;
  }
  Publish();
  if (Now() - start > 5us) AddDecodeTime(Now() - start);
  head_->decoder.Tend(head_->history);
}

void RowCache::Decode(const Commit& commit) {
  const auto too_large = [] { return Error(Fault::kCancelled, "a commit is too large for the row cache"); };
  // Readers need not wait for what is ready.
  const std::uint64_t log_bytes = BytesBetween(head_->reader.previous(), commit.lsa);
  if (log_bytes > kCacheBufferBytes) Publish();
  if (head_->reader.begin() && BytesBetween(*head_->reader.begin(), commit.lsa) > bytes_max_ / 2)
    throw too_large();
  if (!active_.file || active_.size >= bytes_max_ / kCacheChunks) StartChunk();

  const auto end = [&] { return active_.size + unwritten_.size(); };
  const std::uint64_t entry = end();
  std::string header(kEntryHeaderBytes, '\0');
  unwritten_ += header;
  const Detail detail = whole_readers_ > 0 ? Detail::kWhole : Detail::kAbridged;
  head_->decoder.Decode(head_->history, head_->reader, commit, detail,
                        [&](RecordType, std::string_view payload) {
                          if (stopping_ || end() - entry > bytes_max_ / 2) throw too_large();
                          if (OmitsValues(payload)) header[kEntryOmitsAt] = 1;
                          PutFixed<std::uint32_t>(unwritten_, payload.size());
                          unwritten_ += payload;
                          if (unwritten_.size() >= kCacheBufferBytes) WriteOut();
                        });
  StoreAt(header.data(), commit.lsa.byte);
  StoreAt<std::uint64_t>(&header[kEntrySizeAt], end() - entry);
  entry < active_.size ? active_.file->WriteAt(entry, header)
                       : void(unwritten_.replace(entry - active_.size, header.size(), header));
  active_.last = commit.lsa;
}

void RowCache::WriteOut() {
  if (unwritten_.empty()) return;
  active_.file->WriteAt(active_.size, unwritten_);
  active_.size += unwritten_.size();
  unwritten_.clear();
  if (unwritten_.capacity() > 4 * kCacheBufferBytes) unwritten_.shrink_to_fit();
}

void RowCache::Publish() {
  WriteOut();
  {
    const std::lock_guard lock(mutex_);
    if (active_.last == decoded_to_) return;
    if (chunks_.empty() || chunks_.back().file != active_.file) chunks_.emplace_back();
    unread_bytes_ = readers_ > 0 ? 0 : unread_bytes_ + active_.size - chunks_.back().size;
    chunks_.back() = active_;
    decoded_to_ = active_.last;
  }
  progress_.Notify();
}

void RowCache::StartChunk() {
  Publish();
  active_ = {OpenNamelessFile(*scratch_.fs, scratch_.folder), active_.last, active_.last};
  const std::lock_guard lock(mutex_);
  std::uint64_t bytes = 0;
  for (const Chunk& chunk : chunks_) bytes += chunk.size;
  // The newest has entries that readers at the end are yet to take.
  while (chunks_.size() > 1 &&
         (chunks_.size() >= kCacheChunks || bytes > bytes_max_ - bytes_max_ / kCacheChunks)) {
    bytes -= chunks_.front().size;
    chunks_.pop_front();
  }
}

void RowCache::StopHead(Duration rest) {
  head_ = nullptr;
  flushes_ = nullptr;
  active_ = {};
  unwritten_.clear();
  {
    const std::lock_guard lock(mutex_);
    running_ = false;
    rest_until_ = Now() + rest;
  }
  progress_.Notify();
}

// Rows must not outlast the log that they came from.
bool RowCache::Expire() {
  if (Now() < next_expiry_) return true;
  next_expiry_ = Now() + kExpireEvery / 2;
  const std::vector<Lsa> segments = folder_.log().Segments();
  const std::shared_ptr<Log> current = store_->log();
  const Lsa oldest = segments.empty() ? Lsa::Max() : segments.front();
  const std::lock_guard lock(mutex_);
  if (log_ != current || (readers_ == 0 && Now() >= wanted_until_)) chunks_.clear();
  std::erase_if(chunks_,
                [&](const Chunk& chunk) { return chunk.after < oldest && chunk.file != active_.file; });
  if (active_.after < oldest) active_ = {.last = active_.last};
  if (running_ || !chunks_.empty()) return true;
  log_ = nullptr;
  return false;
}

RowCache::Reader::Reader(RowCache& cache, std::shared_ptr<Log> log, Options options)
    : cache_(cache),
      log_(std::move(log)),
      options_(std::move(options)),
      progress_(cache.progress_.Subscribe(options_.wake)) {
  if (!options_.stays) return;
  if (options_.detail == Detail::kWhole) ++cache_.whole_readers_;
  const std::lock_guard lock(cache_.mutex_);
  ++cache_.readers_;
}

RowCache::Reader::~Reader() {
  if (!options_.stays) return;
  if (options_.detail == Detail::kWhole) --cache_.whole_readers_;
  const std::lock_guard lock(cache_.mutex_);
  --cache_.readers_;
  if (options_.returns) cache_.wanted_until_ = Now() + kLinger;
}

RowCache::Reader::Found RowCache::Reader::Find(Lsa previous, Lsa commit) {
  if (commit > chunk_.last || commit <= chunk_.after) {
    const std::lock_guard lock(cache_.mutex_);
    const auto found = std::ranges::find_if(
        cache_.chunks_, [&](const Chunk& chunk) { return chunk.after < commit && commit <= chunk.last; });
    if (cache_.log_ != log_) return Found::kMissing;
    if (found == cache_.chunks_.end()) {
      const bool coming = cache_.running_ && commit > cache_.decoded_to_ &&
                          BytesBetween(cache_.decoded_to_, previous) < kWorthWaitingBytes;
      if (!coming) chunk_ = {};
      return coming ? Found::kComing : Found::kMissing;
    }
    if (found->file != chunk_.file) {
      offset_ = 0;
      buffer_.clear();
    }
    chunk_ = *found;
  }
  for (;;) {
    const std::string_view header = Bytes(offset_, kEntryHeaderBytes);
    const Lsa lsa{Load<std::uint64_t>(header.data())};
    if (lsa > commit) return Found::kMissing;
    if (lsa == commit)
      return header[kEntryOmitsAt] != 0 && options_.detail == Detail::kWhole ? Found::kAbridged
                                                                             : Found::kHere;
    offset_ += Load<std::uint64_t>(&header[kEntrySizeAt]);
  }
}

void RowCache::Reader::Emit(const EmitPayload& emit) {
  const std::uint64_t end = offset_ + Load<std::uint64_t>(&Bytes(offset_, kEntryHeaderBytes)[kEntrySizeAt]);
  for (std::uint64_t at = offset_ + kEntryHeaderBytes; at < end;) {
    const auto size = Load<std::uint32_t>(Bytes(at, sizeof(std::uint32_t)).data());
    emit(RecordType::kRowChange, Bytes(at + sizeof size, size));
    at += sizeof size + size;
  }
  offset_ = end;
}

std::string_view RowCache::Reader::Bytes(std::uint64_t offset, std::size_t count) {
  if (offset < buffer_offset_ || offset + count > buffer_offset_ + buffer_.size()) {
    buffer_offset_ = offset;
    const std::uint64_t left = offset < chunk_.size ? chunk_.size - offset : 0;
    ReadBytes(*chunk_.file, offset, std::min<std::uint64_t>(std::max(count, kCacheBufferBytes), left))
        .swap(buffer_);
    if (buffer_.size() < count) throw Error(Fault::kFailed, "a scratch file of rows was cut short");
  }
  return std::string_view(buffer_).substr(offset - buffer_offset_, count);
}

void RowCache::Reader::CaughtUp(const Commit& last, CommitDecoder& decoder) {
  if (!options_.stays) return;
  std::unique_lock lock(cache_.mutex_);
  if (cache_.chunks_.empty() || cache_.chunks_.back().file != chunk_.file)
    chunk_ = {};  // It may have expired.
  if (cache_.running_) {
    const bool serves =
        cache_.log_ == log_ && BytesBetween(cache_.decoded_to_, last.lsa) < kWorthWaitingBytes;
    lock.unlock();
    if (serves) decoder.Close();
    return;
  }
  // A decoder is not opened for the cache's sake, so a reader that gets no commits costs nothing.
  if (!decoder.is_open() || Now() < cache_.rest_until_) return;
  History history = cache_.HistoryOf(log_, [&cache = cache_](std::string_view, std::uint64_t, std::uint64_t) {
    if (cache.stopping_) throw Error(Fault::kCancelled, "the daemon is stopping");
  });
  TransactionReader reader(log_->folder(), history.PlaceAfter(last));
  cache_.offered_ =
      std::make_unique<Head>(log_, std::move(history), std::move(reader), std::exchange(decoder, {}));
  if (std::exchange(cache_.log_, log_) != log_) cache_.chunks_.clear();
  cache_.decoded_to_ = last.lsa;
  cache_.running_ = true;
  cache_.task_.Wake();
}

}  // namespace redoubt
