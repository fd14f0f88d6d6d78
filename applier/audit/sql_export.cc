#include "applier/audit/sql_export.h"

#include <utility>

#include "applier/audit/conflict_checks.h"
#include "applier/history/commit_decoder.h"
#include "applier/rows/filter/filtered_sink.h"
#include "applier/rows/text.h"
#include "shared/base/outcome.h"
#include "shared/log/log_queries.h"

namespace redoubt {
namespace {

struct Exported {
  std::uint64_t count = 0;
  bool whole = true;
};

Exported ExportCommits(const History& history, Lsa from, Lsa to, CommitSink& sink,
                       const CommitDecoder::Preview& preview,
                       const std::function<void(const std::string&)>& remark) {
  ChangeParser parser;
  TransactionReader reader(history.folder.log(), from);
  CommitDecoder decoder;
  // Format 1 may have page changes that cannot be replayed, and then its own rows are all that tells.
  const Lsa stored_rows_end = EndOfFirstFormat(history.folder.log(), from);
  const auto feed = [&](RecordType, std::string_view payload) { parser.Feed(payload, sink); };
  Exported exported;
  for (const Commit* commit = nullptr; (commit = reader.Next(to)) != nullptr; ++exported.count) {
    const std::string name = ToString(commit->position());
    if (commit->kind == CommitKind::kRebased)
      remark(fmt::format("commit {} took the database file as it was, so its changes are not known", name));
    sink.Begin({.position = commit->position(),
                .time = commit->time,
                .kind = commit->kind == CommitKind::kMerged ? CommitMark::kMerged : CommitMark::kOrdinary});
    const std::optional<Error> loss = LossIn([&] {
      if (commit->lsa <= stored_rows_end) {
        reader.ForEachRecord({RecordType::kRowChange, RecordType::kSchemaChange},
                             [&](const Record& record) { feed(record.type, record.payload); });
      } else {
        decoder.Decode(history, reader, *commit, Detail::kWhole, feed, preview);
      }
    });
    if (loss) {
      remark(fmt::format("commit {} and all after it cannot be read: {}", name, loss->what()));
      return {exported.count, false};
    }
    sink.Commit();
  }
  return exported;
}

}  // namespace

std::uint64_t ExportSql(const History& history, Lsa from, Lsa to, const Path& file) {
  PendingFile output(*history.folder.fs, file);
  std::string text =
      "-- Replay with: sqlite3 -bail -cmd '.dbconfig enable_trigger off' DATABASE < THIS_FILE\n"
      "-- It stops at the first conflict. To force a change through, delete its check: the INSERT INTO "
      "temp.\n"
      ".bail on\n";
  const auto write = [&](std::string_view more) {
    text += more;
    if (text.size() >= kMiB) output.Append(std::exchange(text, {}));
  };
  SqlWriter writer(write, 0, SqlWriter::Rowids::kOnlyKeys);
  ConflictChecks checks(writer);
  const Exported exported =
      ExportCommits(history, from, to, checks, std::bind_front(&ConflictChecks::Preview, &checks),
                    [&](const std::string& remark) { write("-- " + OnOneLine(remark) + "\n"); });
  output.Append(text);
  output.Commit();
  return exported.count;
}

bool CanExportSql(const History& history, Lsa from, Lsa to) {
  IgnoringSink nowhere;
  return ExportCommits(history, from, to, nowhere, {}, [](const std::string&) {}).whole;
}

}  // namespace redoubt
