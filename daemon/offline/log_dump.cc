#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "applier/rows/codec.h"
#include "daemon/cli/command.h"
#include "daemon/offline/offline.h"
#include "daemon/offline/open_folder.h"
#include "shared/base/log_output.h"
#include "shared/log/page_change.h"

namespace redoubt {
namespace {

using Fields = nlohmann::ordered_json;

void DumpPages(const Record& record, Fields& fields) {
  Fields& pages = fields["pages"] = Fields::array();
  for (ByteReader changes(record.payload); !changes.empty();) pages.push_back(TakePageChange(changes).page);
}

void DumpCommit(const Record& record, Fields& fields) {
  const Commit commit = DecodeCommit(record);
  fields["time"] = FormatTime(commit.time);
  fields["merged"] = commit.kind == CommitKind::kMerged;
  fields["rebased"] = commit.kind == CommitKind::kRebased;
  fields["page_count"] = commit.page_count;
  fields["checksum"] = fmt::format("{:016x}", commit.checksum);
}

void DumpHeartbeat(const Record& record, Fields& fields) {
  const Heartbeat heartbeat = DecodeHeartbeat(record);
  fields["time"] = FormatTime(heartbeat.time);
  fields["node"] = heartbeat.node;
  fields["epoch"] = heartbeat.epoch;
  fields["beat"] = heartbeat.beat == Beat::kAlive  ? "alive"
                   : heartbeat.beat == Beat::kOpen ? "open"
                                                   : "step-down";
  if (!heartbeat.successor.empty()) fields["successor"] = heartbeat.successor;
}

void DumpMembership(const Record& record, Fields& fields) {
  ByteReader reader(record.payload);
  const Membership membership = TakeMembership(reader);
  fields["sync"] = membership.sync;
  fields["etcd"] = membership.elects;
  for (const Member& member : membership.members) {
    fields["members"].push_back(
        {{"node", member.name}, {"address", member.address}, {"in_sync", member.in_sync}});
  }
}

void DumpChanges(const Record& record, Fields& fields) {
  fields["changes"] = DescribeChanges(record.payload);
}

void DumpNothing(const Record& /*record*/, Fields& /*fields*/) {}

// In the order of RecordType.
constexpr struct {
  const char* name;
  void (*dump)(const Record&, Fields&);
} kRecordKinds[] = {
    {"segment-start", DumpNothing}, {"seal", DumpNothing},       {"page-change", DumpPages},
    {"commit", DumpCommit},         {"abort", DumpNothing},      {"heartbeat", DumpHeartbeat},
    {"membership", DumpMembership}, {"row-change", DumpChanges}, {"schema-change", DumpChanges},
};
static_assert(std::size(kRecordKinds) == static_cast<std::size_t>(kLastRecordType));

std::string JsonText(const Fields& value) {
  return value.dump(-1, ' ', false, Fields::error_handler_t::replace);
}

std::string ReadableText(const Fields& fields) {
  std::string text;
  for (const auto& [name, value] : fields.items()) {
    if (value == false) continue;
    text += ' ';
    text += name == "time" || name == "changes" ? value.get<std::string>()
            : value == true                     ? name
                                                : name + '=' + JsonText(value);
  }
  return Printable(text);
}

}  // namespace

void LogCommand(const Path& data_dir, std::optional<EpochLsa> from, bool json) {
  const OpenFolder source(data_dir);
  const LogState& state = source.state();
  if (from && (from->lsa > state.end.lsa || !state.lineage->Includes(*from))) {
    throw Error(Fault::kFailed, fmt::format("{} is not in this log, which ends at {}", ToString(*from),
                                            ToString(state.position())));
  }
  const LogFolder log = source.folder().log();
  LogReader reader(log, from ? from->lsa : log.Segments().front());
  std::string out;
  try {
    for (PackedRecord packed; reader.Next(state.end.lsa, packed);) {
      const auto& kind = kRecordKinds[static_cast<int>(packed.type()) - 1];
      const std::string lsa = ToString(state.lineage->Position(packed.end.lsa));
      Fields fields =
          json
              ? Fields{{"lsa", lsa}, {"type", kind.name}, {"bytes", BytesBetween(packed.lsa, packed.end.lsa)}}
              : Fields::object();
      kind.dump(Unpack(packed), fields);
      out += json ? JsonText(fields) : fmt::format("{:<16} {:<13}{}", lsa, kind.name, ReadableText(fields));
      out += '\n';
      if (out.size() >= 64 * kKiB) PrintResult(std::exchange(out, {}));
    }
  } catch (const Error&) {
    PrintResult(out);
    throw;
  }
  PrintResult(out);
  source.CheckEnd();
}

}  // namespace redoubt
