// When a savepoint is rolled back in a transaction that has spilled, SQLite before 3.50.2 may commit frames
// with neither salts nor checksum. Its readers take them, but its recovery stops at the first, which loses
// commits or, after a checkpoint, corrupts the database. An application alone is spared, since its last
// connection deletes the -wal. Beside a daemon the -wal stays, so frames are mended before they are logged.
//
// Later commits continue the checksum in the index, so they too need mending until the index is mended, or
// the WAL restarts. The index records that state, which tells such a frame from a damaged one.
#pragma once

#include "shared/sqlite/database_file.h"

namespace redoubt {

// If SQLite's recovery would stop at one of the frames `from` to `to`, writes the salts and checksums from
// there to the header's last. Throws, and changes nothing, if a frame is damaged. The frames before `from`
// must be sound, and the WAL must not restart meanwhile.
void MendFrames(DatabaseFile& database, const WalIndexHeader& header, FrameNumber from, FrameNumber to);

// Ends the mending. All frames must be mended, and no other process may be writing.
void MendIndex(DatabaseFile& database, WalIndexHeader header);

// What the file has at the end of a frame, or for frame 0 in its header.
WalChecksum StoredChecksum(DatabaseFile& database, FrameNumber frame);

// Whether a frame has the WAL's salts, and continues `checksum`.
bool FrameFollows(std::string_view frame, WalChecksum checksum, const WalIndexHeader& header);

Error DamagedFrame(DatabaseFile& database, FrameNumber frame);

}  // namespace redoubt
