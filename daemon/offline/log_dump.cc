#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "applier/history/commit_decoder.h"
#include "applier/history/commit_summary.h"
#include "daemon/offline/offline.h"
#include "daemon/offline/open_folder.h"
#include "daemon/offline/temporary_files.h"
#include "shared/base/log_output.h"
#include "shared/base/logging.h"
#include "shared/base/text.h"
#include "shared/log/log_queries.h"
#include "shared/log/page_change.h"

namespace redoubt {
namespace {

using Fields = nlohmann::ordered_json;

void DumpPages(const Record& record, Fields& fields) {
  Fields& pages = fields["pages"] = Fields::array();
  ForEachChangeIn(record, {}, [&](const PageChange& change) { pages.push_back(change.page); });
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
  fields["etcd"] = membership.elects && !membership.by_bucket;
  if (membership.by_bucket) fields["failover"] = "archive";
  for (const Member& member : membership.members) {
    fields["members"].push_back(
        {{"node", member.name}, {"address", member.address}, {"in_sync", member.in_sync}});
  }
}

void DumpChanges(const Record& record, Fields& fields) {
  CommitSummary summary;
  const bool is_whole = record.payload.starts_with('\0');
  if (is_whole) ChangeParser().Feed(record.payload, summary);
  fields["changes"] =
      is_whole ? summary.schema_changes() + summary.row_counts() : "a piece of a large change";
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

std::string LineOf(const std::string& lsa, std::string_view type, std::uint64_t bytes, const Fields& own,
                   bool json) {
  if (!json) return fmt::format("{:<16} {:<13}{}\n", lsa, type, ReadableText(own));
  Fields fields{{"lsa", lsa}, {"type", type}, {"bytes", bytes}};
  fields.update(own);
  return JsonText(fields) + '\n';
}

// Derives what the commits did, one after another. Where it cannot, it says so once and gives nothing.
class Summarizer {
 public:
  Summarizer(const OpenFolder& source, const Scratch& scratch)
      : history_{source.folder(), scratch, [&source] { return source.state(); }} {}

  CommitSummary Of(const Record& record) {
    const Commit commit = DecodeCommit(record);
    CommitSummary summary;
    if (commit.kind == CommitKind::kRebased) failed_ = false;
    if (failed_) return summary;
    try {
      if (!reader_) {
        const Commit previous = history_.CommitBy(record.lsa);
        if (commit.kind == CommitKind::kRebased || commit.lsa == history_.OldestCommit()->lsa) return summary;
        reader_.emplace(history_.folder.log(), history_.PlaceAfter(previous));
      }
      while (reader_->Next(commit.lsa)->lsa < commit.lsa) {
      }
      ChangeParser parser;
      decoder_.Tend(history_);
      decoder_.Decode(history_, *reader_, commit, Detail::kAbridged,
                      [&](RecordType, std::string_view payload) { parser.Feed(payload, summary); });
      return summary;
    } catch (const Error& error) {
      Say(Level::kWarning, {},
          fmt::format("rows and schema changes are not shown from {} on: {}", ToString(commit.position()),
                      error.what()));
      failed_ = true;
      reader_.reset();
      return {};
    }
  }

 private:
  const History history_;
  std::optional<TransactionReader> reader_;
  CommitDecoder decoder_;
  bool failed_ = false;
};

}  // namespace

void LogCommand(const LogSource& log_source, std::optional<EpochLsa> from, bool json) {
  const OpenFolder source(log_source, {from.transform([](EpochLsa position) { return position.lsa; })},
                          OpenFolder::Need::kRest);
  const LogState& state = source.state();
  if (from && (from->lsa > state.end.lsa || !state.lineage->Includes(*from))) {
    throw Error(Fault::kFailed, fmt::format("{} is not in this log, which ends at {}", ToString(*from),
                                            ToString(state.position())));
  }
  const LogFolder log = source.folder().log();
  LogReader reader(log, from ? from->lsa : log.Segments().front());
  Summarizer summarizer(source, TemporaryFilesFor(log_source));
  const Lsa stored_rows_end = EndOfFirstFormat(log, reader.position().lsa);
  std::string out;
  try {
    for (PackedRecord packed; reader.Next(state.end.lsa, packed);) {
      const Record record = Unpack(packed);
      const std::string lsa = ToString(state.lineage->Position(packed.end.lsa));
      const auto kind_of = [](RecordType type) { return kRecordKinds[static_cast<int>(type) - 1]; };
      if (record.type == RecordType::kCommit && record.lsa > stored_rows_end) {
        const CommitSummary summary = summarizer.Of(record);
        for (const auto& [type, text] : {std::pair{RecordType::kSchemaChange, summary.schema_changes()},
                                         {RecordType::kRowChange, summary.row_counts()}}) {
          if (!text.empty()) out += LineOf(lsa, kind_of(type).name, 0, {{"changes", text}}, json);
        }
      }
      Fields fields = Fields::object();
      kind_of(record.type).dump(record, fields);
      out += LineOf(lsa, kind_of(record.type).name, BytesBetween(packed.lsa, packed.end.lsa), fields, json);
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
