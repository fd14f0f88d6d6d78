#include "shared/upkeep/journal.h"

#include "redoubt/v1/admin.pb.h"
#include "shared/base/logging.h"
#include "shared/base/units.h"

namespace redoubt {

Journal::Journal(std::string database)
    : database_(std::move(database)),
      meter_([this](const std::string& line) { Say(Level::kInfo, database_, line); }) {}

void Journal::Note(std::string_view kind, const std::string& text) {
  constexpr std::size_t kEventsKept = 100;
  Say(Level::kInfo, database_, text);
  const std::lock_guard lock(mutex_);
  if (events_.size() == kEventsKept) events_.pop_front();
  events_.push_back({WallNow(), std::string(kind), text});
}

void Journal::SetProblem(const std::string& subject, const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (text.empty()) {
    problems_.erase(subject);
  } else if (std::exchange(problems_[subject], text) != text) {
    Say(Level::kError, database_, logged_ = text);
  }
}

std::string Journal::Problems() const {
  const std::lock_guard lock(mutex_);
  std::string all;
  for (const auto& [subject, text] : problems_) all += (all.empty() ? "" : ". Also, ") + text;
  return all;
}

void Journal::LogIfLasting(const std::string& problem) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(latest_, problem) != problem) troubled_since_ = Now();
  if (problem == logged_ || (!problem.empty() && Now() - troubled_since_ < 500ms)) return;
  logged_ = problem;
  problem.empty() ? Say(Level::kInfo, database_, "healthy") : Say(Level::kWarning, database_, problem);
}

std::string Journal::NoteLongReader(const LongReaderWatch::Finding& reader) {
  if (reader.is_new) Note("reader", reader.text);
  return reader.is_harmful ? reader.text : "";
}

void Journal::Describe(v1::DatabaseStatus& status) const {
  status.set_activity(meter_.Line());
  const std::lock_guard lock(mutex_);
  for (const Event& event : events_) {
    v1::Event& described = *status.add_events();
    described.set_time(FormatTime(event.time));
    described.set_kind(event.kind);
    described.set_text(event.text);
  }
}

}  // namespace redoubt
