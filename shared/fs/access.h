// Owners and modes. They are set through descriptors, since another user may swap what a path names.
#pragma once

#include <sys/types.h>

#include "shared/fs/posix_file.h"

namespace redoubt {

struct Access {
  uid_t owner = 0;
  gid_t group = 0;
  unsigned mode = 0;
};

Access AccessOf(const Path& path);

// As far as this user may: only root gives a file away, and others choose among their own groups. If the
// group cannot be given, the file's own group gets no more than everyone. False in that case.
bool GiveAccess(const PosixFile& file, const Access& access);

// Root gives the file to the owner of `model`, so that the usual user can go on after it. Others do nothing.
void HandOver(const PosixFile& file, const Path& model);

// Whether the owner can write a file of this group and mode that someone else owns. True if it is not known.
bool OwnerCanWriteOthersFile(const Access& access);

// Gives a new database the owner and mode of the file that it will replace. If there is none, it gets what
// the umask leaves of `mode`.
void AdoptPermissions(PendingFile& file, const Path& replaced, unsigned mode);

// Throws Fault::kRefused unless this user may write the database, if there is one, and its folder.
void CheckAccess(const Path& database);

}  // namespace redoubt
