#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>

#include "shared/base/clock.h"
#include "shared/base/progress.h"
#include "shared/sqlite/long_reader.h"

namespace redoubt {

namespace v1 {
class DatabaseStatus;
}

// What has happened to a database, what is wrong with it, and what it is busy with. Thread-safe.
class Journal {
 public:
  explicit Journal(std::string database);

  void Note(std::string_view kind, const std::string& text);

  // Each subject has one problem at a time. Empty text ends it.
  void SetProblem(const std::string& subject, const std::string& text);
  std::string Problems() const;

  // Call it often, with the node's problem. One that lasts is logged, and so is its end.
  void LogIfLasting(const std::string& problem);

  // Returns the problem that it makes, if any.
  std::string NoteLongReader(const LongReaderWatch::Finding& reader);

  ProgressMeter& meter() { return meter_; }

  void Describe(v1::DatabaseStatus& status) const;

 private:
  struct Event {
    WallTime time;
    std::string kind, text;
  };

  const std::string database_;
  ProgressMeter meter_;

  mutable std::mutex mutex_;
  std::deque<Event> events_;
  std::map<std::string, std::string> problems_;
  std::string latest_, logged_;
  Instant troubled_since_;
};

}  // namespace redoubt
