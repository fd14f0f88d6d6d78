#include "primary/archiving/drill.h"

#include <absl/cleanup/cleanup.h>

#include "applier/redo/rebuild.h"
#include "shared/archive/archive_reader.h"
#include "shared/fs/checked_file.h"

namespace redoubt {

void Drill(const Workspace& work, ArchiveWriter& writer, const Progress& progress) {
  const Lsa expected = writer.standing().restorable_to;
  ArchiveReader::Part part;
  try {
    part = ArchiveReader(writer.archive()).Around({});
  } catch (const DamagedObject& object) {
    writer.Distrust(object.name);
    throw;
  }
  if (!part.damaged_object.empty()) writer.Distrust(part.damaged_object);
  const absl::Cleanup report = [&] {
    for (const auto& [name, error] : part.view->damaged()) writer.Distrust(name);
  };
  if (part.gap) throw Error(*part.gap);
  const LogState& state = part.state;
  if (state.end.lsa < expected) throw Error(Fault::kDamaged, "its latest objects are missing");
  // With less, retention would shorten the window to make room.
  work.disk.RequireRoom(2 * state.commit.database_bytes());
  const auto copy = OpenNamelessFile(work.store.fs(), work.store.folder().scratch());
  Rebuild(part.view->folder(), state.commit, *copy, {1, progress});
  // It may have got there from an older snapshot.
  if (const auto damaged = part.view->damaged(); !damaged.empty())
    throw Error(Fault::kDamaged, damaged.begin()->second);
}

ArchiveMemo ArchiveMemo::Load(const DataFolder& folder, std::uint64_t subject) {
  const std::optional<std::string> bytes = ReadCheckedFile(*folder.fs, folder.archive_file());
  if (!bytes) return {subject};
  ByteReader reader(*bytes);
  const ArchiveMemo stored{reader.Fixed<std::uint64_t>(),
                           TakeTime(reader),
                           {reader.Varint()},
                           reader.Fixed<std::uint64_t>(),
                           TakeTime(reader)};
  return stored.subject == subject ? stored : ArchiveMemo{subject};
}

void ArchiveMemo::Save(const DataFolder& folder) const {
  std::string bytes;
  PutFixed(bytes, subject);
  PutTime(bytes, drilled);
  PutVarint(bytes, restorable_from.byte);
  PutFixed(bytes, proven_keys);
  PutTime(bytes, cut);
  WriteCheckedFile(*folder.fs, folder.archive_file(), bytes);
}

}  // namespace redoubt
