#pragma once

#include <functional>
#include <vector>

#include "applier/rows/change.h"
#include "applier/rows/filter/verdicts.h"
#include "shared/base/bytes.h"

namespace redoubt {

// The tables, indexes, views and triggers that a stream of changes has made, and not yet dropped.
class KnownObjects {
 public:
  struct Object {
    SchemaChange::Object kind{};
    std::string name, subject;
    bool released = false;         // The filter no longer chooses it, so it stays as it is.
    std::uint64_t definition = 0;  // Then a checksum of its SQL, to tell it from one that takes its name.
  };

  void Note(const SchemaChange& change);
  const Object* Find(SchemaChange::Object kind, std::string_view name) const;

  // What drops all that are not released, in an order that works.
  std::vector<SchemaChange> Drops() const;

  // Releases the tables that `verdicts` leave out, and their indexes and views.
  void Release(const Verdicts& verdicts);
  std::vector<Object> ReleasedTables() const;
  // Gives those that were just released their `definition`.
  void NoteDefinitions(const std::function<std::uint64_t(const std::string& name)>& checksum);
  // The folded subjects of the tables that are not released.
  std::set<std::string> Subjects() const;

  void Put(std::string& out) const;
  static KnownObjects Take(ByteReader& reader);

 private:
  static std::string KeyOf(SchemaChange::Object kind, std::string_view name);

  std::map<std::string, Object> objects_;
  // So that storing a cursor after each commit does not cost what its schema does.
  mutable std::string encoded_;
  bool lacks_definitions_ = false;
};

// How far a table replica or an audit log has come. It is stored with the changes, in the same step.
struct ChangeCursor {
  std::uint64_t database_id = 0;  // 0 before the first commit.
  EpochLsa position;
  std::uint64_t chain = 0;
  TableFilter filter;
  std::string memory;  // The filter's, encoded.
  // What the reader holds was made under format 1, and has yet to be brought up to this one's rules.
  bool of_format_1 = false;
  KnownObjects objects;
  std::vector<std::string> members;  // Where else the log can be had.
};

std::string EncodeCursor(const ChangeCursor& cursor);
// Throws Fault::kDamaged.
ChangeCursor DecodeCursor(std::string_view bytes);
bool IsCurrentCursor(std::string_view bytes);

// Takes commits, and keeps its cursor with them. For one thread at a time.
class ChangeTarget : public CommitSink {
 public:
  // As of the last commit taken. Its owner may set all but the position and the objects.
  virtual ChangeCursor& cursor() = 0;

  // Between commits: stores all that was taken.
  virtual void Flush() = 0;

  // Goes back to the last Flush, and must come before all else. `failure` is what went wrong here, if
  // anything did.
  virtual void Rollback(const Error* failure) = 0;

  // Comes each second or so while all is stored and nothing arrives.
  virtual void Rest() {}

  // Comes before the first commit.
  virtual void SetFileMode(unsigned /*mode*/) {}
};

}  // namespace redoubt
