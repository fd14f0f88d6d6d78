#include "shared/store/ages.h"

#include <algorithm>
#include <utility>

#include "shared/base/boot.h"
#include "shared/base/compression.h"

namespace redoubt {
namespace {

constexpr std::uint32_t kAgesVersion = 1;
constexpr std::size_t kAgesBytesMax = 4 * kMiB, kMarksBetweenThinnings = 1024;
constexpr Duration kSaveEvery = 5s;

Duration Uptime() { return Now().time_since_epoch(); }

void PutSpan(std::string& out, Duration span) { PutTime(out, WallTime(span)); }
Duration TakeSpan(ByteReader& reader) { return TakeTime(reader).time_since_epoch(); }

}  // namespace

ClockReading ClockReading::Take() { return {BootId(), Now(), WallNow()}; }

Duration TimeBetween(const ClockReading& earlier, const ClockReading& later) {
  if (!later.boot.empty() && earlier.boot == later.boot)
    return std::max(later.monotonic - earlier.monotonic, Duration());
  // The uptime alone would be too much for a folder that came from another machine.
  return std::clamp(later.wall - earlier.wall, Duration(), later.monotonic.time_since_epoch());
}

Ages::Ages(FileSystem& fs, Path file) : fs_(fs), file_(std::move(file)) {
  try {
    Load();
  } catch (const Error&) {
    timeline_ = {};
    history_.clear();
    upheavals_ = {};
    shortening_ = {};
  }
}

void Ages::Load() {
  if (!fs_.Exists(file_)) return;
  const auto file = fs_.Open(file_, OpenMode::kRead);
  const std::string bytes = ReadBytes(*file, 0, std::min<std::uint64_t>(file->Size(), kAgesBytesMax));
  ByteReader reader(bytes);
  const auto checksum = reader.Fixed<std::uint64_t>();
  if (checksum != Checksum(reader.rest()) || reader.Fixed<std::uint32_t>() != kAgesVersion) return;

  const ClockReading saved{std::string(reader.Counted()), Instant(TakeSpan(reader)), TakeTime(reader)};
  const ClockReading now = ClockReading::Take();
  const Duration passed = TimeBetween(saved, now), then = now.monotonic.time_since_epoch() - passed;
  if (saved.boot != now.boot) uncounted_ = std::max(now.wall - saved.wall - passed, Duration());
  Lsa lsa;
  for (std::uint64_t count = reader.Varint(); count > 0; --count) {
    lsa.byte += reader.Varint();
    timeline_.Add({lsa, then - TakeSpan(reader)});
  }
  for (std::uint64_t count = reader.Varint(); count > 0; --count) {
    const std::string name(reader.Counted());
    history_[name] = then - TakeSpan(reader);
  }
  for (Upheaval& upheaval : upheavals_) upheaval = {{reader.Varint()}, {reader.Varint()}};
  shortening_ = {static_cast<Shortening::Cause>(reader.Varint<std::uint8_t>()), reader.Varint()};
}

std::string Ages::Encode() {
  const std::lock_guard lock(mutex_);
  const ClockReading clocks = ClockReading::Take();
  const Duration now = clocks.monotonic.time_since_epoch();
  next_save_ = clocks.monotonic + kSaveEvery;
  timeline_.Thin(now, delay_);

  std::string out(sizeof(std::uint64_t), '\0');
  PutFixed(out, kAgesVersion);
  PutCounted(out, clocks.boot);
  PutSpan(out, now);
  PutTime(out, clocks.wall);
  PutVarint(out, timeline_.marks().size());
  Lsa last;
  for (const LogTimeline::Mark& mark : timeline_.marks()) {
    PutVarint(out, BytesBetween(std::exchange(last, mark.lsa), mark.lsa));
    PutSpan(out, now - mark.time);
  }
  PutVarint(out, history_.size());
  for (const auto& [name, since] : history_) {
    PutCounted(out, name);
    PutSpan(out, now - since);
  }
  for (const Upheaval& upheaval : upheavals_) {
    PutVarint(out, upheaval.before.byte);
    PutVarint(out, upheaval.commit.byte);
  }
  PutVarint(out, shortening_.cause);
  PutVarint(out, shortening_.room);
  StoreAt(out.data(), Checksum(std::string_view(out).substr(sizeof(std::uint64_t))));
  return out;
}

void Ages::Save() {
  const std::lock_guard one_at_a_time(save_mutex_);
  try {
    WriteFileAtomically(fs_, file_, Encode());
  } catch (const Error&) {
    // The log's own writes report what is wrong with the disk.
  }
}

void Ages::SaveIfDue() {
  std::unique_lock lock(mutex_);
  if (Now() < next_save_) return;
  lock.unlock();
  Save();
}

void Ages::Begin(const LogState& state) {
  std::unique_lock lock(mutex_);
  const bool is_new = state.lineage->epochs.empty();
  const bool cut = is_new ? !std::exchange(timeline_, {}).marks().empty() : timeline_.Cut(state.end.lsa);
  for (Upheaval& upheaval : upheavals_) {
    if (upheaval.commit > state.commit.lsa) upheaval = {};
  }
  lock.unlock();
  if (!is_new) Note(state);
  // Other records will take the places of those that were cut, and must not inherit their age.
  if (cut) Save();
}

void Ages::Note(const LogState& state) {
  Learn({state.end.lsa});
  const std::lock_guard lock(mutex_);
  for (std::size_t kind = 0; kind < upheavals_.size(); ++kind) {
    if (state.upheavals[kind].commit <= upheavals_[kind].commit) continue;
    upheavals_[kind] = state.upheavals[kind];
    next_save_ = Instant::min();
  }
}

void Ages::Learn(AgedLsa aged) {
  const std::lock_guard lock(mutex_);
  const Duration now = Uptime();
  timeline_.Add({aged.lsa, now - aged.age});
  if (timeline_.marks().size() < thin_at_) return;
  timeline_.Thin(now, delay_);
  thin_at_ = timeline_.marks().size() + kMarksBetweenThinnings;
}

void Ages::SetDelay(Duration delay) {
  const std::lock_guard lock(mutex_);
  delay_ = delay;
}

Duration Ages::Of(Lsa lsa) const {
  const std::lock_guard lock(mutex_);
  const Duration now = Uptime();
  return now - timeline_.Reached(lsa).value_or(now);
}

std::vector<AgedLsa> Ages::Between(Lsa from, Lsa to) const {
  const std::lock_guard lock(mutex_);
  const Duration now = Uptime();
  std::vector<AgedLsa> ages;
  auto mark = timeline_.FirstFrom({from.byte + 1});
  const auto first = mark, end = timeline_.marks().end();
  for (; mark != end && mark->lsa < to; ++mark) ages.push_back({mark->lsa, now - mark->time});
  // A follower that keeps up is sent nothing, as its own clock tells it as much.
  if (mark != end && now - mark->time >= 100ms) ages.push_back({to, now - mark->time});
  // Checked() needs the mark before these, and they may replace all of the follower's own.
  if (!ages.empty() && first != timeline_.marks().begin())
    ages.insert(ages.begin(), {(first - 1)->lsa, now - (first - 1)->time});
  return ages;
}

void Ages::NoteClock(WallTime now) {
  const Duration lead = now.time_since_epoch() - Now().time_since_epoch();
  const std::lock_guard lock(mutex_);
  if (std::chrono::abs(lead - std::exchange(clock_lead_, lead)) > 1s) clock_steady_since_ = Now();
}

// A commit that was captured late is older than the log before it.
Duration Ages::Checked(Lsa lsa, Duration claimed) const {
  const Duration least = Of(lsa), slack = 2s + least / 32;
  const std::lock_guard lock(mutex_);
  const std::optional<Duration> before = timeline_.Before(lsa);
  const bool too_old =
      before && claimed > Now() - clock_steady_since_ && claimed > Uptime() - *before + uncounted_ + slack;
  return too_old ? least : std::max(claimed, least);
}

Upheavals Ages::upheavals() const {
  const std::lock_guard lock(mutex_);
  return upheavals_;
}

std::map<std::string, Duration> Ages::OfHistory(const std::vector<std::string>& names) {
  const std::lock_guard lock(mutex_);
  const Duration now = Uptime();
  std::map<std::string, Duration> present, ages;
  for (const std::string& name : names) {
    const auto known = history_.find(name);
    if (known == history_.end()) next_save_ = Instant::min();
    present[name] = known == history_.end() ? now : known->second;
    ages[name] = now - present[name];
  }
  history_ = std::move(present);
  return ages;
}

void Ages::NoteHistory(const std::string& name, Duration age) {
  const std::lock_guard lock(mutex_);
  history_[name] = Uptime() - age;
  next_save_ = Instant::min();
}

Shortening Ages::shortening() const {
  const std::lock_guard lock(mutex_);
  return shortening_;
}

void Ages::SetShortening(Shortening shortening) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(shortening_, shortening).cause != shortening.cause) next_save_ = Instant::min();
}

}  // namespace redoubt
