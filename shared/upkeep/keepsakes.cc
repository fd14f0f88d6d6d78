#include "shared/upkeep/keepsakes.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "shared/upkeep/advice.h"

namespace redoubt {
namespace {

struct Kind {
  std::string_view suffix, what;
};
// In the order of Upheavals.
constexpr std::array<Kind, 2> kKinds = {
    {{"-before-large-change", "the large change"}, {"-before-gap", "the gap"}}};

void LinkInto(FileSystem& fs, const Path& folder, const std::vector<Path>& files) {
  fs.MakeFolder(folder);
  for (const Path& file : files) {
    if (::link(file.c_str(), (folder / file.filename()).c_str()) != 0)
      throw SystemError("link", file.native());
  }
  fs.SyncFolder(folder);
}

void Save(const Workspace& work, const Kind& kind, const Upheaval& upheaval, const Snapshot& snapshot) {
  const DataFolder& own = work.store.folder();
  FileSystem& fs = work.store.fs();
  std::vector<Path> segments;
  const Lsa first = own.log().SegmentOf(snapshot.start);
  for (const Lsa start : own.log().Segments()) {
    if (start >= first && start < upheaval.before) segments.push_back(own.log().SegmentPath(start));
  }
  const DataFolder draft{&fs, work.store.NewScratchPath("keepsake")};
  const Path kept = NewDatedFolder(fs, own.history()).native() + std::string(kind.suffix);
  const std::vector<std::string> earlier = fs.List(own.history());
  try {
    LinkInto(fs, draft.snapshots().path, {snapshot.path});
    LinkInto(fs, draft.log().path, segments);
    fs.MakeFolder(own.history());
    fs.Rename(draft.path, kept);
  } catch (const Error&) {
    fs.Remove(draft.path);
    throw;
  }
  fs.SyncFolder(own.history());
  work.store.ages().NoteHistory(kept.filename(), work.store.ages().Of(upheaval.commit));
  for (const std::string& name : earlier) {
    if (name.ends_with(kind.suffix)) fs.Remove(own.history() / name);
  }
  const std::shared_ptr<const Lineage> lineage = work.store.Summarize().log.lineage;
  work.journal.Note(
      "window",
      fmt::format("the state before {} at {} is kept: `redoubt restore {} {} --to-lsa {}{}` gives it",
                  kind.what, ToString(lineage->Position(upheaval.commit)), ShellWord(kept.native()),
                  ShellWord(work.options.path.native() + "." + kept.filename().native()),
                  ToString(lineage->Position(upheaval.before)), LogKeyArgument(work.options.log_key)));
}

}  // namespace

bool IsKeepsake(std::string_view name) {
  return std::ranges::any_of(kKinds, [&](const Kind& kind) { return name.ends_with(kind.suffix); });
}

void SaveKeepsakes(const Workspace& work, const RetentionFacts& facts, const RetentionPlan& plan) {
  const Upheavals upheavals = work.store.ages().upheavals();
  for (std::size_t kind = 0; kind < kKinds.size(); ++kind) {
    const Upheaval& upheaval = upheavals[kind];
    const auto source =
        std::find_if(facts.snapshots.rbegin(), facts.snapshots.rend(),
                     [&](const KeptSnapshot& kept) { return kept.snapshot.end.lsa <= upheaval.before; });
    // The newest snapshot goes only when nothing else is left to free.
    if (source == facts.snapshots.rend() || source == facts.snapshots.rbegin() ||
        source->snapshot.start >= plan.snapshots_from ||
        work.store.ages().Of(upheaval.commit) >= work.options.retain)
      continue;
    try {
      Save(work, kKinds[kind], upheaval, source->snapshot);
    } catch (const Error& error) {
      work.journal.Note(
          "window", fmt::format("the state before {} cannot be kept: {}", kKinds[kind].what, error.what()));
    }
  }
}

}  // namespace redoubt
