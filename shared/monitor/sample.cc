#include "shared/monitor/sample.h"

#include <algorithm>

#include "shared/base/bytes.h"

namespace redoubt {
namespace {

constexpr std::uint64_t kSampleVersion = 1;
constexpr Duration kSamplesKeptFor = 7 * 24h;
constexpr std::size_t kSamplesMax = 8192;  // Every restart keeps two apart.

Duration WidthAt(Duration age) { return age < 15min ? 0s : age < 6h ? 30s : age < 24h ? 2min : 10min; }

void PutSampled(std::string& out, Duration span) { PutVarint(out, std::max(span, Duration()).count()); }

Duration ReadSpan(ByteReader& reader) {
  constexpr std::uint64_t kFarFromOverflow = 1ULL << 56;
  return Duration(std::min(reader.Varint(), kFarFromOverflow));
}

}  // namespace

bool Sample::Adjoins(const Sample& later) const { return std::chrono::abs(later.start - end()) < 2s; }

bool Sample::IsAsQuietAs(const Sample& other) const {
  const auto is_quiet = [](const Sample& each) { return each.commits == 0 && each.buckets.empty(); };
  return is_quiet(*this) && is_quiet(other) && (unhealthy > Duration()) == (other.unhealthy > Duration()) &&
         lag == other.lag && lag_bytes == other.lag_bytes && wal_bytes == other.wal_bytes &&
         followers == other.followers;
}

void Sample::Absorb(const Sample& later) {
  span = std::max(later.end() - start, span);
  unhealthy = std::min(unhealthy + later.unhealthy, span);
  commits += later.commits;
  lag = std::max(lag, later.lag);
  lag_bytes = std::max(lag_bytes, later.lag_bytes);
  wal_bytes = std::max(wal_bytes, later.wal_bytes);
  for (const auto& [name, behind] : later.followers) followers[name] = std::max(followers[name], behind);
  DropBestFollowers();
  for (std::size_t stage = 0; stage < kAllStages; ++stage) stage_sums[stage] += later.stage_sums[stage];
  for (const auto& [bucket, count] : later.buckets) buckets[bucket] += count;
}

void Sample::DropBestFollowers() {
  while (followers.size() > kFollowersKept)
    followers.erase(std::ranges::min_element(followers, {}, [](const auto& each) { return each.second; }));
}

std::string EncodeSample(const Sample& sample) {
  std::string out;
  PutVarint(out, kSampleVersion);
  for (const Duration span : {sample.start.time_since_epoch(), sample.span, sample.unhealthy, sample.lag})
    PutSampled(out, span);
  for (const std::uint64_t count : {sample.lag_bytes, sample.commits, sample.wal_bytes})
    PutVarint(out, count);
  for (const Duration sum : sample.stage_sums) PutSampled(out, sum);
  PutVarint(out, sample.buckets.size());
  for (const auto& [bucket, count] : sample.buckets) {
    PutVarint(out, bucket);
    PutVarint(out, count);
  }
  PutVarint(out, sample.followers.size());
  for (const auto& [name, lag] : sample.followers) {
    PutCounted(out, name);
    PutSampled(out, lag);
  }
  return out;
}

std::optional<Sample> DecodeSample(std::string_view bytes) try {
  ByteReader reader(bytes);
  if (reader.Varint() != kSampleVersion) return std::nullopt;
  Sample sample{.start = WallTime(ReadSpan(reader))};
  for (Duration* span : {&sample.span, &sample.unhealthy, &sample.lag}) *span = ReadSpan(reader);
  for (std::uint64_t* count : {&sample.lag_bytes, &sample.commits, &sample.wal_bytes})
    *count = reader.Varint();
  for (Duration& sum : sample.stage_sums) sum = ReadSpan(reader);
  for (std::uint64_t left = reader.Varint(); left > 0; --left) {
    const auto bucket = reader.Varint<std::uint8_t>();
    if (bucket >= LagCounts::kBuckets) return std::nullopt;
    sample.buckets[bucket] = reader.Varint();
  }
  for (std::uint64_t left = reader.Varint(); left > 0; --left) {
    const std::string name(reader.Counted());
    sample.followers[name] = ReadSpan(reader);
  }
  return sample;
} catch (const Error&) {
  return std::nullopt;
}

std::vector<Sample> ThinByAge(std::vector<Sample> samples) {
  Duration age{};
  for (const Sample& sample : samples) age += sample.span;
  std::vector<Sample> thinned;
  for (Sample& sample : samples) {
    age -= sample.span;
    if (age >= kSamplesKeptFor) continue;
    Sample* const last = thinned.empty() ? nullptr : &thinned.back();
    const bool joins = last != nullptr && last->Adjoins(sample) &&
                       (last->span + sample.span <= WidthAt(age) + 500ms || last->IsAsQuietAs(sample));
    joins ? last->Absorb(sample) : thinned.push_back(std::move(sample));
  }
  if (thinned.size() > kSamplesMax) thinned.erase(thinned.begin(), thinned.end() - kSamplesMax);
  return thinned;
}

std::vector<Sample> SamplesIn(std::vector<Sample> samples, WallTime from, WallTime to, std::size_t count) {
  const Duration width = std::max<Duration>((to - from) / static_cast<std::int64_t>(count), 1us);
  // The same samples are joined from one request to the next, so a chart keeps its shape as it moves.
  const auto slot = [&](const Sample& sample) { return sample.start.time_since_epoch() / width; };
  std::erase_if(samples, [&](const Sample& sample) { return sample.end() <= from || sample.start >= to; });
  std::ranges::stable_sort(samples, {}, &Sample::start);
  std::vector<Sample> joined;
  for (Sample& sample : samples) {
    const bool joins = !joined.empty() && joined.back().Adjoins(sample) &&
                       slot(joined.back()) == slot(sample) && sample.span <= width;
    joins ? joined.back().Absorb(sample) : joined.push_back(std::move(sample));
  }
  return joined;
}

}  // namespace redoubt
