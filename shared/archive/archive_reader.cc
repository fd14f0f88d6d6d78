#include "shared/archive/archive_reader.h"

#include <fmt/ranges.h>

#include <ranges>

#include "shared/base/outcome.h"
#include "shared/base/printed_command.h"
#include "shared/base/random.h"
#include "shared/log/log_queries.h"

namespace redoubt {
namespace {

std::string BranchId(std::uint64_t number) { return fmt::format("{:016x}", number); }

// The spans from that segment to the one that reaches `to`, with no snapshots.
Stretch Narrowed(const Stretch& stretch, Lsa segment, Lsa to) {
  Stretch part;
  for (const Stretch::Span& span : stretch.spans) {
    if (span.from >= segment && span.from < to) part.spans.push_back(span);
  }
  return part;
}

bool TimesAreInOrder(const Stretch& stretch) {
  auto times = stretch.spans |
               std::views::transform([](const Stretch::Span& span) { return span.object.time; }) |
               std::views::filter([](WallTime time) { return time != WallTime(); });
  return std::ranges::is_sorted(times) &&
         std::ranges::is_sorted(stretch.snapshots, {}, &ArchivedSnapshot::time);
}

}  // namespace

std::shared_ptr<Archive> FindArchive(const ArchiveOptions& options, const std::string& database,
                                     std::shared_ptr<Cancellation> cancellation) {
  const std::shared_ptr<Bucket> bucket = OpenBucket(options.bucket, std::move(cancellation));
  const std::vector<ArchivePlace> places = ListPlaces(*bucket, database);
  if (places.empty()) return nullptr;
  if (places.size() == 1) return std::make_shared<Archive>(options, bucket, places.front());
  std::vector<std::string> names;
  for (const ArchivePlace& place : places | std::views::take(10))
    names.push_back(database.empty() ? place.database : place.Folder());
  throw Error(Fault::kUsage,
              fmt::format("{} holds {} databases, such as {}", options.bucket.url, places.size(),
                          Mention(fmt::to_string(fmt::join(names, ", ")))),
              database.empty() ? "choose one with --database"
                               : "they have the same name, so move each folder to a prefix of its own");
}

ReaderMark::ReaderMark(std::shared_ptr<const Archive> archive)
    : archive_(std::move(archive)), task_(Lane::kArchiveLog, [this] { Renew(); }, [](const Error&) {}) {
  task_.RunHere();
}

ReaderMark::~ReaderMark() {
  task_.Stop();
  Remove(name_);
}

// The writer goes by when it first saw a name, and so needs no clock but its own.
void ReaderMark::Renew() {
  task_.WakeAfter(kLife / 6);
  try {
    const std::string name = archive_->Put(fmt::format("{}{:016x}", kReaderMark, RandomId()), "").name;
    Remove(std::exchange(name_, name));
  } catch (const Error&) {
    // The archive keeps a margin beyond its window for a reader that may not write.
  }
}

void ReaderMark::Remove(const std::string& name) const {
  try {
    if (!name.empty()) archive_->Remove({&name, 1});
  } catch (const Error&) {
    // The writer removes it in time.
  }
}

ArchiveReader::ArchiveReader(std::shared_ptr<const Archive> archive, const std::string& branch)
    : archive_(std::move(archive)) {
  // The last object may be joined with others between the listing and its reading.
  for (int listings = 1; !ChooseHead(branch); ++listings) {
    if (listings == 4)
      throw Error(Fault::kFailed, fmt::format("{} lists objects that it does not have", archive_->url()));
  }
  stretches_ = Trace(catalog_, lineage_, head_);
  if (branch.empty()) RefuseTie();
}

bool ArchiveReader::ChooseHead(const std::string& branch) {
  catalog_ = archive_->List();
  std::vector<LogObject> heads;
  for (const LogObject& object : catalog_.logs | std::views::values) {
    if (branch.empty() || branch == BranchId(object.epoch_id) || branch == BranchId(object.to.chain))
      heads.push_back(object);
  }
  if (heads.empty() && branch.empty())
    throw Error(Fault::kNotKept, fmt::format("{} has no log", archive_->url()));
  if (heads.empty()) {
    throw Error(Fault::kUsage, fmt::format("{} has no branch {}", archive_->url(), Mention(branch)),
                "verify the archive without --branch, which lists them");
  }
  std::ranges::stable_sort(heads, {}, &LogObject::epoch);
  head_ = heads.back();
  // If the last is damaged, another of its epoch has the same epochs, and what precedes it can be restored.
  std::optional<Error> damage;
  for (const LogObject& object : heads | std::views::reverse) {
    if (object.epoch_id != head_.epoch_id) continue;
    std::optional<Lineage> lineage;
    if (const std::optional<Error> loss = LossIn([&] { lineage = archive_->LineageOf(object); })) {
      damage = damage.value_or(*loss);
      continue;
    }
    if (lineage) lineage_ = *lineage;
    return lineage.has_value();
  }
  throw DamagedObject(*damage, head_.Name());
}

bool ArchiveReader::IsOnThisBranch(const LogObject& object) const {
  if (object.to.lsa > std::min(head_.to.lsa, ShareOfEpoch(lineage_, object.epoch, object.epoch_id)))
    return false;
  const std::unique_ptr<ArchiveView> view = LogFrom({object.to.lsa.byte - 1});
  bool contained = true;  // Where log is lost, nothing shows otherwise.
  if (view) std::ignore = LossIn([&] { contained = LogContains(view->folder().log(), head_.to, object.to); });
  return contained;
}

std::vector<LogObject> ArchiveReader::OtherHeads() const {
  std::set<LogPoint> passed = {head_.to};
  for (const LogObject& object : catalog_.logs | std::views::values) passed.insert(object.from);
  for (const Stretch& stretch : stretches_) {
    for (const Stretch::Span& span : stretch.spans) {
      if (span.whole()) passed.insert(span.object.to);
    }
  }
  std::vector<LogObject> heads;
  for (const LogObject& object : catalog_.logs | std::views::values) {
    if (passed.insert(object.to).second && !IsOnThisBranch(object)) heads.push_back(object);
  }
  return heads;
}

// An epoch's id stands for its furthest object, so a shorter branch of it goes by its checksum.
std::string ArchiveReader::DescribeBranch(const LogObject& head) const {
  const bool outrun = std::ranges::any_of(catalog_.logs | std::views::values, [&](const LogObject& other) {
    return other.epoch_id == head.epoch_id && other.to > head.to;
  });
  std::string writer;
  std::ignore = LossIn([&] {
    if (const auto lineage = archive_->LineageOf(head)) writer = " by " + Mention(lineage->current().primary);
  });
  return fmt::format("--branch {} ends at {}{}", BranchId(outrun ? head.to.chain : head.epoch_id),
                     ToString(EpochLsa{head.epoch, head.to.lsa}), writer);
}

std::vector<std::string> ArchiveReader::OtherBranches() const {
  std::vector<std::string> lines;
  for (const LogObject& head : OtherHeads()) lines.push_back(DescribeBranch(head));
  return lines;
}

void ArchiveReader::RefuseTie() const {
  const auto is_rival = [&](const LogObject& object) { return object.epoch == head_.epoch; };
  if (std::ranges::none_of(UnusedLog(catalog_, stretches_), is_rival)) return;
  std::vector<std::string> lines;
  for (const LogObject& head : OtherHeads() | std::views::filter(is_rival))
    lines.push_back(DescribeBranch(head));
  if (lines.empty()) return;
  throw Error(Fault::kRefused,
              fmt::format("two writers have each archived an epoch {} in {}", head_.epoch, archive_->url()),
              fmt::format("restore the one whose data is right: {}, and {}", DescribeBranch(head_),
                          fmt::join(lines, ", and ")));
}

std::string ArchiveReader::Ranges() const {
  std::vector<std::string> ranges;
  for (const Stretch& stretch : stretches_) {
    if (stretch.snapshots.empty()) continue;
    const ArchivedSnapshot& first = stretch.snapshots.front();
    ranges.push_back(fmt::format("from {} ({}) to {}", FormatTime(first.time),
                                 ToString(EpochLsa{first.epoch, first.end}),
                                 ToString(lineage_.Position(stretch.to()))));
  }
  return fmt::to_string(fmt::join(ranges, ", and "));
}

Error ArchiveReader::GapAfter(const Stretch& stretch) const {
  return {Fault::kDamaged,
          fmt::format("{} lacks the log from {} to {}: objects were removed, or that log was lost before it "
                      "was archived",
                      archive_->url(), ToString(lineage_.Position(stretch.to())),
                      ToString(lineage_.Position((&stretch + 1)->from())))};
}

ArchiveReader::Part ArchiveReader::Cut(const Start& start, bool to_the_end) const {
  const auto is_before = [&](const ArchivedSnapshot& snapshot) {
    return snapshot.end <= start.lsa.value_or(Lsa::Max()) &&
           snapshot.time <= start.time.value_or(WallTime::max());
  };
  const auto found = std::ranges::find_last_if(
      stretches_, [&](const Stretch& stretch) { return std::ranges::any_of(stretch.snapshots, is_before); });
  if (found.empty() && Ranges().empty()) {
    throw Error(
        Fault::kNotKept, fmt::format("{} has no whole snapshot with its log", archive_->url()),
        "let the daemon finish its first upload, or see whether a rule of the bucket removes objects");
  }
  if (found.empty() && to_the_end && start.time) {
    const auto oldest =
        std::ranges::find_if(stretches_, [](const Stretch& each) { return !each.snapshots.empty(); });
    return Cut({oldest->snapshots.front().end}, true);
  }
  if (found.empty()) {
    throw Error(Fault::kNotKept, fmt::format("{} does not reach back so far", archive_->url()),
                "the restorable range is " + Ranges());
  }
  const Stretch& stretch = found.front();
  std::span<const ArchivedSnapshot> snapshots = stretch.snapshots;
  Lsa to = stretch.to();
  // Where the clock has gone back, a time may lie anywhere.
  const bool placed = start.time ? TimesAreInOrder(stretch) : start.lsa || !to_the_end;
  if (placed) {
    const auto after = static_cast<std::size_t>(std::ranges::count_if(snapshots, is_before));
    if (!to_the_end && start.time && after < snapshots.size()) to = snapshots[after].end;
    if (!to_the_end && start.lsa) to = std::min(to, Lsa{start.lsa->byte + 1});
    if (!to_the_end) snapshots = snapshots.first(after);
    // One more, in case that one is damaged.
    snapshots = snapshots.subspan(after - std::min<std::size_t>(after, 2));
  }
  Stretch part = Narrowed(stretch, std::ranges::min(snapshots, {}, &ArchivedSnapshot::segment).segment, to);
  part.snapshots.assign(snapshots.begin(), snapshots.end());
  Part opened = Open(std::move(part));
  if (opened.state.end.lsa != stretch.to()) return opened;
  opened.is_latest = &stretch == &stretches_.back();
  if (!opened.is_latest) opened.gap = GapAfter(stretch);
  return opened;
}

ArchiveReader::Part ArchiveReader::LastRestorable() const {
  Part part = Around({});
  if (part.gap) throw Error(*part.gap);
  while (part.state.base > stretches_.back().snapshots.back().start) {
    part.rebase = part.state.base;
    part.state = AnalyzeLog(part.view->folder().log(), {part.rebase.byte - 1}).value_or(LogState());
  }
  return part;
}

ArchiveReader::Part ArchiveReader::Open(Stretch part) const {
  for (Part opened;;) {
    opened.view = std::make_unique<ArchiveView>(archive_, lineage_, part);
    const std::optional<Error> damage = LossIn([&] { opened.state = opened.view->State(); });
    if (!damage) return opened;
    const auto damaged = opened.view->damaged();
    const auto first = std::ranges::find_if(
        part.spans, [&](const Stretch::Span& span) { return damaged.contains(span.object.Name()); });
    if (first == part.spans.end()) throw Error(*damage);
    opened.gap = damage;
    opened.damaged_object = first->object.Name();
    std::erase_if(part.snapshots,
                  [&](const ArchivedSnapshot& snapshot) { return snapshot.end > first->from; });
    if (part.snapshots.empty()) throw DamagedObject(*damage, opened.damaged_object);
    part.spans.erase(first, part.spans.end());
  }
}

std::unique_ptr<ArchiveView> ArchiveReader::LogFrom(Lsa lsa) const {
  const auto stretch = std::ranges::upper_bound(stretches_, lsa, {}, &Stretch::to);
  if (stretch == stretches_.end()) return nullptr;
  const Lsa segment = std::ranges::upper_bound(stretch->spans, lsa, {}, &Stretch::Span::to)->object.segment;
  if (lsa < stretch->from() || segment < stretch->from()) return nullptr;
  return std::make_unique<ArchiveView>(archive_, lineage_, Narrowed(*stretch, segment, Lsa::Max()));
}

}  // namespace redoubt
