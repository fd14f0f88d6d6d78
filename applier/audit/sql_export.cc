#include "applier/audit/sql_export.h"

#include <utility>

#include "applier/audit/sql_writer.h"
#include "applier/rows/codec.h"
#include "shared/log/transaction_reader.h"

namespace redoubt {

std::uint64_t ExportSql(const LogFolder& log, Lsa from, Lsa to, const Path& file) {
  PendingFile output(*log.fs, file);
  std::string text =
      "-- Replay with: sqlite3 -bail -cmd '.dbconfig enable_trigger off' DATABASE < THIS_FILE\n";
  const auto write = [&](std::string_view more) {
    text += more;
    if (text.size() >= kMiB) output.Append(std::exchange(text, {}));
  };
  SqlWriter writer(write, 0, SqlWriter::Rowids::kOnlyKeys);
  ChangeParser parser;
  TransactionReader reader(log, from);
  std::uint64_t count = 0;
  for (const Commit* commit = nullptr; (commit = reader.Next(to)) != nullptr; ++count) {
    if (commit->kind == CommitKind::kRebased) {
      write(fmt::format("-- commit {} took the database file as it was, so its changes are not known\n",
                        ToString(commit->position())));
    }
    writer.Begin({.position = commit->position(),
                  .time = commit->time,
                  .kind = commit->kind == CommitKind::kMerged ? CommitMark::kMerged : CommitMark::kOrdinary});
    reader.ForEachRecord({RecordType::kRowChange, RecordType::kSchemaChange},
                         [&](const Record& record) { parser.Feed(record.payload, writer); });
    writer.Commit();
  }
  output.Append(text);
  output.Commit();
  return count;
}

}  // namespace redoubt
