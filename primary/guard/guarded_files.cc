#include "guarded_files.h"

#include <atomic>
#include <mutex>
#include <new>

#include "guarded_wal.h"

namespace redoubt::guard {
namespace {

using Layer = GuardedDatabase::Layer;

// Entries are only ever added, and never freed: connections may be opened while the process exits.
struct PatchedVfs {
  sqlite3_vfs* vfs;
  decltype(sqlite3_vfs::xOpen) open;
  SqliteLibrary library;
  const PatchedVfs* next;
};
std::atomic<const PatchedVfs*> patched_vfs_list = nullptr;

// A VFS that was made by copying a patched one is not in the list, and behaves like the first.
const PatchedVfs* FindPatch(const sqlite3_vfs* vfs) {
  const PatchedVfs* patch = patched_vfs_list;
  while (patch != nullptr && patch->vfs != vfs && patch->next != nullptr) patch = patch->next;
  return patch;
}

int OpenGuarded(sqlite3_vfs* vfs, const char* name, sqlite3_file* file, int flags, int* out_flags) {
  const PatchedVfs& patch = *FindPatch(vfs);
  const int result = patch.open(vfs, name, file, flags, out_flags);
  if (result != SQLITE_OK || name == nullptr || file->pMethods == nullptr) return result;
  try {
    if ((flags & SQLITE_OPEN_MAIN_DB) != 0)
      new GuardedDatabase(file, name, patch.library.print, Layer::kBottom);
    if ((flags & SQLITE_OPEN_SUPER_JOURNAL) != 0) new SuperJournal(file);
    if ((flags & SQLITE_OPEN_WAL) != 0) {
      if (GuardedDatabase* const database = GuardedDatabase::Opening(name)) new GuardedWal(file, *database);
    }
    return SQLITE_OK;
  } catch (const std::bad_alloc&) {
    return SQLITE_NOMEM;  // SQLite closes a file whose methods are set.
  }
}

}  // namespace

// In place, because a new default VFS would miss ATTACH and connections that name theirs. Only the unix
// VFSes and their copies are patched: a shim opens its files through one, whenever it is registered.
void GuardNewFiles(const SqliteLibrary& library) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const sqlite3_vfs* const plain = library.find_vfs("unix");
  if (plain == nullptr) return;
  const auto unix_open = plain->xOpen == OpenGuarded ? FindPatch(plain)->open : plain->xOpen;
  for (sqlite3_vfs* vfs = library.find_vfs(nullptr); vfs != nullptr; vfs = vfs->pNext) {
    const PatchedVfs* known = FindPatch(vfs);
    if ((known != nullptr && known->vfs == vfs) || vfs->xOpen == OpenGuarded) continue;
    if (vfs->xOpen != unix_open) continue;
    patched_vfs_list = new PatchedVfs{vfs, vfs->xOpen, library, patched_vfs_list};
    vfs->xOpen = OpenGuarded;
  }
}

void GuardOpenFiles(const SqliteLibrary& library, const char* path, sqlite3_file* database,
                    sqlite3_file* wal) {
  if (GuardedDatabase::IsReachedBy(database)) return;
  auto* const guarded = new GuardedDatabase(database, path, library.print, Layer::kTop);
  if (wal != nullptr) new GuardedWal(wal, *guarded);
}

}  // namespace redoubt::guard
