#include "shared/shipping/followers.h"

#include "redoubt/v1/replication.pb.h"
#include "shared/base/printed_command.h"
#include "shared/log/log_queries.h"
#include "shared/snapshot/transfer.h"

namespace redoubt {
namespace {

constexpr std::size_t kFetchedChunkBytes = 128 * kKiB;

// Pages past the snapshot's end are of no use, so they take no memory.
PageChecksums ReadKnownPages(const v1::SeedRequest& first, Call& call, PageNumber pages_max) {
  PageChecksums known = {0};
  v1::SeedRequest more;
  for (std::uint64_t count = 0; count < first.known_pages(); count += more.known_size()) {
    if (!call.Read(more, 10 * kSilenceMax) || more.known().empty())
      throw Error(Fault::kUsage, "the request for a snapshot is cut short");
    if (count < pages_max) known.insert(known.end(), more.known().begin(), more.known().end());
  }
  return known;
}

}  // namespace

Followers::Followers(Store& store, std::string own_name, Hooks hooks)
    : store_(store), own_name_(std::move(own_name)), hooks_(std::move(hooks)) {}

Followers::~Followers() {
  for (const Follower& follower : List()) TakeSender(follower.name);
}

// A sender reports to this object, so it is never destroyed under the mutex.
std::unique_ptr<LogSender> Followers::TakeSender(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : std::move(found->second.sender);
}

void Followers::CheckCaller(const LogState& state, const std::string& name, std::uint64_t database_id) const {
  if (database_id != state.lineage->database_id) {
    throw Error(Fault::kRefused,
                fmt::format("{} serves a database that is unrelated to {}'s", own_name_, name),
                "point --follow at the right primary");
  }
  if (name == own_name_) {
    throw Error(Fault::kUsage, fmt::format("two nodes are named {}", name), "give each its own --name");
  }
}

void Followers::Admit(const Follower& follower, LogPoint position, const Log& log) {
  for (const Follower& other : List()) {
    if (!other.connected() || other.run == follower.run) continue;
    if (other.incarnation == follower.incarnation) {
      throw Error(
          Fault::kRefused,
          fmt::format("this node is a copy of {}, which is connected from {}", other.name, other.address),
          "stop it, or start it empty with a --name of its own");
    }
    if (other.name == follower.name) {
      throw Error(Fault::kUsage, fmt::format("another standby named {} is connected", follower.name),
                  "give each its own --name");
    }
  }
  const LogState state = log.offered();
  if (LogContains(log.folder(), state.end, position)) return;
  if (state.lineage->current().primary == own_name_ &&
      store_.control().doubted_epoch == state.lineage->current().id) {
    throw Error(Fault::kUnreachable,
                fmt::format("{} has yet to resume after a power cut", Mention(own_name_)),
                "wait for it, and see " + StatusCommandFor());
  }
  throw Error(Fault::kRefused,
              fmt::format("the log of {} {} the log of {} at LSA {}", Mention(follower.name),
                          position.lsa > state.end.lsa ? "is ahead of" : "differs from", Mention(own_name_),
                          ToString(position.lsa)),
              fmt::format("{} {}: {} helps to choose the node whose data is right", Mention(own_name_),
                          kMayBeRolledBack, StatusCommandFor()));
}

void Followers::ServeFollow(const v1::FollowMessage& hello, const std::shared_ptr<Call>& call) {
  CheckPeerText(hello.node(), hello.address());
  const std::shared_ptr<Log> log = store_.RequireLog();
  CheckCaller(log->flushed(), hello.node(), hello.database_id());
  const Lsa from{hello.flushed()};
  const std::string& name = hello.node();
  const Follower follower{.name = name,
                          .address = hello.address(),
                          .incarnation = hello.incarnation(),
                          .run = hello.run(),
                          .delayed = hello.delayed(),
                          .seeded = hello.seeded(),
                          .streaming = true,
                          .heard = Now(),
                          .flushed = from,
                          .applied = std::min(from, Lsa{hello.applied()})};
  const std::lock_guard admission(admission_mutex_);
  try {
    Store::Pin pin = store_.PinLog(from);
    Admit(follower, {from, hello.chain()}, *log);
    TakeSender(name);
    store_.Hold(name, from);
    {
      const std::lock_guard lock(mutex_);
      entries_[name] = {follower, follower.seeded ? nullptr : std::move(pin)};
    }
    auto sender = std::make_unique<LogSender>(
        log, hello, call,
        LogSender::Hooks{
            hooks_.freshness,
            NonBlocking<const Acknowledgement&>(std::bind_front(&Followers::Acknowledged, this, name)),
            [this, name](Lsa lsa) { store_.Hold(name, lsa); },
            [this](std::uint64_t bytes) { shipped_bytes_ += bytes; },
            [this, name](const Error& error) { Ended(name, error); }, &store_.ages(), own_name_});
    const std::lock_guard lock(mutex_);
    entries_[name].sender = std::move(sender);
  } catch (const Error& error) {
    if (error.fault() == Fault::kDamaged) hooks_.found_damage(error);
    throw;
  }
  hooks_.came_or_went();
  acknowledgements_.Notify();
}

void Followers::Acknowledged(const std::string& name, const Acknowledgement& acknowledgement) {
  bool news = acknowledgement.leaving;
  {
    const std::lock_guard lock(mutex_);
    Follower& follower = entries_.at(name).follower;
    news = news || !follower.connected();
    follower.heard = Now();
    follower.flushed = acknowledgement.flushed;
    follower.received = acknowledgement.received;
    follower.applied = acknowledgement.applied;
    follower.leaving = acknowledgement.leaving;
  }
  acknowledgements_.Notify();

  if (news) hooks_.came_or_went();
}

void Followers::Ended(const std::string& name, const Error& error) {
  {
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_.at(name);
    entry.follower.streaming = false;
    entry.seed_pin = nullptr;
    if (error.fault() != Fault::kUnreachable && error.fault() != Fault::kCancelled)
      entry.follower.problem = error.what();
  }
  if (error.fault() == Fault::kDamaged) hooks_.found_damage(error);
  hooks_.came_or_went();
}

void Followers::ServeSeed(const v1::SeedRequest& seed, Call& call) {
  CheckPeerText(seed.node(), "");
  const LogState state = store_.RequireLog()->flushed();
  CheckCaller(state, seed.node(), seed.database_id());
  Store::Pin pin = store_.PinLog({});  // While it chooses.
  const std::vector<Snapshot> snapshots = store_.folder().SnapshotsFor(state.end.lsa);
  if (snapshots.empty())
    throw Error(Fault::kUnreachable, fmt::format("{} is still taking its snapshot", own_name_));
  const Snapshot& snapshot = snapshots.front();
  const LogFolder log = store_.folder().log();
  const Lsa start = log.SegmentOf(snapshot.start);
  pin = store_.PinLog(start);
  store_.Hold(seed.node(), start);

  try {
    v1::SeedChunk chunk;
    chunk.mutable_header()->set_log_start(start.byte);
    chunk.mutable_header()->set_file_mode(store_.control().file_mode);
    chunk.mutable_header()->set_log_start_chain(LogReader(log, start).position().chain);
    SnapshotReader reader(store_.fs(), snapshot.path);
    SendSnapshot(reader, ReadKnownPages(seed, call, snapshot.end.page_count), [&](std::string piece) {
      shipped_bytes_ += piece.size();
      chunk.set_data(std::move(piece));
      call.Write(chunk);
      chunk.clear_header();
    });
    chunk.clear_data();
    const Path tables_path = store_.folder().tables_file();
    const auto tables =
        store_.fs().Exists(tables_path) ? store_.fs().Open(tables_path, OpenMode::kRead) : nullptr;
    for (std::uint64_t sent = 0; tables && sent < tables->Size(); sent += kMiB) {
      chunk.set_tables(ReadBytes(*tables, sent, kMiB));
      call.Write(chunk);
    }
  } catch (const Error& error) {
    if (error.fault() == Fault::kDamaged) hooks_.found_damage(error);
    throw;
  }
}

void Followers::ServeFetchLog(const v1::FetchLogRequest& fetch, Call& call) {
  const std::shared_ptr<Log> log = store_.RequireLog();
  const Lsa to{fetch.to()};
  if (to > log->flushed().end.lsa)
    throw Error(Fault::kNotKept, fmt::format("the log of {} ends before {}", own_name_, ToString(to)));
  for (LogReader reader(log->folder(), {fetch.from()}); reader.position().lsa < to;) {
    v1::LogChunk chunk;
    chunk.set_from(reader.position().lsa.byte);
    chunk.set_records(ReadChunk(reader, to, kFetchedChunkBytes));
    call.Write(chunk);
  }
}

std::vector<Follower> Followers::List() const {
  const std::lock_guard lock(mutex_);
  std::vector<Follower> followers;
  followers.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) followers.push_back(entry.follower);
  return followers;
}

bool Followers::Forget(const std::string& name) {
  const std::lock_guard admission(admission_mutex_);
  TakeSender(name);
  const bool held = store_.ReleaseHold(name);
  const std::lock_guard lock(mutex_);
  return entries_.erase(name) != 0 || held;
}

}  // namespace redoubt
