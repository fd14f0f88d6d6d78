// The process's one pool of threads. It grows while jobs block, and shrinks when they are idle.
#pragma once

#include <cstddef>

#include "shared/base/callback.h"
#include "shared/base/clock.h"

namespace redoubt {

// Each kind of work may hold only so many threads, and the rest of its jobs queue. So no kind starves
// another.
//
// Against deadlock, a job may wait for a job that has yet to start only if that one's lane is listed earlier,
// or with a timeout. Waiting for one that is running, as Task::Stop does, needs no such care.
enum class Lane {
  kPrompt,         // Never blocks, so it is never late.
  kSyncs,          // The second of two flushes that run side by side.
  kDisk,           // Flushes, checkpoints and redo workers.
  kDownloads,      // From an archive.
  kReplication,    // Capture, shipping and redo.
  kRows,           // Decoding and applying rows, for table replicas and audit logs.
  kConsumers,      // Public change streams.
  kUpkeep,         // Snapshots and inspections.
  kArchiveLog,     // Uploading new log.
  kArchiveChores,  // An archive's snapshots, retention and drills.
  kControl,        // Roles, recovery, elections and the application.
  kCalls,          // Calls that are answered at once: most of the peers', and status.
  kHttpChecks,     // Health checks that are answered at once.
  kHttpPages,      // Whatever else HTTP asks for.
  kHttpProofs,     // Health checks that may wait for the primary's word.
  kHttpWaits,      // Health checks that may wait for a commit.
  kSeeds,          // Sending snapshots and old log.
  kCommands,       // Calls that change something, or ask another node.
  kWaits,          // Calls that may last as long as their caller likes.
  kStopping,       // Stopping databases.
};

constexpr std::size_t ThreadsMax(Lane lane) {
  switch (lane) {
    case Lane::kPrompt:
      return 8;
    case Lane::kDownloads:
    case Lane::kArchiveChores:
    case Lane::kHttpChecks:
    case Lane::kHttpPages:
      return 16;
    case Lane::kHttpWaits:
    case Lane::kSyncs:
    case Lane::kUpkeep:
    case Lane::kSeeds:
      return 64;
    case Lane::kArchiveLog:
    case Lane::kHttpProofs:
      return 32;
    case Lane::kDisk:
      return 120;
    case Lane::kRows:
    case Lane::kConsumers:
    case Lane::kCalls:
    case Lane::kCommands:
    case Lane::kStopping:
      return 128;
    case Lane::kReplication:
    case Lane::kWaits:
      return 256;
    case Lane::kControl:
      return 384;
  }
  return 0;
}

using Job = std::move_only_function<void()>;

// Runs `job`, which must not throw, once. A lane's jobs start in order.
void Spawn(Lane lane, Job job);
// The same, but false if more than `backlog` jobs would then be waiting for the lane's threads.
[[nodiscard]] bool TrySpawn(Lane lane, std::size_t backlog, Job job);

// Whether jobs are waiting because the lane has all the threads that it may.
bool IsCrowded(Lane lane);

// `ring` runs on the timer's thread.
void RingAt(Instant when, Waker ring);

}  // namespace redoubt
