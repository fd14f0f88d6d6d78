// The parts of a status that are the same in every role.
#include <filesystem>

#include "daemon/supervisor/open_database.h"
#include "redoubt/v1/admin.pb.h"
#include "shared/role/describe.h"

namespace redoubt {
namespace {

double FileBytes(const Path& path) {
  std::error_code missing;
  const std::uintmax_t bytes = std::filesystem::file_size(path, missing);
  return missing ? 0 : static_cast<double>(bytes);
}

void DescribeStorage(const Store& store, const Path& database, const LogState& state,
                     v1::StorageStatus& storage) {
  const DataFolder& folder = store.folder();
  storage.set_database_bytes(FileBytes(database));
  storage.set_wal_bytes(FileBytes(WalPath(database)));
  std::error_code unknown;
  const std::uintmax_t free = std::filesystem::space(folder.path, unknown).available;
  storage.set_free_bytes(unknown ? 0 : static_cast<double>(free));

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

void DescribeFollower(const Store& store, WallTime now, const LogState& state, const Follower& follower,
                      const char* role, v1::DatabaseStatus& status) {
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
  DescribeLag({.unshipped_since = WaitingSince(store, state, follower.flushed, now),
               .unapplied_since =
                   applied == follower.flushed ? std::nullopt : WaitingSince(store, state, applied, now),
               .unshipped_bytes = BytesBetween(follower.flushed, state.end.lsa),
               .unapplied_bytes = BytesBetween(applied, follower.flushed),
               .silence = follower.connected() ? Duration() : Now() - follower.heard},
              now, described);
}

}  // namespace

void OpenDatabase::DescribeFollowers(const Peer& self, v1::DatabaseStatus& status) {
  status.set_decode_seconds(Seconds(changes_.cache().decode_time()));
  std::map<std::string, Follower> all;  // By the name of its hold.
  for (const auto& [name, lsa] : store_.control().holds) {
    const Member* const member = self.lineage().membership.Find(name);
    all[name] = {
        .name = name, .address = member != nullptr ? member->address : "", .heard = started_, .flushed = lsa};
  }
  for (const Follower& follower : neighbours_.followers().List()) all[follower.name] = follower;
  for (const Follower& reader : changes_.List()) all[reader.name] = reader;
  for (auto& [hold, follower] : all) {
    const HoldOwner owner = OwnerOfHold(hold);
    follower.name = owner.name;
    if (owner.role != nullptr)
      DescribeFollower(store_, WallNow() + neighbours_.freshness().clock_offset, self.log, follower,
                       owner.role, status);
  }
}

void OpenDatabase::Describe(const Peer& self, v1::DatabaseStatus& status) {
  const Lineage& lineage = self.lineage();
  status.set_epoch(lineage.current().number);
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
  DescribeStorage(store_, options_.path, self.log, *status.mutable_storage());
  if (!self.has_log()) return;
  status.set_flushed_lsa(ToString(self.log.position()));
  DescribeFollowers(self, status);
}

}  // namespace redoubt
