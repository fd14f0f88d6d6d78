#include "replica/tables/left_behind.h"

#include "applier/rows/statement.h"
#include "applier/rows/text.h"
#include "shared/base/compression.h"
#include "shared/base/printed_command.h"

namespace redoubt {

LeftBehind FindLeftBehind(const Path& replica, const std::vector<KnownObjects::Object>& released,
                          const Verdicts& verdicts) {
  LeftBehind left;
  if (released.empty()) return left;
  try {
    Connection connection(replica, SQLITE_OPEN_READONLY);
    sqlite3_busy_timeout(connection.get(), 1000);
    std::map<std::string, std::uint64_t> definitions;
    for (Statement row(connection, "SELECT name, sql FROM sqlite_schema WHERE type = 'table'"); row.Next();)
      definitions[FoldName(row.Text(0))] = Checksum(row.Text(1));

    for (const KnownObjects::Object& table : released) {
      // Under another definition, it is the user's own.
      const auto found = definitions.find(FoldName(table.name));
      if (found == definitions.end() || (table.definition != 0 && table.definition != found->second))
        continue;
      const bool hidden = verdicts.Hides(table.name) || verdicts.Hides(table.subject) ||
                          verdicts.filter().exclude.MatchColumnsOf(FoldName(table.name));
      if (!hidden && table.name != table.subject) continue;
      left.remarks.push_back(Mention(fmt::format("{} is {}, but its old rows are still here", table.name,
                                                 hidden ? "excluded or withheld" : "no longer included")));
      if (!hidden || !left.problem.empty()) continue;
      const std::string sql = "PRAGMA secure_delete = ON; DROP TABLE " +
                              QuoteName(verdicts.Hides(table.subject) ? table.subject : table.name);
      left.problem = fmt::format("{}; run `sqlite3 -cmd '.timeout 10000' {} {}`", left.remarks.back(),
                                 ShellWord(replica.native()), ShellWord(sql));
    }
  } catch (const Error& error) {
    left.problem = fmt::format("it cannot be told whether excluded tables are still here: {}", error.what());
  }
  return left;
}

}  // namespace redoubt
