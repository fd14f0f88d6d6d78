#include "daemon/supervisor/archive_start.h"

#include <fmt/ranges.h>

#include <ranges>

#include "redoubt/v1/replication.pb.h"
#include "replica/standby/seed.h"
#include "shared/archive/archive_reader.h"
#include "shared/base/logging.h"
#include "shared/base/printed_command.h"
#include "shared/rpc/connection_failure.h"

namespace redoubt {
namespace {

std::expected<Peer, Error> Greet(const NodeContext& node, const std::string& address,
                                 const std::string& database) {
  try {
    const v1::Greeting own = ToGreeting({.database = database, .name = node.name, .address = node.address});
    return FromGreeting(node.connect(address)->Ask(method::kGreet, own, kSilenceMax));
  } catch (const Error& error) {
    return std::unexpected(error);
  }
}

// A lone node that cannot be greeted may be alive all the same, and must not be replaced then.
void RefuseIfAlive(const Workspace& work, const NodeContext& node, const std::shared_ptr<Archive>& archive,
                   const Lineage& restored, Lsa end) {
  const std::vector<Member>& members = restored.membership.members;
  if (members.size() != 1) return;
  const Member& original = members.front();
  std::string sign;
  if (original.address != node.address) {
    const auto answer = Greet(node, original.address, work.options.name);
    if (answer) return;
    if (std::string_view(answer.error().what()).contains(kOtherKey))
      sign = "a daemon with another key answers there";
  }
  if (sign.empty() && ArchiveReader(archive).stretches().back().to() > end)
    sign = "the archive has grown during the restore";
  if (sign.empty()) return;
  throw Error(Fault::kRefused,
              fmt::format("{}, at {}, seems to be running still, since {}", Mention(original.name),
                          original.address, sign),
              "stop it first or, to be its standby, take its cluster key and let this node reach it");
}

}  // namespace

std::shared_ptr<Archive> ArchiveToStartFrom(const DatabaseOptions& options, const NodeContext& node,
                                            std::shared_ptr<Cancellation> cancellation) {
  if (!options.follow.empty()) {
    if (const auto source = Greet(node, options.follow, options.name); source && source->is_primary)
      return nullptr;
  }
  if (auto archive = FindArchive(options.archive, options.name, cancellation)) return archive;
  if (options.create || !options.follow.empty() || IdentifyFile(options.path)) {
    Say(Level::kInfo, options.name,
        fmt::format("{} has no database of this name, so nothing is restored", options.archive.bucket.url));
    return nullptr;
  }
  const std::vector<ArchivePlace> others =
      ListPlaces(*OpenBucket(options.archive.bucket, std::move(cancellation)));
  const auto names = others | std::views::take(10) | std::views::transform(&ArchivePlace::database) |
                     std::ranges::to<std::vector>();
  throw Error(Fault::kRefused,
              fmt::format("{} does not exist, and {} has no database called {}", options.path.native(),
                          options.archive.bucket.url, Mention(options.name)),
              others.empty() ? "check both; --create starts an empty primary, and --follow a standby"
                             : fmt::format("it has {}, so give --database, or --create for an empty primary",
                                           Mention(fmt::to_string(fmt::join(names, ", ")))));
}

void RestoreNode(const Workspace& work, const ArchiveOptions& options, const NodeContext& node,
                 const std::shared_ptr<Archive>& archive) {
  try {
    const ReaderMark mark(archive);
    const ArchiveReader reader(archive);
    const ArchiveReader::Part part = reader.LastRestorable();
    const LogState& state = part.state;
    const Lsa end = reader.stretches().back().to();
    // Only an arbiter's record tells that none of the rest was acknowledged.
    if (part.rebase != Lsa() && !state.lineage->membership.elects)
      throw Error(Fault::kDamaged, "the snapshot that leads to it is missing");
    Seed seed(work, part.view->folder(), state, part.view->FileMode());
    RefuseIfAlive(work, node, archive, *state.lineage, end);
    seed.MoveIn();
    work.journal.Note("restore",
                      fmt::format("restored commit {} of {} from {}", ToString(state.commit.position()),
                                  FormatTime(state.commit.time), options.bucket.url));
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged) throw;
    throw Error(
        Fault::kRefused, fmt::format("the archive's last commit cannot be restored: {}", error.what()),
        fmt::format("`redoubt restore {} {} --database {} --archive-key {}` gives what there is, which "
                    "then needs a new --archive",
                    ShellWord(options.bucket.url), ShellWord(work.options.path.native()),
                    ShellWord(work.options.name), ShellWord(options.key.native())));
  }
}

}  // namespace redoubt
