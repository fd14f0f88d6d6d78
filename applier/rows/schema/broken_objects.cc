#include "applier/rows/schema/broken_objects.h"

#include <fmt/format.h>

#include <algorithm>

#include "applier/rows/schema/scratch.h"
#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/statement.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

void MakeIfPossible(Connection& scratch, const SchemaObject& object) {
  try {
    RunWithStandIns(scratch, object.sql);
  } catch (const SqliteError&) {
    // It is missing then, and so counts as broken, as does whatever needs it.
  }
}

// Null if a rename passes.
const SchemaObject* FindCulprit(Connection& scratch, const std::vector<const SchemaObject*>& suspects) {
  if (TryStatement(scratch, fmt::format("ALTER TABLE {} RENAME a TO a", kRenamingPrefix))) return nullptr;
  const std::string complaint = sqlite3_errmsg(scratch.get());
  const auto culprit = std::ranges::find_if(suspects, [&](const SchemaObject* object) {
    return complaint.starts_with(fmt::format(
        "error in {} {}: ", object->kind == SchemaChange::kView ? "view" : "trigger", object->name));
  });
  return culprit == suspects.end() ? nullptr : *culprit;
}

}  // namespace

std::set<const SchemaObject*> FindBrokenObjects(const std::vector<const SchemaObject*>& objects) {
  std::vector<const SchemaObject*> suspects;
  std::set<std::string> mentioned;
  for (const SchemaObject* object : objects) {
    if (object->IsTable()) continue;
    suspects.push_back(object);
    mentioned.merge(MentionedNames(object->sql));
  }
  if (suspects.empty()) return {};

  Connection scratch = OpenScratchDatabase();
  scratch.Execute(fmt::format("CREATE TABLE {}(a)", kRenamingPrefix));
  for (const SchemaObject* object : objects) {
    if (!object->IsTable() || !mentioned.contains(FoldName(object->name))) continue;
    MakeIfPossible(scratch, *object);
    for (const SchemaObject* index : object->indexes) MakeIfPossible(scratch, *index);
  }
  for (const SchemaObject* object : suspects) MakeIfPossible(scratch, *object);
  for (std::vector<const SchemaObject*> left = suspects;
       const SchemaObject* culprit = FindCulprit(scratch, left);) {
    TryStatement(scratch, DropSql(culprit->kind, culprit->name));
    std::erase(left, culprit);
  }

  std::set<std::pair<bool, std::string>> sound;
  for (Statement row(scratch, "SELECT type = 'trigger', name FROM sqlite_schema"); row.Next();)
    sound.emplace(row.Integer(0) != 0, row.Text(1));
  std::erase_if(suspects, [&](const SchemaObject* object) {
    return sound.contains({object->kind == SchemaChange::kTrigger, object->name});
  });
  return {suspects.begin(), suspects.end()};
}

}  // namespace redoubt
