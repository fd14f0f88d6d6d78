#include "shared/log/moments.h"

#include <algorithm>

#include "shared/log/log_queries.h"

namespace redoubt {
namespace {

constexpr Duration kLateness = 5s;  // What a busy machine may add to a heartbeat's interval.

// A place where reading can begin, with what the log has said by then.
struct Stop {
  Lsa lsa;
  WallTime time;
  Commit commit;
  bool only_after_damage = false;
};

std::vector<Stop> ListStops(const LogFolder& folder, const LogState& end, const std::optional<Commit>& from,
                            const std::vector<Commit>& resumptions) {
  std::vector<Stop> stops;
  if (from) stops.push_back({from->lsa, from->time, *from});
  const auto in_range = [&](Lsa lsa) { return (!from || lsa > from->lsa) && lsa < end.end.lsa; };
  for (const Lsa segment : folder.Segments()) {
    if (!in_range(segment)) continue;
    try {
      const LogState state = StateAtSegment(folder, segment);
      stops.push_back({segment, state.time, state.commit});
    } catch (const Error& error) {
      // Whoever reads on from the stop before meets the damage, and retention may just have been here.
      if (error.fault() != Fault::kDamaged && error.fault() != Fault::kNotKept) throw;
    }
  }
  for (const Commit& commit : resumptions) {
    if (in_range(commit.lsa)) stops.push_back({commit.lsa, commit.time, commit, true});
  }
  std::ranges::sort(stops, {}, &Stop::lsa);
  stops.push_back({end.end.lsa, end.time, end.commit});
  return stops;
}

// Moves `at` along, so that it tells how far the log was sound if this throws.
void ReadTimes(const LogFolder& folder, Stop& at, Lsa limit, MomentSearch& search) {
  LogReader reader(folder, at.lsa);
  for (PackedRecord record; reader.Next(limit, record);) {
    at.lsa = record.end.lsa;
    if (record.type() == RecordType::kCommit) {
      at.commit = DecodeCommit(Unpack(record));
      search.Read(at.time = at.commit.time, at.commit);
    } else if (record.type() == RecordType::kHeartbeat) {
      search.Read(at.time = DecodeHeartbeat(Unpack(record)).time, at.commit);
    }
  }
}

}  // namespace

MomentSearch::MomentSearch(WallTime moment, WallTime time, const Commit& commit)
    : moment_(moment), time_(time), commit_(commit) {}

void MomentSearch::Read(WallTime time, const Commit& commit) {
  const Duration step = time - time_;
  const Duration next_beat = std::clamp(time_ - commit_.time, kBeatInterval, kIdleBeatInterval);
  const bool steady = step >= Duration() && step <= next_beat + kLateness;
  if (steady ? time_ <= moment_ && moment_ < time : time_ == moment_) matches_.commits.push_back(commit_);
  if (steady) {
    run_ += step;
  } else {
    leaps_.push_back({time_, time, run_, commit_});
  }
  if (step < Duration()) matches_.clock_went_back = true;
  SkipTo(time, commit);
}

void MomentSearch::SkipTo(WallTime time, const Commit& commit) {
  time_ = time;
  commit_ = commit;
}

// A leap forward is a daemon that was down, or a clock that was set. It was a mistake if a later leap lands
// inside it, and the end of one if an earlier leap left from inside it, given room for the time between.
void MomentSearch::MatchInside(std::size_t leap) {
  const Leap& own = leaps_[leap];
  std::vector<Commit> commits = {own.commit};
  for (std::size_t at = 0; at < leaps_.size(); ++at) {
    const Leap& other = leaps_[at];
    const bool later = at > leap;
    // By this pair, the clock was wrong while the true time went from `begin` to `end`.
    const WallTime begin = later ? own.from : other.from, end = later ? other.to : own.to;
    const bool inside = later ? end < own.to : begin > own.from;
    if (at == leap || !inside || begin > end ||
        std::chrono::abs(other.run - own.run) > end - begin + kLateness)
      continue;
    if (moment_ < begin || moment_ >= end) return;
    commits.push_back(other.commit);
  }
  matches_.commits.insert(matches_.commits.end(), commits.begin(), commits.end());
}

MomentMatches MomentSearch::Finish(WallTime now) {
  if (time_ <= moment_) matches_.at_end = commit_;
  if (time_ > now + kLateness) leaps_.push_back({time_, now, run_, commit_});
  for (std::size_t at = 0; at < leaps_.size(); ++at) {
    if (leaps_[at].from < moment_ && moment_ < leaps_[at].to) MatchInside(at);
  }
  std::vector<Commit>& commits = matches_.commits;
  std::ranges::sort(commits, {}, &Commit::lsa);
  commits.erase(std::ranges::unique(commits, {}, &Commit::lsa).begin(), commits.end());
  return matches_;
}

MomentMatches FindMoment(const LogFolder& folder, const LogState& end, WallTime moment,
                         const std::optional<Commit>& from, const std::vector<Commit>& resumptions) {
  const std::vector<Stop> stops = ListStops(folder, end, from, resumptions);
  MomentSearch search(moment, stops.front().time, stops.front().commit);
  for (auto stop = stops.begin(); stop + 1 != stops.end();) {
    auto next = std::find_if(stop + 1, stops.end(), [](const Stop& each) { return !each.only_after_damage; });
    const bool around = stop->time <= moment && moment <= next->time;
    Stop at = *stop;
    try {
      if (around || next->time < stop->time || next + 1 == stops.end())
        ReadTimes(folder, at, next->lsa, search);
    } catch (const Error& error) {
      if (error.fault() != Fault::kDamaged) throw;
      next = std::find_if(stop + 1, next, [&](const Stop& each) { return each.lsa > at.lsa; });
      if (at.time == moment) search.Read(at.time + 1us, at.commit);
      if (at.time < moment && moment < next->time) throw;
    }
    search.SkipTo(next->time, next->commit);
    stop = next;
  }
  return search.Finish(WallNow());
}

}  // namespace redoubt
