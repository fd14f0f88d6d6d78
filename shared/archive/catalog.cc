#include "shared/archive/catalog.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <ranges>

namespace redoubt {
namespace {

// The hexadecimal numbers of a name with that suffix; none if it is of another kind.
std::vector<std::uint64_t> FieldsOfName(std::string_view name, std::string_view suffix) {
  if (!name.ends_with(suffix)) return {};
  std::vector<std::uint64_t> fields;
  for (const absl::string_view digits :
       absl::StrSplit(std::string(name.substr(0, name.size() - suffix.size())), '-')) {
    if (!absl::SimpleHexAtoi(digits, &fields.emplace_back())) return {};
  }
  return fields;
}

std::optional<LogObject> ParseLogName(const std::string& name) {
  const std::vector<std::uint64_t> fields = FieldsOfName(name, ".log");
  if (fields.size() != 8 || fields[1] == 0 || fields[1] > fields[0]) return std::nullopt;
  const LogObject object{{{fields[0] - fields[1]}, fields[5]},
                         {{fields[0]}, fields[6]},
                         Lsa::OfPage(fields[2]),
                         static_cast<std::uint32_t>(fields[3]),
                         fields[4],
                         WallTime(Duration(fields[7]))};
  return object.Name() == name && object.segment <= object.from.lsa ? std::optional(object) : std::nullopt;
}

std::optional<std::pair<ArchivedSnapshot, std::uint64_t>> ParsePartName(const std::string& name) {
  const std::vector<std::uint64_t> fields = FieldsOfName(name, ".snapshot");
  if (fields.size() != 9) return std::nullopt;
  const ArchivedSnapshot snapshot{{fields[0]},
                                  {fields[1]},
                                  Lsa::OfPage(fields[2]),
                                  static_cast<std::uint32_t>(fields[3]),
                                  fields[4],
                                  WallTime(Duration(fields[5])),
                                  fields[6],
                                  fields[7]};
  if (snapshot.PartName(fields[8]) != name || fields[8] >= snapshot.parts()) return std::nullopt;
  return std::pair(snapshot, fields[8]);
}

// Of those that reach `at` from before it: one that ends exactly there, and then the longest. Two writers
// of one epoch differ in their checksums, which keeps a trace on the branch where it began.
const LogObject* BestBefore(const std::vector<const LogObject*>& reaching, Lsa at,
                            const std::optional<LogPoint>& point) {
  const LogObject* best = nullptr;
  const auto rank = [&](const LogObject* each) { return std::pair(each->to == point, ~each->from.lsa.byte); };
  for (const LogObject* each : reaching) {
    if (point && each->to.lsa == at && each->to != *point) continue;
    if (best == nullptr || rank(each) > rank(best)) best = each;
  }
  return best;
}

void PlaceSnapshots(const Catalog& catalog, const Lineage& lineage, std::vector<Stretch>& stretches) {
  for (const auto& [snapshot, parts] : catalog.snapshots) {
    const auto stretch = std::ranges::lower_bound(stretches, snapshot.end, {}, &Stretch::to);
    if (stretch != stretches.end() && stretch->from() <= snapshot.segment &&
        parts.size() == snapshot.parts() &&
        snapshot.end <= ShareOfEpoch(lineage, snapshot.epoch, snapshot.epoch_id))
      stretch->snapshots.push_back(snapshot);
  }
}

}  // namespace

std::string LogObject::Name() const {
  return fmt::format("{:016x}-{:08x}-{:x}-{:x}-{:016x}-{:016x}-{:016x}-{:x}.log", to.lsa.byte, bytes(),
                     segment.page(), epoch, epoch_id, from.chain, to.chain,
                     static_cast<std::uint64_t>(time.time_since_epoch().count()));
}

std::string ArchivedSnapshot::PartName(std::uint64_t part) const {
  return fmt::format("{:016x}-{:x}-{:x}-{:x}-{:016x}-{:x}-{:x}-{:016x}-{:06x}.snapshot", end.byte, start.byte,
                     segment.page(), epoch, epoch_id,
                     static_cast<std::uint64_t>(time.time_since_epoch().count()), bytes, tag, part);
}

std::string NameOfClaim(std::uint32_t epoch) { return fmt::format("{:x}.claim", epoch); }

void Catalog::Add(const ListedObject& object) {
  if (const auto log = ParseLogName(object.name)) {
    logs[object.name] = *log;
  } else if (const auto part = ParsePartName(object.name)) {
    snapshots[part->first].insert(part->second);
  } else {
    if (object.name.starts_with(kReaderMark)) readers.insert(object.name);
    for (const std::uint64_t epoch : FieldsOfName(object.name, ".claim"))
      claimed_epoch = std::max(claimed_epoch, static_cast<std::uint32_t>(epoch));
    return;
  }
  sizes[object.name] = object.bytes;
}

void Catalog::Remove(const std::string& name) {
  logs.erase(name);
  readers.erase(name);
  const auto part = sizes.erase(name) != 0 ? ParsePartName(name) : std::nullopt;
  if (!part) return;
  snapshots[part->first].erase(part->second);
  if (snapshots[part->first].empty()) snapshots.erase(part->first);
}

Lsa ShareOfEpoch(const Lineage& lineage, std::uint32_t epoch, std::uint64_t epoch_id) {
  const auto found = std::ranges::lower_bound(lineage.epochs, epoch, {}, &Epoch::number);
  if (found == lineage.epochs.end() || found->id != epoch_id) return {};
  return found + 1 == lineage.epochs.end() ? Lsa::Max() : (found + 1)->start;
}

// It goes backwards, since an object names the checksum before it but not the one after.
std::vector<Stretch> Trace(const Catalog& catalog, const Lineage& lineage,
                           const std::optional<LogObject>& head) {
  std::vector<std::pair<Lsa, const LogObject*>> candidates;  // With how far each counts.
  for (const auto& [name, object] : catalog.logs) {
    const Lsa reach = std::min(object.to.lsa, ShareOfEpoch(lineage, object.epoch, object.epoch_id));
    if (reach > object.from.lsa) candidates.emplace_back(reach, &object);
  }
  std::ranges::stable_sort(candidates, {}, &std::pair<Lsa, const LogObject*>::first);

  std::vector<Stretch> stretches;
  std::vector<const LogObject*> reaching;
  std::optional<LogPoint> point = head.transform([](const LogObject& last) { return last.to; });
  bool continues = false;
  for (Lsa at = point ? point->lsa : Lsa::Max();;) {
    for (; !candidates.empty() && candidates.back().first >= at; candidates.pop_back())
      reaching.push_back(candidates.back().second);
    std::erase_if(reaching, [&](const LogObject* each) { return each->from.lsa >= at; });
    if (const LogObject* const best = BestBefore(reaching, at, point)) {
      if (!std::exchange(continues, true)) stretches.emplace_back();
      stretches.back().spans.push_back({*best, best->from.lsa, at});
      point = best->from;
      at = best->from.lsa;
    } else if (candidates.empty()) {
      break;
    } else {
      reaching.clear();
      continues = false;
      point.reset();
      at = candidates.back().first;
    }
  }
  std::ranges::reverse(stretches);
  for (Stretch& stretch : stretches) std::ranges::reverse(stretch.spans);
  PlaceSnapshots(catalog, lineage, stretches);
  return stretches;
}

std::vector<LogObject> UnusedLog(const Catalog& catalog, const std::vector<Stretch>& stretches) {
  std::set<std::pair<LogPoint, LogPoint>> used;
  for (const Stretch& stretch : stretches) {
    for (const Stretch::Span& span : stretch.spans) used.emplace(span.object.from, span.object.to);
  }
  std::vector<LogObject> unused;
  for (const LogObject& object : catalog.logs | std::views::values) {
    if (!used.contains({object.from, object.to})) unused.push_back(object);
  }
  return unused;
}

}  // namespace redoubt
