#include <gmock/gmock.h>

#include "applier/rows/filter/filtered_sink.h"
#include "applier/rows/filter/foresight.h"

namespace redoubt {
namespace {

using Texts = std::vector<std::string>;

// It has the key `id`, and these columns.
TableOutline Table(const std::string& name, const Texts& columns) {
  TableOutline table{.name = name, .columns = {{"id", ColumnOutline::kKey | ColumnOutline::kCommonplace}}};
  for (const std::string& column : columns) table.columns.push_back({column});
  return table;
}

TableOutline Cards(const std::string& name) { return Table(name, {"pan", "holder", "expiry"}); }
TableOutline Notes(const std::string& name) { return Table(name, {"title", "body"}); }
TableOutline Users(const std::string& name, const std::string& secret = "hash") {
  return Table(name, {"email", secret, "city"});
}

TableStep Alter(const TableOutline& before, const TableOutline& after) { return {before, after, true}; }
TableStep Make(const TableOutline& table) { return {std::nullopt, table}; }
TableStep Drop(const TableOutline& table) { return {table, std::nullopt}; }

Verdicts AtTheStart(const FilterOptions& options) {
  Verdicts verdicts(TableFilter::Read(options));
  verdicts.Reconcile({Cards("cards"), Notes("notes"), Users("users")}, Rigor::kStrongSigns);
  return verdicts;
}

// The tables that pass, each with the columns that it lacks: "users-hash".
Texts Passing(const Verdicts& verdicts, const Names& tables) {
  Texts passing;
  for (const std::string& table : tables) {
    if (!verdicts.Passes(table, table)) continue;
    passing.push_back(table);
    for (const std::string& column : verdicts.HiddenColumns(table)) passing.back() += "-" + column;
  }
  return passing;
}

TEST(FilterRenames, ExclusionsFollowTablesAndColumns) {
  const FilterOptions no_cards{.exclude = {"cards"}}, no_hash{.exclude = {"cards,users.hash"}};
  const Migration to_wallet = {Alter(Cards("cards"), Cards("wallet"))};
  const struct {
    const char* rule;
    FilterOptions filter;
    std::vector<Migration> commits;
    Texts passing;
  } cases[] = {
      {"an excluded table stays so under a new name", no_cards, {to_wallet}, {"notes", "users"}},
      {"and under the next, in any case",
       no_cards,
       {to_wallet, {Alter(Cards("wallet"), Cards("Purse"))}},
       {"notes", "users"}},
      {"also out of a pattern", {.exclude = {"card*"}}, {to_wallet}, {"notes", "users"}},
      {"including the new name is not enough",
       {.include = {"wallet,notes"}, .exclude = {"cards"}},
       {to_wallet},
       {"notes"}},
      {"allowing it is",
       {.exclude = {"cards"}, .allow = {"wallet"}},
       {to_wallet},
       {"notes", "users", "wallet"}},
      {"another table is renamed freely",
       no_cards,
       {{Alter(Notes("notes"), Notes("memos"))}},
       {"memos", "users"}},
      {"a table that has had an excluded name stays excluded",
       {.exclude = {"cards,_*"}},
       {{Alter(Notes("notes"), Notes("_notes"))}, {Alter(Notes("_notes"), Notes("notes"))}},
       {"users"}},
      {"trading names with an excluded table hides both",
       no_cards,
       {{Alter(Cards("cards"), Cards("notes")), Alter(Notes("notes"), Notes("cards"))}},
       {"users"}},
      {"a rebuild under another name is followed",
       no_cards,
       {{Make(Cards("draft"))}, {Drop(Cards("cards"))}, {Alter(Cards("draft"), Cards("wallet"))}},
       {"notes", "users"}},
      {"a draft that only looked suspect passes once it takes its table's name",
       no_cards,
       {{Make(Notes("notes_for_cards"))},
        {Drop(Notes("notes"))},
        {Alter(Notes("notes_for_cards"), Notes("notes"))}},
       {"notes", "users"}},
      {"an inclusion goes by the present name",
       {.include = {"notes,people"}},
       {{Alter(Notes("notes"), Notes("memos")), Alter(Users("users"), Users("people"))}},
       {"people"}},
      {"an excluded column goes with its table",
       no_hash,
       {{Alter(Users("users"), Users("people"))}},
       {"notes", "people-hash"}},
      {"and stays so under a new name",
       no_hash,
       {{Alter(Users("users"), Users("users", "digest"))}},
       {"notes", "users-digest"}},
      {"even if both change, one after the other",
       no_hash,
       {{Alter(Users("users"), Users("people"))}, {Alter(Users("people"), Users("people", "digest"))}},
       {"notes", "people-digest"}},
  };
  for (const auto& c : cases) {
    for (const bool restarts : {false, true}) {
      Verdicts verdicts = AtTheStart(c.filter);
      Names tables = {"cards", "notes", "users"};
      for (const Migration& migration : c.commits) {
        verdicts.Observe(migration, Rigor::kAllSigns);
        for (const TableStep& step : migration) {
          if (step.before) tables.erase(step.before->name);
        }
        for (const TableStep& step : migration) {
          if (step.after) tables.insert(step.after->name);
        }
        if (restarts)
          verdicts = Verdicts(verdicts.filter(), FilterMemory::Decode(verdicts.memory().Encode()));
      }
      EXPECT_EQ(Passing(verdicts, tables), c.passing) << c.rule << (restarts ? ", across restarts" : "");
    }
  }
}

TEST(FilterRenames, ARenamedTableIsReportedWithItsRemedy) {
  Verdicts verdicts = AtTheStart({.exclude = {"cards"}});
  EXPECT_THAT(verdicts.Reports(), testing::IsEmpty());
  verdicts.Observe({Alter(Cards("cards"), Cards("Wallet"))}, Rigor::kAllSigns);
  EXPECT_THAT(verdicts.Reports(), testing::ElementsAre(testing::MatchesRegex(
                                      "Wallet stays excluded, since it was called cards.*--allow Wallet")));
}

TEST(FilterRenames, ARenameThatWentUnseenIsStillFollowed) {
  Verdicts verdicts = AtTheStart({.exclude = {"cards"}});
  verdicts.Reconcile({Cards("wallet"), Notes("notes"), Users("users")}, Rigor::kAllSigns);
  EXPECT_EQ(Passing(verdicts, {"notes", "users", "wallet"}), (Texts{"notes", "users"}));
}

TEST(FilterRenames, AnExclusionHoldsBeforeTheTableGotItsName) {
  const TableFilter filter = TableFilter::Read({.exclude = {"cards"}});
  const std::vector<Migration> history = {{Make(Cards("wallet")), Make(Notes("notes"))},
                                          {Alter(Cards("wallet"), Cards("cards"))}};
  Verdicts verdicts(filter);
  verdicts.Expect(FindForerunners(filter, {Cards("cards"), Notes("notes")}, history).front());
  verdicts.Observe(history.front(), Rigor::kAllSigns);
  EXPECT_EQ(Passing(verdicts, {"notes", "wallet"}), Texts{"notes"});
}

class SqlRecorder : public ChangeSink {
 public:
  void Schema(const SchemaChange& change) override { sql.push_back(change.sql); }
  void Table(const TableLayout&) override {}
  void Row(const RowChange&) override { sql.emplace_back("row"); }

  Texts sql;
};

TEST(FilterRenames, AReaderFollowsDropsOrCopiesARenamedTable) {
  const struct {
    const char* rule;
    FilterOptions filter;
    Texts sql;
    Names to_copy;
  } cases[] = {
      {"within the chosen names", {.include = {"notes,memos"}}, {"rename", "row"}, {}},
      {"out of them", {.include = {"notes"}}, {"DROP TABLE IF EXISTS \"notes\""}, {}},
      {"into them", {.include = {"memos"}}, {}, {"memos"}},
      {"outside them", {.include = {"users"}}, {}, {}},
      {"into an excluded name", {.exclude = {"memos"}}, {"DROP TABLE IF EXISTS \"notes\""}, {}},
      {"out of an excluded name", {.exclude = {"notes"}}, {}, {}},
      {"into an allowed name", {.exclude = {"notes"}, .allow = {"memos"}}, {}, {"memos"}},
  };
  for (const auto& c : cases) {
    Verdicts verdicts = AtTheStart(c.filter);
    SqlRecorder reader;
    FilteredSink sink(verdicts, reader);
    sink.Outline(EncodeMigration({Alter(Notes("notes"), Notes("memos"))}));
    sink.Schema({.action = SchemaChange::kRename,
                 .name = "memos",
                 .sql = "rename",
                 .former_name = "notes",
                 .former_subject = "notes",
                 .subject = "memos"});
    const TableLayout layout{.name = "memos"};
    sink.Table(layout);
    sink.Row({RowAction::kInsert});
    EXPECT_EQ(sink.EndCommit().to_copy, c.to_copy) << c.rule;
    EXPECT_EQ(reader.sql, c.sql) << c.rule;
  }
}

}  // namespace
}  // namespace redoubt
