#include <fmt/format.h>

#include "applier/redo/rebuild.h"
#include "daemon/offline/offline.h"
#include "shared/base/text.h"
#include "shared/fs/access.h"

namespace redoubt {
namespace {

void CheckOutputIsFree(const Path& output) {
  for (const char* suffix : {"", "-wal", "-shm", "-journal", ".partial"}) {
    const Path path = output.native() + suffix;
    if (std::error_code code; !std::filesystem::exists(std::filesystem::symlink_status(path, code))) continue;
    throw Error(Fault::kRefused, fmt::format("{} already exists", path.native()),
                "move it away, or choose another output; --in-place restores a primary's own file");
  }
}

// With no moment named, an earlier commit is better than none.
Chosen RebuildLatest(const OpenFolder& source, const Commit& last, File& output,
                     const RebuildOptions& options) {
  Chosen chosen{last};
  std::optional<Error> damage = source.DamageAtEnd();
  try {
    Rebuild(source.folder(), chosen.commit, output, options);
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged && error.fault() != Fault::kNotKept) throw;
    const std::optional<Commit> good = FindLastGoodCommit(source.folder(), chosen.commit, output, options);
    if (!good) throw;
    Rebuild(source.folder(), *good, output, options);
    chosen.commit = *good;
    damage = error;
  }
  if (damage) {
    chosen.remark = Printable(fmt::format("this is the last good commit, and later ones may be missing: {}",
                                          damage->what())) +
                    '\n';
  }
  return chosen;
}

}  // namespace

Progress ProgressOnTerminal() {
  const auto meter =
      std::make_shared<ProgressMeter>([](const std::string& line) { fmt::print(stderr, "{}\n", line); });
  return std::bind_front(&ProgressMeter::Report, meter);
}

void RestoreCommand(const LogSource& from, const Path& output, const Moment& moment) {
  ArchiveReader::Start start{.time = moment.time};
  if (moment.lsa) start.lsa = moment.lsa->lsa;
  if (moment.before) start.lsa = Lsa{std::max<std::uint64_t>(moment.before->lsa.byte, 1) - 1};
  const OpenFolder source(from, start, OpenFolder::Need::kMoment);
  CheckOutputIsFree(output);
  Chosen chosen = ChooseCommit(source, moment);

  const RebuildOptions options{.progress = ProgressOnTerminal()};
  PendingFile file(RealFileSystem(), output);
  if (moment.choices() == 0) {
    chosen = RebuildLatest(source, chosen.commit, file.file(), options);
  } else {
    Rebuild(source.folder(), chosen.commit, file.file(), options);
  }
  AdoptPermissions(file, output, source.FileMode());
  if (IdentifyFile(output))
    throw Error(Fault::kRefused, fmt::format("{} has been made meanwhile", output.native()),
                "choose another output");
  file.Commit();
  PrintResult(fmt::format("restored commit {} of {}: {}, checksum verified\n{}",
                          ToString(chosen.commit.position()), FormatTime(chosen.commit.time),
                          FormatSize(chosen.commit.database_bytes()), chosen.remark));
}

}  // namespace redoubt
