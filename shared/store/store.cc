#include "shared/store/store.h"

#include <algorithm>

#include "shared/base/printed_command.h"
#include "shared/base/random.h"

namespace redoubt {
namespace {

constexpr std::size_t kHoldsMax = 4096;

void RemovePartialFiles(FileSystem& fs, const Path& folder) {
  for (const std::string& name : fs.List(folder)) {
    if (name.ends_with(PendingFile::kSuffix)) fs.Remove(folder / name);
  }
}

}  // namespace

Store::Store(FileSystem& fs, const Path& path, std::uint64_t segment_bytes)
    : folder_{&fs, path}, segment_bytes_(segment_bytes) {
  fs.MakeFolder(path);
  lock_ = fs.TryLock(path, LockMode::kExclusive);
  if (!lock_) {
    throw Error(Fault::kRefused, fmt::format("another redoubt process is using {}", path.native()),
                "stop it first: a database has one daemon");
  }
  ages_ = std::make_shared<Ages>(fs, folder_.ages_file());
  if (const auto control = folder_.ReadControl()) {
    saved_ = control_ = *control;
  } else if (!folder_.log().Segments().empty()) {
    throw Error(Fault::kRefused,
                fmt::format("{} is missing, though there is a log", folder_.control_file().native()),
                "start its daemon, which says how to go on");
  } else {
    control_.incarnation = RandomId();
  }
  FinishSettingAside();
  for (const std::string& name : fs.List(folder_.scratch())) fs.Remove(folder_.scratch() / name);
  fs.MakeFolder(folder_.scratch());
  for (const Path& inner :
       {folder_.log().path, folder_.snapshots().path, folder_.history(), folder_.diverged()}) {
    RemovePartialFiles(fs, inner);
  }
}

Path Store::NewScratchPath(std::string_view purpose) {
  const std::lock_guard lock(mutex_);
  return folder_.scratch() / fmt::format("{}-{}", purpose, ++scratch_count_);
}

Control Store::control() const {
  const std::lock_guard lock(mutex_);
  return control_;
}

Store::Summary Store::Summarize() const {
  std::unique_lock lock(mutex_);
  const std::array owned{control_.owned_epoch, control_.former_epoch};
  Summary summary{
      .incarnation = control_.incarnation, .pledge = control_.pledge, .settled = control_.settled};
  const std::shared_ptr<Log> open = log_;
  lock.unlock();
  try {
    if (open) summary.settled = open->settled().end.lsa;
    if (open) summary.log = open->flushed();
  } catch (const Error&) {
    // The log has failed, and its role reports that.
  }
  if (summary.log.lineage->epochs.empty()) {
    const std::string stored = control().log_state;
    summary.log = stored.empty() ? LogState() : DecodeLogState(stored);
  }
  const Lineage& lineage = *summary.log.lineage;
  // An epoch is owned before it is logged, so one that is opened meanwhile needs a second look.
  const auto is_owned = [&](const auto& ids) { return std::ranges::contains(ids, lineage.current().id); };
  lock.lock();
  summary.is_restored = lineage.current().id != 0 && lineage.current().id == control_.restored_epoch;
  summary.is_primary = lineage.current().id != 0 && lineage.successor.empty() &&
                       (is_owned(owned) || lineage.current().id == control_.owned_epoch);
  return summary;
}

LogState Store::Offered() const {
  try {
    if (const std::shared_ptr<Log> open = log()) return open->offered();
  } catch (const Error&) {
    // The log has failed, and its role reports that.
  }
  return Summarize().log;
}

void Store::UpdateControl(const std::function<void(Control&)>& change) {
  const std::lock_guard one_at_a_time(save_mutex_);
  const Control before = control();
  Control next = before;
  change(next);
  if (next == saved_) return;
  WriteFileAtomically(fs(), folder_.control_file(), EncodeControl(next));
  saved_ = next;
  const std::lock_guard lock(mutex_);
  // Holds that moved on during the write stay where they are now.
  for (auto& [name, lsa] : next.holds) {
    const auto old = before.holds.find(name);
    if (old != before.holds.end() && old->second == lsa) lsa = control_.holds.at(name);
  }
  control_ = std::move(next);
}

void Store::CheckpointWith(const std::function<void(Control&)>& also) {
  UpdateControl([&](Control& control) {
    if (const auto open = log()) {
      open->CheckActiveSegment();
      const Lsa settled = open->settled().end.lsa;
      const LogState state = open->flushed();
      if (!state.lineage->epochs.empty()) {
        control.flushed = state.end;
        control.settled = settled;
        control.log_state = EncodeLogState(state);
      }
    }
    if (also) also(control);
  });
}

std::shared_ptr<Log> Store::log() const {
  const std::lock_guard lock(mutex_);
  return log_;
}

std::shared_ptr<Log> Store::RequireLog() const {
  if (auto open = log()) return open;
  throw Error(Fault::kUnreachable, "the node has no log open: it is starting, seeding or recovering",
              "see " + StatusCommandFor());
}

std::shared_ptr<Log> Store::OpenLog() {
  const Control known = control();
  if (known.flushed == LogPoint() && !AnalyzeLog(folder_.log())) {
    CutLog(folder_.log(), {});
    return CreateLog(
        {.end = known.log_start, .lineage = std::make_shared<Lineage>(Lineage{known.database_id})});
  }
  std::shared_ptr<Log> log;
  try {
    log = std::make_shared<Log>(folder_.log(), known.flushed.lsa, segment_bytes_, known.settled);
  } catch (const Error& error) {
    if (error.fault() == Fault::kFailed) NoteFailedFlush();  // Opening it flushes its tail.
    throw;
  }
  if (log->flushed().lineage->database_id != known.database_id) {
    throw Error(Fault::kRefused, fmt::format("the log in {} is another database's", folder_.path.native()),
                "put back the folder that belongs there");
  }
  return UseLog(log, log->flushed());
}

std::shared_ptr<Log> Store::CreateLog(const LogState& first) {
  return UseLog(std::make_shared<Log>(folder_.log(), first, segment_bytes_), {});
}

std::shared_ptr<Log> Store::UseLog(std::shared_ptr<Log> log, const LogState& known) {
  ages_->Begin(known);
  Subscription flushes = log->OnOffer([ages = ages_, &log = *log] {
    try {
      ages->Note(log.offered());
    } catch (const Error&) {
      // It has been closed.
    }
  });
  const std::lock_guard lock(mutex_);
  flushes_ = std::move(flushes);
  return log_ = std::move(log);
}

void Store::CloseLog() {
  std::unique_lock one_at_a_time(save_mutex_);  // No checkpoint of the old log may land after this.
  std::unique_lock lock(mutex_);
  const auto closing = std::move(log_);
  log_ = nullptr;
  lock.unlock();
  one_at_a_time.unlock();
  if (!closing) return;
  closing->Close();
  if (closing->flush_failed()) NoteFailedFlush();
}

void Store::NoteFailedFlush() {
  flush_failed_ = true;
  try {
    // No mark is ever this, so a later process is in doubt too.
    UpdateControl([](Control& control) { control.page_cache = control.page_cache != 0 ? 2 : 0; });
  } catch (const Error&) {
    // The disk fails, and its role reports that.
  }
}

void Store::SetLogAside(const Path& parent) {
  CloseLog();
  fs().MakeFolder(folder_.path / (std::string(kLeavingPrefix) + parent.filename().native()));
  FinishSettingAside();
}

void Store::FinishSettingAside() {
  for (const std::string& name : fs().List(folder_.path)) {
    if (!name.starts_with(kLeavingPrefix)) continue;
    const Path leaving = folder_.path / name, parent = folder_.path / name.substr(kLeavingPrefix.size());
    for (const Path& part : {folder_.log().path, folder_.snapshots().path}) {
      if (fs().Exists(part)) fs().Rename(part, leaving / part.filename());
    }
    fs().SyncFolder(leaving);
    fs().SyncFolder(folder_.path);
    UpdateControl([](Control& control) {
      control.incarnation = RandomId();
      control.flushed = control.log_start = {};
      control.rewind_to = control.settled = {};
    });
    fs().MakeFolder(parent);
    fs().Rename(leaving, NewDatedFolder(fs(), parent));
    fs().SyncFolder(parent);
    fs().SyncFolder(folder_.path);
  }
}

void Store::Hold(const std::string& name, Lsa lsa) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = control_.holds.find(name);
    if (found != control_.holds.end() && found->second <= lsa) {
      found->second = lsa;
      return;
    }
  }
  const Pin meanwhile = PinLog(lsa);
  UpdateControl([&](Control& control) {
    if (!control.holds.contains(name) && control.holds.size() >= kHoldsMax) {
      throw Error(Fault::kRefused,
                  fmt::format("this node already keeps log for {} followers and consumers", kHoldsMax),
                  fmt::format("forget those that are gone, which {} lists", StatusCommandFor()));
    }
    control.holds[name] = lsa;
  });
}

bool Store::ReleaseHold(const std::string& name) {
  bool found = false;
  UpdateControl([&](Control& control) { found = control.holds.erase(name) != 0; });
  return found;
}

Store::Pin Store::PinLog(Lsa lsa) {
  auto pin = std::make_shared<const Lsa>(lsa);
  const std::lock_guard lock(pin_mutex_);
  std::erase_if(pins_, [](const auto& weak) { return weak.expired(); });
  pins_.push_back(pin);
  return pin;
}

void Store::WithOldestPin(const std::function<void(Lsa)>& remove) {
  const std::lock_guard lock(pin_mutex_);
  Lsa oldest = Lsa::Max();
  for (const auto& weak : pins_) {
    if (const Pin pin = weak.lock()) oldest = std::min(oldest, *pin);
  }
  remove(oldest);
}

}  // namespace redoubt
