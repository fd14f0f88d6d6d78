// The ways in which a data directory's control file may change. Each checks that it may.
#include <fmt/core.h>

#include "shared/base/random.h"
#include "shared/store/store.h"

namespace redoubt {
namespace {

void Require(bool holds, std::string_view change, std::string_view state) {
  if (!holds)
    throw Error(Fault::kFailed, fmt::format("the data directory cannot {}, since {}", change, state));
}

void RequireStandby(const Control& control, std::string_view change) {
  Require(control.owned_epoch == 0, change, "it is a primary's");
}

}  // namespace

void Store::FoundDatabase(FileIdentity file) {
  UpdateControl([&](Control& control) {
    Require(control.database_id == 0, "begin a database", "it has one");
    control.file = file;
    control.database_id = RandomId();
    control.owned_epoch = RandomId();
  });
}

std::uint64_t Store::OwnFirstEpoch() {
  const std::uint64_t id = RandomId();
  UpdateControl([&](Control& control) {
    Require(control.owned_epoch != 0 && control.flushed == LogPoint(), "begin a log",
            "it has one, or is a standby's");
    control.owned_epoch = id;
  });
  return id;
}

std::uint64_t Store::OwnNextEpoch(const std::vector<std::string>& standbys) {
  const std::uint64_t id = RandomId();
  const Summary now = Summarize();
  Require(now.log.end.lsa != Lsa(), "take an epoch", "its log is closed");
  const Lsa oldest = folder_.log().Segments().front();
  CheckpointWith([&](Control& control) {
    Require(control.rewind_to == Lsa() && control.install_from == Lsa(), "take an epoch",
            "its database does not follow its log");
    control.former_epoch = now.is_primary ? now.log.lineage->current().id : 0;
    control.owned_epoch = id;
    control.cascading = false;
    // It is not known how far each has come, until it connects.
    for (const std::string& name : standbys) control.holds.try_emplace(name, oldest);
  });
  return id;
}

void Store::GiveUpEpoch(Lsa shown) {
  CheckpointWith([&](Control& control) {
    Require(control.owned_epoch != 0, "give up its epoch", "it has none");
    control.owned_epoch = control.former_epoch = 0;
    control.applied = shown;
  });
}

void Store::BeginOffering(std::uint64_t page_cache) {
  CheckpointWith([&](Control& control) {
    control.page_cache = page_cache;
    control.doubted_epoch = 0;
    control.unsure_after = {};
  });
}

void Store::EndOffering() {
  const std::shared_ptr<Log> open = RequireLog();
  Require(open->flushed().end == open->offered().end, "stop cleanly", "some of its log is not flushed");
  CheckpointWith([](Control& control) { control.page_cache = 0; });
}

void Store::NoticeLoss(std::uint64_t page_cache) {
  const std::uint64_t epoch_id = RequireLog()->flushed().lineage->current().id;
  UpdateControl([&](Control& control) {
    if (control.page_cache == 0 || (control.page_cache == page_cache && !flush_failed_)) return;
    control.page_cache = 0;
    control.doubted_epoch = epoch_id;
    if (control.unsure_after != Lsa() || control.log_state.empty()) return;
    const auto marked = AnalyzeLog(folder_.log(), folder_.log().ReadFlushMark().lsa);
    control.unsure_after =
        std::max(DecodeLogState(control.log_state).commit.lsa, marked ? marked->commit.lsa : Lsa());
  });
  flush_failed_ = false;
}

void Store::NoteSure(Lsa flushed) {
  const std::optional<LogState> state = AnalyzeLog(folder_.log(), flushed);
  UpdateControl([&](Control& control) {
    if (state && control.unsure_after != Lsa())
      control.unsure_after = std::max(control.unsure_after, state->commit.lsa);
  });
}

void Store::GiveUpResuming() {
  UpdateControl([](Control& control) { control.doubted_epoch = 0; });
}

void Store::KeepPledge(Pledge pledge) {
  UpdateControl([&](Control& control) {
    Require(control.database_id != 0 || pledge == Pledge(), "stand for an epoch", "it has no database");
    control.pledge = pledge;
  });
}

void Store::NoteFile(FileIdentity file, std::optional<std::uint64_t> mode) {
  UpdateControl([&](Control& control) {
    control.file = file;
    control.file_mode = mode.value_or(control.file_mode);
  });
}

void Store::NoteUpstream(const std::string& address, bool cascading) {
  UpdateControl([&](Control& control) {
    RequireStandby(control, "follow a node");
    control.upstream = address;
    control.cascading = cascading;
  });
}

void Store::NoteApplied(Lsa shown) {
  CheckpointWith([&](Control& control) { control.applied = shown; });
}

void Store::NoteSeed(const SeedNote& seed) {
  UpdateControl([&](Control& control) {
    RequireStandby(control, "be seeded");
    Require(control.flushed == LogPoint(), "be seeded", "it has a log");
    Require(control.database_id == 0 || control.database_id == seed.source.lineage->database_id, "be seeded",
            "it is another database's");
    control.database_id = seed.source.lineage->database_id;
    control.log_state = EncodeLogState(seed.source);
    control.log_start = seed.log_start;
    control.file_mode = seed.file_mode;
    control.restored_epoch = seed.from_archive ? seed.source.lineage->current().id : 0;
    // Readers of an earlier copy must not be taken back.
    control.install_from = std::max(seed.staged, seed.source.commit.lsa);
    control.applied = seed.staged;
  });
}

void Store::NoteFoundPrimary() {
  UpdateControl([](Control& control) { control.restored_epoch = 0; });
}

void Store::BeginInstall(Lsa from) {
  UpdateControl([&](Control& control) {
    RequireStandby(control, "build its database again");
    control.install_from = from;
  });
}

void Store::FinishInstall(Lsa shown, FileIdentity file) {
  CheckpointWith([&](Control& control) {
    RequireStandby(control, "take a new database file");
    control.install_from = {};
    control.applied = shown;
    control.file = file;
  });
}

void Store::BeginRewind(Lsa fork, Lsa last_common_commit) {
  UpdateControl([&](Control& control) {
    RequireStandby(control, "be rewound");
    control.rewind_to = fork;
    control.applied = std::min(control.applied, last_common_commit);
  });
}

void Store::FinishRewind(const LogState& at_fork) {
  UpdateControl([&](Control& control) {
    Require(control.rewind_to == at_fork.end.lsa, "finish a rewind", "it has begun none to there");
    control.rewind_to = {};
    control.flushed = at_fork.end;
    control.settled = at_fork.end.lsa;
    control.log_state = EncodeLogState(at_fork);
    control.install_from = std::min(control.install_from, at_fork.commit.lsa);
    for (auto& [name, lsa] : control.holds) lsa = std::min(lsa, at_fork.commit.lsa);
  });
}

void Store::SettleAt(const Home& home) {
  UpdateControl([&](Control& control) {
    // A standby's copy may be older than what the original had told its primary.
    if (control.owned_epoch == 0 && control.home.folder != 0 && control.home.folder != home.folder)
      control.incarnation = RandomId();
    control.home = home;
  });
}

}  // namespace redoubt
