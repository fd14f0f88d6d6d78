#pragma once

#include "shared/sqlite/database_file.h"

namespace redoubt {

// When a savepoint is rolled back in a transaction that has spilled, SQLite before 3.50.2 may commit frames
// with neither salts nor checksum. Its readers take them, but its recovery stops at the first, which loses
// commits or, after a checkpoint, corrupts the database. An application alone is spared, since its last
// connection deletes the -wal. Beside a daemon the -wal stays, so the daemon must mend it.

// The first frame from `from` to the header's last that recovery would not take; 0 if there is none.
FrameNumber FirstUnsummedFrame(DatabaseFile& database, const WalIndexHeader& header, FrameNumber from);

// Writes salts and checksums from `from` to the header's last frame, and returns the last checksum. The WAL
// must not restart meanwhile. It is mended only once the index has that checksum too.
WalChecksum SumFrames(DatabaseFile& database, const WalIndexHeader& header, FrameNumber from);

// What the file has at the end of a frame, or for frame 0 in its header.
WalChecksum StoredChecksum(DatabaseFile& database, FrameNumber frame);

}  // namespace redoubt
