#include "shared/archive/plans.h"

#include <algorithm>

namespace redoubt {
namespace {

// `closed`: no later object can join these.
void ChooseJoin(std::vector<LogObject> run, bool closed, std::vector<std::vector<LogObject>>& joins) {
  if (run.empty()) return;
  const Lsa end = run.back().to.lsa;
  const auto is_small = [&](const LogObject& each) {
    return 4 * each.bytes() <= BytesBetween(each.to.lsa, end);
  };
  const auto first = std::ranges::find_if(run, is_small);
  if (!closed || run.size() < 4) run.erase(run.begin(), first);
  if (run.size() >= (closed ? 4 : kObjectsWorthJoining)) joins.push_back(std::move(run));
}

}  // namespace

// A run stays within one epoch, since an abandoned branch can use only the objects of its own epochs.
std::vector<std::vector<LogObject>> PlanJoins(const std::vector<Stretch>& stretches) {
  std::vector<std::vector<LogObject>> joins;
  for (const Stretch& stretch : stretches) {
    std::vector<LogObject> run;
    for (const Stretch::Span& span : stretch.spans) {
      const LogObject& object = span.object;
      const bool fits = !run.empty() && span.whole() && object.segment == run.front().segment &&
                        object.epoch_id == run.front().epoch_id &&
                        BytesBetween(run.front().from.lsa, object.to.lsa) <= kArchivedPieceBytes;
      if (!fits) ChooseJoin(std::exchange(run, {}), true, joins);
      if (span.whole()) run.push_back(object);
    }
    ChooseJoin(std::move(run), false, joins);
  }
  return joins;
}

bool IsReplaced(const LogObject& object, const std::vector<Stretch>& stretches) {
  const auto stretch = std::ranges::lower_bound(stretches, object.to.lsa, {}, &Stretch::to);
  if (stretch == stretches.end() || stretch->from() > object.from.lsa) return false;
  return std::ranges::lower_bound(stretch->spans, object.to.lsa, {}, &Stretch::Span::to)->object.epoch <=
         object.epoch;
}

std::vector<std::string> PlanPruning(const Catalog& catalog, const std::vector<Stretch>& stretches,
                                     const std::function<bool(Lsa)>& is_old) {
  std::optional<ArchivedSnapshot> base;  // The window's first commit is restored from it.
  for (const Stretch& stretch : stretches) {
    for (const ArchivedSnapshot& snapshot : stretch.snapshots) {
      if (is_old(snapshot.end)) base = snapshot;
    }
  }
  if (!base) return {};
  Lsa log_from = base->segment;
  std::vector<std::string> names;
  for (const auto& [snapshot, parts] : catalog.snapshots) {
    if (snapshot.end >= base->end) {
      log_from = std::min(log_from, snapshot.segment);
      continue;
    }
    for (const std::uint64_t part : parts) names.push_back(snapshot.PartName(part));
  }
  for (const auto& [name, object] : catalog.logs) {
    if (object.to.lsa <= log_from) names.push_back(name);
  }
  return names;
}

}  // namespace redoubt
