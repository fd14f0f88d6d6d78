// A database's past on this node: its samples and its events, in two files of its data directory.
//
//   Stored, an event is a varint of its time in microseconds, and its counted kind and text.
#pragma once

#include <deque>
#include <mutex>

#include "shared/base/task.h"
#include "shared/monitor/record_file.h"
#include "shared/monitor/sample.h"

namespace redoubt {

struct Event {
  WallTime time;
  std::string kind, text;
};

// What cannot be written, as on a full disk, waits in memory, up to a limit. Thread-safe.
class Chronicle {
 public:
  struct Past {
    std::vector<Sample> samples;
    std::vector<Event> events;  // Oldest first.
  };

  Chronicle();

  // The folder is used between these two, which the holder of its lock calls.
  void Open(FileSystem& fs, const Path& folder);
  void Close();

  // These never wait for the disk.
  void Add(Event event);
  void Add(Sample sample);
  std::vector<Event> LatestEvents() const;

  Past Read() const;

 private:
  struct Files {
    RecordFile samples, events;
    std::uint64_t thinned_samples_bytes = 0, thinned_events_bytes = 0;
  };

  void Write(bool everything);

  mutable std::mutex files_mutex_;  // Taken before `mutex_`.
  std::optional<Files> files_;

  mutable std::mutex mutex_;
  std::deque<Event> latest_, unwritten_events_;
  std::deque<Sample> unwritten_samples_;  // The last may still grow.
  Instant written_at_ = Now();

  Task writer_;
};

}  // namespace redoubt
