#include "primary/capture/sightings.h"

#include <algorithm>

namespace redoubt {
namespace {

constexpr Duration kLookEvery = 10ms, kFrozenAfter = 2s;
constexpr std::size_t kSightingsMax = 8192;

}  // namespace

Sightings::Sightings(const WalIndex& index, LagMeter& lags)
    : index_(index), lags_(lags), watcher_(Lane::kPrompt, [this] { Watch(); }, [](const Error&) {}) {}

void Sightings::Look() {
  const std::optional<WalIndexHeader> header = index_.ReadHeader();
  if (!header) return;
  const Instant now = Now(), before = std::exchange(looked_at_, now);
  const auto is_at = [&](const auto& place) {
    return place.salts == header->salts && place.frame == header->last_frame;
  };
  if (header->last_frame == 0 || is_at(captured_) || (!uncaptured_.empty() && is_at(uncaptured_.back())))
    return;
  // With fewer, a commit's time is still never before the commit, nor its lag too small.
  if (uncaptured_.size() == kSightingsMax) {
    for (std::size_t at = 0; at < kSightingsMax / 2; ++at) {
      const Sighting earlier = uncaptured_[2 * at];
      uncaptured_[at] = uncaptured_[2 * at + 1];
      uncaptured_[at].since = earlier.since;
      uncaptured_[at].is_late = uncaptured_[at].is_late || earlier.is_late;
    }
    uncaptured_.resize(kSightingsMax / 2);
  }
  // The status is taken each second, so a longer pause means that the daemon stood still.
  const bool is_late = now - before > kFrozenAfter;
  uncaptured_.push_back(
      {++sightings_, header->salts, header->last_frame, WallNow(), is_late ? before : now, is_late});
  if (!std::exchange(watching_, true)) watcher_.WakeAfter(kLookEvery);
}

void Sightings::Watch() {
  const std::lock_guard lock(mutex_);
  Look();
  watching_ = in_pass_ || !uncaptured_.empty() || !unshippable_.empty();
  if (watching_) watcher_.WakeAfter(kLookEvery);
}

void Sightings::BeginPass() {
  const std::lock_guard lock(mutex_);
  Look();
  before_pass_ = sightings_;
  in_pass_ = true;
}

// The -wal restarts only once all of it is captured, so what was seen of an earlier one goes too.
void Sightings::ForgetBefore(const WalPosition& position) {
  uncaptured_.erase(uncaptured_.begin(), [&] {
    auto first = std::ranges::find(uncaptured_, position.salts, &Sighting::salts);
    if (first == uncaptured_.end()) return uncaptured_.begin();
    while (first != uncaptured_.end() && first->salts == position.salts && first->frame < position.frame)
      ++first;
    return first;
  }());
}

WallTime Sightings::TimeOf(const WalPosition& end) {
  const std::lock_guard lock(mutex_);
  ForgetBefore(end);
  const bool seen = !uncaptured_.empty() && uncaptured_.front().salts == end.salts;
  commit_since_ = seen ? uncaptured_.front().since : Now();
  commit_is_late_ = seen && uncaptured_.front().is_late;
  return seen ? uncaptured_.front().time : WallNow();
}

void Sightings::NoteLogged(Lsa lsa) {
  const std::lock_guard lock(mutex_);
  const bool joins = !unshippable_.empty() &&
                     (unshippable_.back().since == commit_since_ || unshippable_.size() == kSightingsMax);
  Logged& logged = joins ? unshippable_.back() : unshippable_.emplace_back(Logged{.since = commit_since_});
  logged.lsa = lsa;
  ++logged.commits;
  if (commit_is_late_) late_ = {lsa, commit_since_};
}

void Sightings::EndPass(const WalPosition& reached, bool whole) {
  const std::lock_guard lock(mutex_);
  captured_ = reached;
  ForgetBefore({reached.salts, reached.frame + 1});
  while (whole && !uncaptured_.empty() && uncaptured_.front().number <= before_pass_) uncaptured_.pop_front();
  in_pass_ = false;
}

WallTime Sightings::TimeOfGap() const {
  const std::lock_guard lock(mutex_);
  return uncaptured_.empty() ? WallNow() : uncaptured_.front().time;
}

void Sightings::NoteShippable(Lsa end) {
  const std::lock_guard lock(mutex_);
  for (; !unshippable_.empty() && unshippable_.front().lsa <= end; unshippable_.pop_front())
    lags_.NoteCaptured(Now() - unshippable_.front().since, unshippable_.front().commits);
}

std::pair<Lsa, Instant> Sightings::LastLate() const {
  const std::lock_guard lock(mutex_);
  return late_;
}

void Sightings::NoteAbsence(Instant since, Lsa logged_meanwhile) {
  const std::lock_guard lock(mutex_);
  looked_at_ = since;
  late_ = {logged_meanwhile, since};
}

Duration Sightings::Backlog() {
  const std::lock_guard lock(mutex_);
  Look();
  if (unshippable_.empty() && uncaptured_.empty()) return {};
  return std::max(Now() - (unshippable_.empty() ? uncaptured_.front().since : unshippable_.front().since),
                  Duration(1));
}

}  // namespace redoubt
