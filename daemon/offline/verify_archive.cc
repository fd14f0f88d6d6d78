#include <ranges>

#include "applier/redo/rebuild.h"
#include "daemon/offline/offline.h"
#include "daemon/offline/temporary_files.h"
#include "shared/base/outcome.h"
#include "shared/base/text.h"

namespace redoubt {
namespace {

// Returns what is wrong with any of them. One that has gone meanwhile was joined with others, or was not
// whole.
std::vector<std::string> CheckEveryObject(const std::shared_ptr<Archive>& archive, const Catalog& catalog,
                                          const Progress& progress) {
  constexpr std::size_t kAtOnce = 8;
  const std::uint64_t total = std::ranges::fold_left(catalog.sizes | std::views::values, 0ULL, std::plus());
  std::uint64_t done = 0;
  Downloads downloads(archive);
  for (const auto batch : catalog.sizes | std::views::chunk(kAtOnce)) {
    for (const auto& [name, bytes] : batch) downloads.Start(name, kArchivedPieceBytes);
    for (const auto& [name, bytes] : batch) {
      std::ignore = LossIn([&] { downloads.Get(name, kArchivedPieceBytes); });
      progress("checking the objects", done += bytes, total);
    }
  }
  return downloads.damaged() | std::views::values | std::ranges::to<std::vector>();
}

}  // namespace

void VerifyArchiveCommand(const LogSource& source) {
  const std::shared_ptr<Archive> archive = source.RequireArchive();
  const ReaderMark mark(archive);
  const ArchiveReader reader(archive, source.branch);
  const Progress progress = ProgressOnTerminal();
  std::vector<std::string> errors = CheckEveryObject(archive, reader.catalog(), progress);
  for (const Stretch& stretch : reader.stretches()) {
    if (&stretch != &reader.stretches().back()) errors.emplace_back(reader.GapAfter(stretch).what());
  }
  // Part 0 goes up last and is removed first.
  for (const auto& [snapshot, parts] : reader.catalog().snapshots) {
    if (parts.contains(0) && parts.size() < snapshot.parts())
      errors.push_back(
          fmt::format("the snapshot at {} has lost parts", ToString(EpochLsa{snapshot.epoch, snapshot.end})));
  }
  Commit last;
  const std::optional<Error> loss = LossIn([&] {
    const ArchiveReader::Part part = reader.Around({});
    last = part.state.commit;
    const Scratch scratch = TemporaryFilesFor(source);
    const auto copy = OpenNamelessFile(*scratch.fs, scratch.folder);
    Rebuild(part.view->folder(), last, *copy, {.progress = progress});
  });
  if (loss && !std::ranges::contains(errors, loss->what())) errors.emplace_back(loss->what());

  std::vector<std::string> lines = errors;
  if (errors.empty()) {
    lines.push_back(fmt::format("all {} objects are sound, and commit {} of {} was restored from them",
                                reader.catalog().sizes.size(), ToString(last.position()),
                                FormatTime(last.time)));
    lines.push_back("the restorable range is " + reader.Ranges());
  }
  for (const std::string& branch : reader.OtherBranches()) lines.push_back("an abandoned history: " + branch);
  for (const std::string& line : lines) PrintResult(Printable(line) + '\n');
  if (errors.empty()) return;
  throw Error(Fault::kDamaged, "damage was found",
              "the primary replaces what its own drill or survey finds, as far as it still has that");
}

}  // namespace redoubt
