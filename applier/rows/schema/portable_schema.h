#pragma once

#include <functional>
#include <memory>

#include "applier/rows/change.h"
#include "applier/rows/schema/portable.h"
#include "applier/rows/schema/table_edit.h"
#include "shared/base/bytes.h"

namespace redoubt {

// Follows the source's definitions, and turns its changes of schema into those of a database that has only
// their portable parts. A table that it was never told of is taken to be portable.
class PortableSchema {
 public:
  explicit PortableSchema(Destination destination) : destination_(destination) {}

  // What to run in its place, which may be nothing.
  std::vector<SchemaChange> Adapt(const SchemaChange& change);
  // At the end of a commit: drops the views that now need something left out, and makes those that no longer
  // do.
  std::vector<SchemaChange> SettleViews();

  // Of an object that was made just as the source has it. One that is known already stays as it is.
  void Assume(SchemaChange::Object kind, const std::string& name, const std::string& sql);

  // Null if it is not known.
  const PortableTable* FindTable(std::string_view name) const;
  bool IsLeftOut(SchemaChange::Object kind, std::string_view name) const;
  // Sentences that start with the object's name.
  std::vector<std::string> LeftOutOf(SchemaChange::Object kind, std::string_view name) const;
  std::vector<std::string> LeftOut(const std::function<bool(const std::string& name)>& wanted) const;

  // A replica stores only what differs from its own sqlite_schema, and Assumes the rest after Take.
  void Put(std::string& out) const;
  void Take(ByteReader& reader);

 private:
  // Every table, every view of a replica's, and whatever else is left out.
  struct Entry {
    SchemaChange::Object kind{};
    std::string name;
    std::string sql;         // The source's, of a table or a view.
    std::string table;       // Folded, of an index or a trigger.
    std::string own_reason;  // Why it is left out, whatever else is there.
    std::string reason;      // Why it is left out now.
    bool differs = false;
    mutable std::shared_ptr<const PortableTable> portable;
  };
  using Key = std::pair<bool, std::string>;  // Triggers have names of their own.

  static Key KeyOf(SchemaChange::Object kind, std::string_view name);
  const PortableTable& Portable(const Entry& table) const;
  void Define(Entry& table, std::string sql);
  // These return the SQL to run, or none.
  std::string Create(const SchemaChange& change);
  std::string Drop(const SchemaChange& change);
  void Rename(const SchemaChange& change);
  std::vector<SchemaChange> Alter(Entry& table, const SchemaChange& change);
  std::string WhyViewIsDependent(const Entry& view) const;

  Destination destination_;
  std::map<Key, Entry> entries_;
  bool settled_ = true;
};

}  // namespace redoubt
