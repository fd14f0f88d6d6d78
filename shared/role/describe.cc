#include "shared/role/describe.h"

#include "redoubt/v1/admin.pb.h"
#include "shared/log/log_queries.h"
#include "shared/sqlite/database_file.h"

namespace redoubt {
namespace {

// Files come and go meanwhile, and count as empty then.
double BytesIn(const Path& path) {
  std::error_code gone;
  const std::uintmax_t size = std::filesystem::file_size(path, gone);
  if (!gone) return static_cast<double>(size);
  double bytes = 0;
  for (std::filesystem::directory_iterator entry(path, gone), end; !gone && entry != end;
       entry.increment(gone)) {
    if (std::error_code unknown; !entry->is_symlink(unknown)) bytes += BytesIn(entry->path());
  }
  return bytes;
}

}  // namespace

WallTime TrueTime(const Store& store, Lsa lsa, WallTime logged, WallTime now) {
  return now - store.ages().Checked(lsa, now - logged);
}

Duration CommitAges::After(const LogState& state, Lsa lsa, WallTime now) const {
  constexpr std::size_t kRemembered = 16;
  if (lsa >= state.commit.lsa) return {};
  const std::uint64_t epoch_id = state.lineage->current().id;
  std::optional<Commit> next = found_.Update([&](const std::vector<Found>& all) {
    const auto known = std::ranges::find_if(all, [&](const Found& each) {
      return each.epoch_id == epoch_id && each.from <= lsa && lsa < each.commit.lsa;
    });
    return known == all.end() ? std::nullopt : std::optional(known->commit);
  });
  if (!next) {
    next = CommitAfter(store_.folder().log(), state, lsa).value_or(state.commit);
    found_.Update([&](std::vector<Found>& all) {
      if (all.size() == kRemembered) all.erase(all.begin());
      all.push_back({epoch_id, lsa, *next});
    });
  }
  return std::max(now - TrueTime(store_, next->lsa, next->time, now), Duration(1));
}

void DescribeDisk(const Path& database, const Path& data_dir, bool brief, v1::StorageStatus& storage) {
  storage.set_wal_bytes(BytesIn(WalPath(database)));
  if (brief) return;
  storage.set_database_bytes(BytesIn(database));
  std::error_code unknown;
  const std::uintmax_t free = std::filesystem::space(data_dir, unknown).available;
  storage.set_free_bytes(unknown ? 0 : static_cast<double>(free));
  const DataFolder folder{&RealFileSystem(), data_dir};
  for (const std::string& name : folder.fs->List(data_dir)) {
    const Path path = data_dir / name;
    if (path == folder.history()) {
      storage.set_history_bytes(BytesIn(path));
    } else if (path != folder.log().path && path != folder.snapshots().path && path != database &&
               path != WalPath(database)) {
      storage.set_other_bytes(storage.other_bytes() + BytesIn(path));
    }
  }
}

}  // namespace redoubt
