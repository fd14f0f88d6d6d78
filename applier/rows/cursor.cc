#include "applier/rows/cursor.h"

#include <utility>

#include "applier/rows/text.h"
#include "shared/log/payloads.h"

namespace redoubt {
namespace {

constexpr std::uint8_t kCursorVersion = 2;

void PutPatterns(std::string& out, const Patterns& patterns) {
  PutNames(out, patterns.tables);
  PutColumnNames(out, patterns.columns);
}

Patterns TakePatterns(ByteReader& reader) { return {TakeNames(reader), TakeColumnNames(reader)}; }

// Format 1 has tables alone, and remembers only each excluded one's new name: a NUL and the old, if it was
// dropped.
void TakeFirstFormatsFilter(ByteReader& reader, ChangeCursor& cursor) {
  cursor.filter = {{TakeNames(reader)}, {TakeNames(reader)}};
  FilterMemory memory;
  for (std::uint64_t count = reader.Varint(); count > 0; --count) {
    const std::string name(reader.Counted());
    const WatchedTable table{WatchedTable::kRenamed, std::string(reader.Counted()), {}, name};
    name.starts_with('\0') ? void(memory.gone.emplace_back(table.origin, table))
                           : void(memory.present[name] = table);
  }
  cursor.memory = memory.Encode();
  cursor.of_format_1 = true;
}

}  // namespace

// Triggers have names of their own.
std::string KnownObjects::KeyOf(SchemaChange::Object kind, std::string_view name) {
  return (kind == SchemaChange::kTrigger ? "t" : "o") + FoldName(name);
}

void KnownObjects::Note(const SchemaChange& change) {
  if (change.action <= SchemaChange::kRename) encoded_.clear();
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
  if (!std::exchange(lacks_definitions_, false)) return;
  encoded_.clear();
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

void KnownObjects::Release(const Verdicts& verdicts) {
  for (auto& [key, object] : objects_) {
    const std::string& table = object.kind <= SchemaChange::kVirtualTable ? object.name : object.subject;
    if (!object.released && !object.subject.empty() && !verdicts.Passes(table, object.subject)) {
      object.released = true;
      encoded_.clear();
    }
    lacks_definitions_ = lacks_definitions_ || (object.released && object.definition == 0);
  }
}

std::vector<KnownObjects::Object> KnownObjects::ReleasedTables() const {
  std::vector<Object> tables;
  for (const auto& [key, object] : objects_) {
    if (object.released && object.kind <= SchemaChange::kVirtualTable) tables.push_back(object);
  }
  return tables;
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
  if (encoded_.empty()) {
    PutVarint(encoded_, objects_.size());
    for (const auto& [key, object] : objects_) {
      PutFixed<std::uint8_t>(encoded_, object.kind);
      PutFixed<std::uint8_t>(encoded_, object.released);
      if (object.released) PutFixed(encoded_, object.definition);
      PutCounted(encoded_, object.name);
      PutCounted(encoded_, object.subject);
    }
  }
  out += encoded_;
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

bool IsCurrentCursor(std::string_view bytes) { return bytes.starts_with(kCursorVersion); }

std::string EncodeCursor(const ChangeCursor& cursor) {
  std::string out(1, kCursorVersion);
  PutFixed(out, cursor.database_id);
  PutPosition(out, cursor.position);
  PutFixed(out, cursor.chain);
  for (const Patterns* patterns : {&cursor.filter.include, &cursor.filter.exclude, &cursor.filter.allow})
    PutPatterns(out, *patterns);
  PutCounted(out, cursor.memory);
  PutFixed<std::uint8_t>(out, cursor.of_format_1);
  cursor.objects.Put(out);
  PutVarint(out, cursor.members.size());
  for (const std::string& member : cursor.members) PutCounted(out, member);
  return out;
}

ChangeCursor DecodeCursor(std::string_view bytes) {
  ByteReader reader(bytes);
  const auto version = reader.Fixed<std::uint8_t>();
  if (version == 0 || version > kCursorVersion) {
    throw Error(Fault::kRefused, "a position in the change stream has an unknown format", "upgrade redoubt");
  }
  ChangeCursor cursor;
  cursor.database_id = reader.Fixed<std::uint64_t>();
  cursor.position = TakePosition(reader);
  cursor.chain = reader.Fixed<std::uint64_t>();
  if (version == 1) {
    TakeFirstFormatsFilter(reader, cursor);
  } else {
    cursor.filter = {TakePatterns(reader), TakePatterns(reader), TakePatterns(reader)};
    cursor.memory = reader.Counted();
    cursor.of_format_1 = reader.Fixed<std::uint8_t>() != 0;
  }
  cursor.objects = KnownObjects::Take(reader);
  for (std::uint64_t count = reader.Varint(); count > 0; --count)
    cursor.members.emplace_back(reader.Counted());
  return cursor;
}

}  // namespace redoubt
