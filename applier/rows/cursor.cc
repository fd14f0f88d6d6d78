#include "applier/rows/cursor.h"

#include "applier/rows/text.h"
#include "shared/base/bytes.h"

namespace redoubt {
namespace {

constexpr std::uint8_t kCursorVersion = 1;

void PutStrings(std::string& out, const auto& strings) {
  PutVarint(out, strings.size());
  for (const std::string& text : strings) PutCounted(out, text);
}

template <typename Strings>
Strings TakeStrings(ByteReader& reader) {
  Strings strings;
  for (std::uint64_t count = reader.Varint(); count > 0; --count)
    strings.insert(strings.end(), std::string(reader.Counted()));
  return strings;
}

}  // namespace

// Triggers have names of their own.
std::string KnownObjects::KeyOf(SchemaChange::Object kind, std::string_view name) {
  return (kind == SchemaChange::kTrigger ? "t" : "o") + FoldName(name);
}

void KnownObjects::Note(const SchemaChange& change) {
  if (change.action == SchemaChange::kDrop) objects_.erase(KeyOf(change.object, change.name));
  if (change.action == SchemaChange::kRename) objects_.erase(KeyOf(change.object, change.former_name));
  if (change.action == SchemaChange::kCreate || change.action == SchemaChange::kRename) {
    objects_[KeyOf(change.object, change.name)] = {
        change.object, change.name, change.tables.empty() ? change.subject : change.tables.front()};
  }
}

const KnownObjects::Object* KnownObjects::Find(SchemaChange::Object kind, std::string_view name) const {
  const auto found = objects_.find(KeyOf(kind, name));
  return found == objects_.end() ? nullptr : &found->second;
}

void KnownObjects::NoteDefinitions(const std::function<std::uint64_t(const std::string& name)>& checksum) {
  for (auto& [key, object] : objects_) {
    if (object.released && object.definition == 0) object.definition = checksum(object.name);
  }
}

std::vector<SchemaChange> KnownObjects::Drops() const {
  using enum SchemaChange::Object;
  std::vector<SchemaChange> drops;
  for (const auto kind : {kTrigger, kView, kIndex, kVirtualTable, kTable}) {
    for (const auto& [key, object] : objects_) {
      if (object.kind != kind || object.released) continue;
      drops.push_back({.action = SchemaChange::kDrop,
                       .object = kind,
                       .name = object.name,
                       .sql = DropSql(kind, object.name)});
    }
  }
  return drops;
}

void KnownObjects::Release(const TableFilter& filter) {
  for (auto& [key, object] : objects_) {
    object.released = object.released || (!object.subject.empty() && !filter.Chooses(object.subject));
  }
}

std::set<std::string> KnownObjects::Subjects() const {
  std::set<std::string> subjects;
  for (const auto& [key, object] : objects_) {
    if (!object.released && object.kind <= SchemaChange::kVirtualTable)
      subjects.insert(FoldName(object.subject));
  }
  return subjects;
}

void KnownObjects::Put(std::string& out) const {
  PutVarint(out, objects_.size());
  for (const auto& [key, object] : objects_) {
    PutFixed<std::uint8_t>(out, object.kind);
    PutFixed<std::uint8_t>(out, object.released);
    if (object.released) PutFixed(out, object.definition);
    PutCounted(out, object.name);
    PutCounted(out, object.subject);
  }
}

KnownObjects KnownObjects::Take(ByteReader& reader) {
  KnownObjects known;
  for (std::uint64_t count = reader.Varint(); count > 0; --count) {
    Object object{static_cast<SchemaChange::Object>(reader.Fixed<std::uint8_t>())};
    object.released = reader.Fixed<std::uint8_t>() != 0;
    if (object.released) object.definition = reader.Fixed<std::uint64_t>();
    object.name = reader.Counted();
    object.subject = reader.Counted();
    known.objects_[KeyOf(object.kind, object.name)] = object;
  }
  return known;
}

void PutRenames(std::string& out, const Renames& renames) {
  PutVarint(out, renames.size());
  for (const auto& [name, origin] : renames) {
    PutCounted(out, name);
    PutCounted(out, origin);
  }
}

Renames TakeRenames(ByteReader& reader) {
  Renames renames;
  for (std::uint64_t count = reader.Varint(); count > 0; --count) {
    const std::string name(reader.Counted());
    renames[name] = reader.Counted();
  }
  return renames;
}

std::string EncodeCursor(const ChangeCursor& cursor) {
  std::string out(1, kCursorVersion);
  PutFixed(out, cursor.database_id);
  PutVarint(out, cursor.position.epoch);
  PutVarint(out, cursor.position.lsa.byte);
  PutFixed(out, cursor.chain);
  PutStrings(out, cursor.filter.include);
  PutStrings(out, cursor.filter.exclude);
  PutRenames(out, cursor.filter.renamed);
  cursor.objects.Put(out);
  PutStrings(out, cursor.members);
  return out;
}

ChangeCursor DecodeCursor(std::string_view bytes) {
  ByteReader reader(bytes);
  if (reader.Fixed<std::uint8_t>() != kCursorVersion) {
    throw Error(Fault::kRefused, "a position in the change stream has an unknown format", "upgrade redoubt");
  }
  ChangeCursor cursor;
  cursor.database_id = reader.Fixed<std::uint64_t>();
  cursor.position.epoch = reader.Varint<std::uint32_t>();
  cursor.position.lsa = {reader.Varint()};
  cursor.chain = reader.Fixed<std::uint64_t>();
  cursor.filter.include = TakeStrings<std::set<std::string>>(reader);
  cursor.filter.exclude = TakeStrings<std::set<std::string>>(reader);
  cursor.filter.renamed = TakeRenames(reader);
  cursor.objects = KnownObjects::Take(reader);
  cursor.members = TakeStrings<std::vector<std::string>>(reader);
  return cursor;
}

}  // namespace redoubt
