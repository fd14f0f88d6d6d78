#pragma once

#include <map>
#include <mutex>
#include <string>

#include "shared/base/progress.h"
#include "shared/monitor/chronicle.h"
#include "shared/sqlite/long_reader.h"

namespace redoubt {

namespace v1 {
class DatabaseStatus;
class HistoryRequest;
class NodeHistory;
}  // namespace v1

// What has happened to a database, what is wrong with it, and what it is busy with. Thread-safe.
class Journal {
 public:
  // While this lives, the journal keeps its past in that data directory.
  class Binding {
   public:
    Binding(Journal& journal, FileSystem& fs, const Path& folder);
    Binding(const Binding&) = delete;
    Binding& operator=(const Binding&) = delete;
    ~Binding();

   private:
    Journal& journal_;
  };

  explicit Journal(std::string database);

  void Note(std::string_view kind, const std::string& text);

  // Each subject has one problem at a time. Empty text ends it.
  void SetProblem(const std::string& subject, const std::string& text);
  std::string Problems() const;

  // Call it each second, from one thread. It takes a sample, and notes what has changed.
  void Observe(const v1::DatabaseStatus& status);

  // Returns the problem that it makes, if any.
  std::string NoteLongReader(const LongReaderWatch::Finding& reader);

  ProgressMeter& meter() { return meter_; }
  LagMeter& lags() { return lags_; }

  // The events, and the lag of the commits.
  void Describe(v1::DatabaseStatus& status);
  void Recall(const v1::HistoryRequest& request, v1::NodeHistory& history) const;

 private:
  void TakeSample(const v1::DatabaseStatus& status);
  void WatchProblem(const std::string& problem);
  void WatchFollowers(const v1::DatabaseStatus& status);

  const std::string database_;
  ProgressMeter meter_;
  LagMeter lags_;
  Chronicle chronicle_;

  mutable std::mutex mutex_;
  std::map<std::string, std::string> problems_;
  std::string noted_;  // The problem that began last, unless it has ended.
  Instant troubled_since_;

  // The observer's own.
  Instant observed_at_ = Now();
  std::optional<double> commits_;
  std::string observed_problem_;
  std::map<std::string, Instant> followers_;  // Since when each is lost, or Instant::max().
};

}  // namespace redoubt
