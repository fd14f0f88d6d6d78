#include "daemon/supervisor/archive_start.h"

#include <fmt/ranges.h>

#include <ranges>

#include "redoubt/v1/replication.pb.h"
#include "replica/standby/seed.h"
#include "shared/archive/archive_reader.h"
#include "shared/base/printed_command.h"

namespace redoubt {
namespace {

bool HasLogToGive(const DatabaseOptions& options, const NodeContext& node) {
  try {
    const v1::Greeting own =
        ToGreeting({.database = options.name, .name = node.name, .address = node.address});
    return FromGreeting(node.connect(options.follow)->Ask(method::kGreet, own, kSilenceMax)).has_log();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::shared_ptr<Archive> ArchiveToStartFrom(const DatabaseOptions& options, const NodeContext& node,
                                            std::shared_ptr<Cancellation> cancellation) {
  if (!options.follow.empty() && HasLogToGive(options, node)) return nullptr;
  if (auto archive = FindArchive(options.archive, options.name, cancellation)) return archive;
  if (options.create || !options.follow.empty() || IdentifyFile(options.path)) return nullptr;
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

void RestoreNode(const Workspace& work, const ArchiveOptions& options,
                 const std::shared_ptr<Archive>& archive) {
  try {
    const ReaderMark mark(archive);
    const ArchiveReader::Part part = ArchiveReader(archive).Around({});
    if (part.gap) throw Error(*part.gap);
    const LogState& state = part.state;
    Seed(work, part.view->folder(), state, part.view->FileMode()).MoveIn();
    work.journal.Note("restore",
                      fmt::format("restored commit {} of {} from {}", ToString(state.commit.position()),
                                  FormatTime(state.commit.time), options.bucket.url));
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged && error.fault() != Fault::kNotKept) throw;
    throw Error(
        Fault::kRefused, fmt::format("the archive's last commit cannot be restored: {}", error.what()),
        fmt::format("`redoubt restore {} {} --database {} --archive-key {}` gives what there is, which "
                    "then needs a new --archive",
                    ShellWord(options.bucket.url), ShellWord(work.options.path.native()),
                    ShellWord(work.options.name), ShellWord(options.key.native())));
  }
}

}  // namespace redoubt
