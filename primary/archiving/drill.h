#pragma once

#include "shared/archive/archive_writer.h"
#include "shared/upkeep/workspace.h"

namespace redoubt {

// Restores the archive's last commit into scratch/, as a stranger to this node would. Throws unless that is
// sound, and has all that the writer believes to be there. The writer hears of damaged objects.
void Drill(const Workspace& work, ArchiveWriter& writer, const Progress& progress);

// What a primary remembers of its archive across restarts. Losing it only brings the next drill forward.
struct ArchiveMemo {
  std::uint64_t subject = 0;  // A checksum of the URL and the epoch.
  WallTime drilled;           // The last that succeeded.
  Lsa restorable_from;
  std::uint64_t proven_keys = 0;  // The mark of those that it used. 0 once a later drill has failed.
  WallTime cut;                   // When moments were last found to be lost.

  static ArchiveMemo Load(const DataFolder& folder, std::uint64_t subject);
  void Save(const DataFolder& folder) const;
};

}  // namespace redoubt
