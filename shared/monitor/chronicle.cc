#include "shared/monitor/chronicle.h"

#include <algorithm>
#include <ranges>

#include "shared/base/bytes.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

constexpr std::size_t kLatestEvents = 100, kEventsOfAKindMax = 200, kEventBytesMax = 2 * kKiB;
constexpr std::size_t kUnwrittenMax = 1024, kSampleFileBytes = kMiB;
constexpr Duration kWriteEvery = 5s, kQuietWriteEvery = 5min;

std::string EncodeEvent(const Event& event) {
  std::string out;
  PutVarint(out, event.time.time_since_epoch().count());
  PutCounted(out, event.kind);
  PutCounted(out, event.text);
  return out;
}

std::vector<Event> ReadEvents(const RecordFile& file) {
  std::vector<Event> events;
  for (const std::string& record : file.Read()) {
    ByteReader reader(record);
    const WallTime time{Duration(reader.Varint())};
    const std::string kind(reader.Counted());
    events.push_back({time, kind, std::string(reader.Counted())});
  }
  return events;
}

std::vector<Sample> ReadSamples(const RecordFile& file) {
  std::vector<Sample> samples;
  for (const std::string& record : file.Read()) {
    if (std::optional<Sample> sample = DecodeSample(record)) samples.push_back(std::move(*sample));
  }
  return samples;
}

template <typename Item>
std::vector<std::string> Encoded(const auto& items, std::string (*encode)(const Item&)) {
  std::vector<std::string> records;
  records.reserve(items.size());
  for (const Item& item : items) records.push_back(encode(item));
  return records;
}

// A follower that comes and goes all day must not push out a promotion.
std::vector<std::string> ThinEvents(const RecordFile& file) {
  std::map<std::string, std::size_t> later_of_kind;
  std::vector<std::string> records;
  const std::vector<Event> events = ReadEvents(file);
  for (const Event& event : events | std::views::reverse) {
    if (later_of_kind[event.kind]++ < kEventsOfAKindMax) records.push_back(EncodeEvent(event));
  }
  std::ranges::reverse(records);
  return records;
}

std::vector<std::string> ThinSamples(const RecordFile& file) {
  std::vector<std::string> records = Encoded(ThinByAge(ReadSamples(file)), EncodeSample);
  std::size_t bytes = 0;
  auto first = records.end();
  while (first != records.begin() && (bytes += std::prev(first)->size()) <= kSampleFileBytes) --first;
  records.erase(records.begin(), first);
  return records;
}

void ThinIfGrown(const RecordFile& file, std::uint64_t size, std::uint64_t& thinned_size,
                 std::vector<std::string> (*thin)(const RecordFile&)) {
  if (size > thinned_size + thinned_size / 2 + 64 * kKiB) thinned_size = file.Replace(thin(file));
}

}  // namespace

Chronicle::Chronicle() : writer_(Lane::kUpkeep, [this] { Write(false); }, [](const Error&) {}) {}

void Chronicle::Open(FileSystem& fs, const Path& folder) {
  const std::lock_guard files_lock(files_mutex_);
  files_.emplace(Files{{fs, folder / "samples"}, {fs, folder / "events"}});
  writer_.Wake();
  try {
    const std::vector<Event> stored = ReadEvents(files_->events);
    const std::lock_guard lock(mutex_);
    latest_.assign(stored.end() - std::min(stored.size(), kLatestEvents), stored.end());
    latest_.insert(latest_.end(), unwritten_events_.begin(), unwritten_events_.end());
    while (latest_.size() > kLatestEvents) latest_.pop_front();
  } catch (const Error&) {
    // The database matters more than its past.
  }
}

void Chronicle::Close() {
  Write(true);
  const std::lock_guard files_lock(files_mutex_);
  files_.reset();
}

void Chronicle::Add(Event event) {
  event.text.resize(std::min(event.text.size(), kEventBytesMax));
  const std::lock_guard lock(mutex_);
  if (latest_.size() == kLatestEvents) latest_.pop_front();
  latest_.push_back(event);
  if (unwritten_events_.size() < kUnwrittenMax) unwritten_events_.push_back(std::move(event));
  writer_.Wake();
}

void Chronicle::Add(Sample sample) {
  const std::lock_guard lock(mutex_);
  Sample* const last = unwritten_samples_.empty() ? nullptr : &unwritten_samples_.back();
  const bool joins = last != nullptr && last->Adjoins(sample) &&
                     (last->IsAsQuietAs(sample) || unwritten_samples_.size() == kUnwrittenMax);
  if (joins) {
    last->Absorb(sample);
  } else if (unwritten_samples_.size() < kUnwrittenMax) {
    unwritten_samples_.push_back(std::move(sample));
  }
  if (Now() - written_at_ < (unwritten_samples_.size() > 1 ? kWriteEvery : kQuietWriteEvery)) return;
  written_at_ = Now();
  writer_.Wake();
}

std::vector<Event> Chronicle::LatestEvents() const {
  const std::lock_guard lock(mutex_);
  return {latest_.begin(), latest_.end()};
}

void Chronicle::Write(bool everything) {
  const std::lock_guard files_lock(files_mutex_);
  if (!files_) return;
  std::unique_lock lock(mutex_);
  const std::vector<std::string> events = Encoded(unwritten_events_, EncodeEvent);
  std::deque<Sample> samples = std::exchange(unwritten_samples_, {});
  // A quiet stretch stays one sample for as long as it may.
  if (!everything && !samples.empty() && samples.back().span < kQuietWriteEvery - 10s) {
    unwritten_samples_.push_back(std::move(samples.back()));
    samples.pop_back();
  }
  lock.unlock();
  try {
    if (!events.empty()) {
      const std::uint64_t size = files_->events.Append(events, true);
      lock.lock();
      unwritten_events_.erase(unwritten_events_.begin(), unwritten_events_.begin() + events.size());
      lock.unlock();
      ThinIfGrown(files_->events, size, files_->thinned_events_bytes, ThinEvents);
    }
    if (samples.empty()) return;
    const std::uint64_t size = files_->samples.Append(Encoded(samples, EncodeSample), false);
    samples.clear();
    ThinIfGrown(files_->samples, size, files_->thinned_samples_bytes, ThinSamples);
  } catch (const Error&) {
    // Whatever ails the disk is reported by those who need it more. The next sample tries again.
    lock.lock();
    const std::size_t room = kUnwrittenMax - unwritten_samples_.size();
    unwritten_samples_.insert(unwritten_samples_.begin(), samples.end() - std::min(samples.size(), room),
                              samples.end());
  }
}

Chronicle::Past Chronicle::Read() const {
  const std::lock_guard files_lock(files_mutex_);
  Past past;
  if (files_) past = {ReadSamples(files_->samples), ReadEvents(files_->events)};
  const std::lock_guard lock(mutex_);
  past.samples.insert(past.samples.end(), unwritten_samples_.begin(), unwritten_samples_.end());
  past.events.insert(past.events.end(), unwritten_events_.begin(), unwritten_events_.end());
  return past;
}

}  // namespace redoubt
