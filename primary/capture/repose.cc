#include "primary/capture/repose.h"

#include "shared/base/logging.h"
#include "shared/base/poll.h"

namespace redoubt {
namespace {

constexpr Duration kIdlePoll = 20ms, kEmptyingStepPause = 100ms, kEmptyingRetryMax = 5s;

// Some file systems count whole seconds.
bool IsFineGrained(const FileStamp& stamp) { return stamp.modified_nanoseconds % 1'000'000'000 != 0; }

}  // namespace

Repose::Repose(DatabaseFile& database, const Log& log, FileTrust trust)
    : database_(database),
      log_(log),
      trust_(std::move(trust)),
      witness_{.boot = ThisBoot(), .place = PlaceOf(database.path()), .wal = database.wal().Identity()} {}

Duration Repose::Tend(WalTail& tail, bool spent) {
  const bool new_epoch = log_.flushed().lineage->current().id != witness_.epoch_id;
  if (new_epoch) {
    witness_.epoch_id = log_.flushed().lineage->current().id;
    witness_.counters = tail.Counters();
  }
  const Duration due = settled_ ? Duration::max() : Settle(tail);
  if (new_epoch) Write(true);
  if (std::exchange(seen_, tail.position()) != seen_ && seen_.frame != 0) {
    idle_since_ = Now();
    next_emptying_ = {};
    emptied_ = false;
  }
  // Until the file's stamp is noted, the frames are the only sign of what SQLite wrote.
  return settled_ && spent && !emptied_ ? EmptyIfIdle(tail) : due;
}

Duration Repose::EmptyIfIdle(WalTail& tail) {
  const Duration idle = Now() - idle_since_;
  if (Now() < next_emptying_) return next_emptying_ - Now();
  if (idle < kIdleWhenUnattended || (idle < kIdleBeforeEmptying && !database_.IsUnattended()))
    return kIdlePoll;
  const Emptying outcome = Empty(tail);
  emptied_ = outcome == Emptying::kDone;
  if (emptied_) return {};  // The tail has the restart to follow.
  const Duration pause = outcome == Emptying::kMore ? kEmptyingStepPause : std::min(idle, kEmptyingRetryMax);
  next_emptying_ = Now() + pause;
  return pause;
}

Emptying Repose::Empty(WalTail& tail) {
  const WalIndexHeader header = database_.ReadHeader();
  if (header.salts != tail.position().salts || header.last_frame != tail.position().frame)
    return Emptying::kBusy;
  tail.ForgetFrames();
  settled_ = false;
  const Emptying outcome = EmptyWal(database_, header, true);
  if (const WalIndexHeader now = database_.ReadHeader(); now.last_frame == 0)
    tail.Advance(now, [](Transition&) {});
  return outcome;
}

// A stamp is evidence only once a further write would change it.
Duration Repose::Settle(WalTail& tail) {
  const std::optional<FileStamp> stamp = database_.writes().TrustedStamp();
  if (!stamp) return OverwriteWatch::kSettling;
  const Duration age = WallNow() - stamp->modified();
  if (std::chrono::abs(age) < OverwriteWatch::kSettling) return OverwriteWatch::kSettling - age;
  const FileStamp wal = database_.wal().Stamp();
  witness_.counters = tail.Counters();
  witness_.database = IsFineGrained(*stamp) ? stamp : std::nullopt;
  witness_.empty_wal = wal.size == 0 && IsFineGrained(wal) ? std::optional(wal) : std::nullopt;
  Write(false);
  settled_ = true;
  return Duration::max();
}

void Repose::Disturb() {
  settled_ = false;
  if (!witness_.database && !witness_.empty_wal) return;
  witness_.database = witness_.empty_wal = std::nullopt;
  Write(false);
}

void Repose::Finish(WalTail& tail, bool spent) {
  witness_.epoch_id = log_.flushed().lineage->current().id;
  if (spent) PollUntil(100ms, [&] { return Empty(tail) != Emptying::kBusy; });
  while (spent && Empty(tail) == Emptying::kMore) {
  }
  Disturb();
  PollUntil(4 * OverwriteWatch::kSettling, [&] { return Settle(tail) == Duration::max(); });
  witness_.stopped_cleanly = true;
  Write(true);
}

// Without it the next start only has less to go by.
void Repose::Write(bool durably) {
  try {
    trust_.WriteWitness(witness_, durably);
  } catch (const Error& error) {
    Say(Level::kWarning, database_.path().stem().native(), error.what());
  }
}

}  // namespace redoubt
