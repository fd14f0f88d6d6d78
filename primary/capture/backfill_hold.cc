#include "primary/capture/backfill_hold.h"

#include <utility>

namespace redoubt {
namespace {

// Each guarded connection commits once more before it waits.
constexpr std::uint64_t kCommitsLetThroughMax = 64;

}  // namespace

bool BackfillHold::Begin(Duration longest) {
  const auto header = index_.ReadHeader();
  if (!hold_.has_writers() || commits_let_through_ > kCommitsLetThroughMax) return false;
  hold_.Begin(longest);
  began_ = Now();
  deadline_ = Now() + longest;
  commits_seen_ = header ? std::optional(header->change_count) : std::nullopt;
  return true;
}

bool BackfillHold::HasFailed() {
  if (const auto header = index_.ReadHeader())
    commits_let_through_ += header->change_count -
                            std::exchange(commits_seen_, header->change_count).value_or(header->change_count);
  return commits_let_through_ > kCommitsLetThroughMax || Now() >= deadline_;
}

std::optional<Instant> BackfillHold::End() {
  hold_.End();
  return std::exchange(began_, std::nullopt);
}

void BackfillHold::NoteRestart() {
  hold_.ForgetWriters();
  commits_let_through_ = 0;
}

}  // namespace redoubt
