// The parts of a status that are the same in every role.
#include "daemon/supervisor/open_database.h"
#include "redoubt/v1/admin.pb.h"

namespace redoubt {
namespace {

void DescribeWindow(const Store& store, const LogState& state, v1::StorageStatus& storage) {
  const DataFolder& folder = store.folder();
  storage.set_window_shortened(store.ages().shortening().cause != Shortening::kNone);
  const std::vector<Lsa> segments = folder.log().Segments();
  if (segments.empty()) return;
  storage.set_archives(segments.size() - 1);
  storage.set_log_bytes(BytesBetween(segments.front(), state.end.lsa));
  for (const Snapshot& snapshot : folder.snapshots().List()) {
    storage.set_snapshots(storage.snapshots() + 1);
    storage.set_snapshot_bytes(storage.snapshot_bytes() + snapshot.file_bytes);
    if (!storage.restorable_from().empty() || snapshot.start < segments.front() ||
        snapshot.end.lsa > state.end.lsa)
      continue;
    WallTime from = snapshot.end.time;
    // The clock has gone back since, so that time is not where the range begins.
    if (from > state.time) from = std::min(state.time, TrueTime(store, snapshot.end.lsa, from, WallNow()));
    storage.set_restorable_from(FormatTime(from));
    storage.set_restorable_to(FormatTime(state.time));
  }
}

void DescribeFollower(const CommitAges& ages, const Freshness& own, const LogState& state,
                      const Follower& follower, const char* role, v1::DatabaseStatus& status) {
  v1::FollowerStatus& described = *status.add_followers();
  described.set_node(follower.name);
  described.set_role(role);
  described.set_address(follower.address);
  described.set_connected(follower.connected());
  described.set_problem(follower.problem);
  // One that is being seeded has applied nothing, but will not need the log before its snapshot.
  const Lsa applied = follower.applied == Lsa() ? follower.flushed : follower.applied;
  described.set_flushed_lsa(ToString(state.lineage->Position(follower.flushed)));
  if (follower.applied != Lsa()) described.set_applied_lsa(ToString(state.lineage->Position(applied)));
  const WallTime now = WallNow() + own.clock_offset;
  // It lacks what this node lacks. A consumer that has left with every commit is not behind.
  const bool is_missed = !follower.connected() && std::string_view(role) != "consumer";
  const Duration unshipped = std::max({ages.After(state, follower.flushed, now), own.arrears.behind,
                                       own.arrears.late.AgeAfter(follower.flushed, Now()),
                                       is_missed ? Now() - follower.heard : 0us});
  DescribeLag(
      {.uncaptured = own.arrears.uncaptured,
       .unshipped = unshipped,
       .unapplied = std::max(ages.After(state, applied, now), own.arrears.late.AgeAfter(applied, Now())),
       .unshipped_bytes = BytesBetween(follower.flushed, state.end.lsa),
       .unapplied_bytes = BytesBetween(applied, follower.flushed)},
      described);
}

// Until a member connects, its hold keeps the whole log. But one that was a primary wrote its own epoch.
Lsa LeastThatItHas(const Lineage& lineage, const std::string& name, Lsa hold) {
  for (std::size_t next = 1; next < lineage.epochs.size(); ++next) {
    if (lineage.epochs[next - 1].primary == name) hold = std::max(hold, lineage.epochs[next].start);
  }
  return hold;
}

}  // namespace

void OpenDatabase::DescribeFollowers(const Peer& self, v1::DatabaseStatus& status) {
  status.set_decode_seconds(Seconds(changes_.cache().decode_time()));
  // No standby can have missed this node before its epoch began.
  const Instant epoch_seen = Now() - store_.ages().Of({self.lineage().current().start.byte + 1});
  std::map<std::string, Follower> all;  // By the name of its hold.
  for (const auto& [name, lsa] : store_.control().holds) {
    const Member* const member = self.lineage().membership.Find(name);
    all[name] = {.name = name,
                 .address = member != nullptr ? member->address : "",
                 .heard = std::max(started_, epoch_seen),
                 .flushed = LeastThatItHas(self.lineage(), name, lsa)};
  }
  for (const Follower& follower : neighbours_.followers().List()) all[follower.name] = follower;
  for (const Follower& reader : changes_.List()) all[reader.name] = reader;
  const Freshness freshness = all.empty() ? Freshness() : neighbours_.freshness();
  const LogState offered = store_.Offered();
  for (auto& [hold, follower] : all) {
    const HoldOwner owner = OwnerOfHold(hold);
    follower.name = owner.name;
    if (owner.role != nullptr)
      DescribeFollower(commit_ages_, freshness, offered, follower, owner.role, status);
  }
}

void OpenDatabase::Describe(const Peer& self, bool brief, v1::DatabaseStatus& status) {
  const Lineage& lineage = self.lineage();
  status.set_epoch(lineage.current().number);
  status.set_primary(lineage.current().primary);
  status.set_sync(lineage.membership.sync);
  status.set_shipped_bytes(neighbours_.followers().shipped_bytes());
  for (const Member& member : lineage.membership.members) {
    v1::MemberStatus& described = *status.add_members();
    described.set_node(member.name);
    described.set_address(member.address);
    described.set_in_sync(member.in_sync);
  }
  const Path diverged = store_.folder().diverged();
  for (const std::string& name : store_.fs().List(diverged)) {
    if (!name.ends_with(PendingFile::kSuffix)) status.add_diverged(diverged / name);
  }
  DescribeDisk(options_.path, options_.data_dir, brief, *status.mutable_storage());
  if (!brief) DescribeWindow(store_, self.log, *status.mutable_storage());
  if (!self.has_log()) return;
  status.set_flushed_lsa(ToString(self.log.position()));
  DescribeFollowers(self, status);
}

}  // namespace redoubt
