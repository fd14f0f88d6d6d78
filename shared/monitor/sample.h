// How a database fared on one node over a stretch of time. These functions do no I/O.
//
//   Stored, a sample is varints: the version 1; its start, span, unhealthy time and lag, in microseconds; its
//   lag in bytes, commits and size of the -wal; the sum for each stage; a count of buckets, and for each its
//   number and its commits; a count of followers, and for each its counted name and its lag.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shared/monitor/lag_meter.h"

namespace redoubt {

struct Sample {
  static constexpr std::size_t kFollowersKept = 16;  // The furthest behind.

  WallTime start;
  Duration span{}, unhealthy{};
  std::uint64_t commits = 0;
  // The worst that was seen.
  Duration lag{};
  std::uint64_t lag_bytes = 0, wal_bytes = 0;
  std::map<std::string, Duration> followers;
  // Of the commits that were measured.
  std::array<Duration, kAllStages> stage_sums{};
  std::map<std::uint8_t, std::uint64_t> buckets;  // As in LagCounts.

  WallTime end() const { return start + span; }
  // Whether `later` goes on from here, with no time between in which the daemon did not run.
  bool Adjoins(const Sample& later) const;
  // Whether nothing happened in either, so that one sample says as much as the two.
  bool IsAsQuietAs(const Sample& other) const;
  void Absorb(const Sample& later);
  void DropBestFollowers();
};

std::string EncodeSample(const Sample& sample);
// Nothing if it is malformed, or of a later version.
std::optional<Sample> DecodeSample(std::string_view bytes);

// Joins samples the more, the older they are, and keeps a week of them. Their spans tell their ages, so
// nothing is lost when the clock is set.
std::vector<Sample> ThinByAge(std::vector<Sample> samples);
// The samples of a stretch of time, joined until there are about `count`.
std::vector<Sample> SamplesIn(std::vector<Sample> samples, WallTime from, WallTime to, std::size_t count);

}  // namespace redoubt
