#include "daemon/supervisor/home.h"

#include <fmt/format.h>

#include "shared/base/compression.h"
#include "shared/store/log_key.h"
#include "shared/upkeep/advice.h"

namespace redoubt {
namespace {

// No folder has it.
constexpr Home kDisowned{2, 2};

Home HomeOf(const DatabaseOptions& options, const NodeContext& node) {
  return {FolderMark(options.data_dir), Checksum(fmt::format("{}\n{}\n{}\n{}", options.data_dir.native(),
                                                             HostName(), node.name, node.address)) |
                                            1};
}

LogState LatestState(const Control& control, const DatabaseOptions& options) {
  try {
    SealedDisk disk = DataDisk(RealFileSystem(), options.data_dir, options.log_key);
    if (const auto state = AnalyzeLog(DataFolder{&disk, options.data_dir}.log())) return *state;
  } catch (const Error&) {
    // The copy may have been made while the log was written.
  }
  return control.log_state.empty() ? LogState() : DecodeLogState(control.log_state);
}

bool IsCopy(const Home& stored, const Home& now) {
  return stored.folder != 0 && stored.folder != now.folder && stored.place != now.place;
}

Error CopyRefusal(const DatabaseOptions& options, const std::string& of) {
  return {
      Fault::kRefused,
      fmt::format("{} is a copy of the data directory of {}, so it takes no part in that cluster",
                  Mention(options.data_dir.native()), Mention(of)),
      fmt::format(
          "if the node has moved here and the original is gone, run `redoubt adopt {0}`; for a drill, run "
          "`redoubt release {0}`, move that directory away, and serve the file as a new database without "
          "--follow, --etcd or --archive",
          DatabaseArguments(options.path, options.data_dir, options.log_key))};
}

}  // namespace

void RefuseCopy(const Control& control, const DatabaseOptions& options, const NodeContext& node) {
  if (control.database_id == 0 || !IsCopy(control.home, HomeOf(options, node))) return;
  const LogState stored = LatestState(control, options);
  const Membership& membership = stored.lineage->membership;
  const bool is_alone = control.owned_epoch != 0 && membership.members.size() <= 1 && control.holds.empty() &&
                        !membership.elects && !options.failover.in_use();
  if (is_alone && control.home != kDisowned) return;
  const auto own = std::ranges::find(membership.members, control.incarnation, &Member::incarnation);
  throw CopyRefusal(options, own == membership.members.end()
                                 ? "another node"
                                 : fmt::format("{}, at {}", own->name, own->address));
}

void SettleAtHome(Store& store, const DatabaseOptions& options, const NodeContext& node, Journal& journal) {
  const Home home = HomeOf(options, node);
  if (IsCopy(store.control().home, home))
    journal.Note(
        "copy",
        "this data directory is a copy, or has moved; no other node depends on it, so it goes on here");
  store.SettleAt(home);
}

Error DisownCopy(Store& store, const DatabaseOptions& options, const std::string& original) {
  store.SettleAt(kDisowned);
  return CopyRefusal(options, "the node at " + original);
}

}  // namespace redoubt
