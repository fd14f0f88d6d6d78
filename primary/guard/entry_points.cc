// The two ways into the guard: loaded as an SQLite extension, or preloaded in front of sqlite3_open.
#include <dlfcn.h>

#include <cerrno>
#include <cstring>
#include <new>

#include "guarded_files.h"

#define SQLITE_CORE  // Keeps sqlite3ext.h from turning SQLite's names into macros.
#include <sqlite3ext.h>

#define REDOUBT_EXPORT extern "C" __attribute__((visibility("default")))

namespace redoubt::guard {
namespace {

constexpr int kOldestSqlite = 3'032'000;

void* LoadedObjectAt(const void* address) {
  Dl_info info{};
  return ::dladdr(address, &info) != 0 ? ::dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
}

// Looks in a library and what it needs, and gives up the handle.
void* FindIn(void* library, const char* name) {
  if (library == nullptr) return nullptr;
  void* symbol = ::dlsym(library, name);
  ::dlclose(library);
  return symbol;
}

// What `caller` would have reached without us. RTLD_NEXT misses the SQLite of a module that an interpreter
// loaded privately, which may be a copy inside the module.
void* FindReal(const char* name, const void* ours, const void* caller) {
  void* real = ::dlsym(RTLD_NEXT, name);
  if (real == nullptr) real = FindIn(LoadedObjectAt(caller), name);
  if (real == nullptr || real == ours) real = FindIn(::dlopen("libsqlite3.so.0", RTLD_LAZY), name);
  return real;
}

void GuardLibraryOf(const void* function) {
  // redoubt's own connections work beneath the guard, even if it was started by a guarded shell.
  if (std::strcmp(program_invocation_short_name, "redoubt") == 0) return;
  const auto find = [&]<typename F>(F& out, const char* name) {
    out = reinterpret_cast<F>(FindIn(LoadedObjectAt(function), name));
    return out != nullptr;
  };
  SqliteLibrary library{};
  if (find(library.find_vfs, "sqlite3_vfs_find") && find(library.print, "sqlite3_mprintf")) {
    GuardNewFiles(library);
  }
}

template <typename Name, typename... Rest>
int OpenThrough(int (*ours)(Name, sqlite3**, Rest...), const char* symbol, const void* caller, Name name,
                sqlite3** connection, Rest... rest) {
  *connection = nullptr;
  void* real = FindReal(symbol, reinterpret_cast<void*>(ours), caller);
  if (real == nullptr) return SQLITE_CANTOPEN;
  try {
    GuardLibraryOf(real);
  } catch (const std::bad_alloc&) {
    return SQLITE_NOMEM;
  }
  return reinterpret_cast<decltype(ours)>(real)(name, connection, rest...);
}

bool IsInWalMode(sqlite3* connection, const char* schema, const sqlite3_api_routines& api) {
  bool wal = false;
  const auto note = [](void* out, int /*columns*/, char** values, char** /*names*/) {
    *static_cast<bool*>(out) = std::strcmp(values[0], "wal") == 0;
    return 0;
  };
  char* const sql = api.mprintf("PRAGMA \"%w\".journal_mode", schema);
  api.exec(connection, sql, note, &wal, nullptr);
  api.free(sql);
  return wal;
}

int GuardConnection(sqlite3* connection, const sqlite3_api_routines& api) {
  const SqliteLibrary library{api.vfs_find, api.mprintf};
  GuardNewFiles(library);
  sqlite3_stmt* list = nullptr;
  if (const int result = api.prepare_v2(connection, "PRAGMA database_list", -1, &list, nullptr))
    return result;
  while (api.step(list) == SQLITE_ROW) {
    const auto* schema = reinterpret_cast<const char*>(api.column_text(list, 1));
    const char* path = api.db_filename(connection, schema);
    sqlite3_file *database = nullptr, *journal = nullptr;
    api.file_control(connection, schema, SQLITE_FCNTL_FILE_POINTER, &database);
    api.file_control(connection, schema, SQLITE_FCNTL_JOURNAL_POINTER, &journal);
    if (path == nullptr || *path == '\0' || database == nullptr || database->pMethods == nullptr) continue;
    // An open rollback journal must not be taken for a -wal.
    const bool has_wal =
        journal != nullptr && journal->pMethods != nullptr && IsInWalMode(connection, schema, api);
    GuardOpenFiles(library, path, database, has_wal ? journal : nullptr);
  }
  return api.finalize(list);
}

}  // namespace
}  // namespace redoubt::guard

using redoubt::guard::OpenThrough;

// SQLite derives this name from the library's.
REDOUBT_EXPORT int sqlite3_redoubtguard_init(sqlite3* connection, char** error,
                                             const sqlite3_api_routines* api) {
  if (api->libversion_number() < redoubt::guard::kOldestSqlite) {
    *error = api->mprintf("the guard needs SQLite 3.32 or later, and this is %s", api->libversion());
    return SQLITE_ERROR;
  }
  try {
    return redoubt::guard::GuardConnection(connection, *api);
  } catch (const std::bad_alloc&) {
    return SQLITE_NOMEM;
  }
}

REDOUBT_EXPORT int sqlite3_open(const char* filename, sqlite3** ppDb) {
  return OpenThrough(sqlite3_open, "sqlite3_open", __builtin_return_address(0), filename, ppDb);
}

REDOUBT_EXPORT int sqlite3_open16(const void* filename, sqlite3** ppDb) {
  return OpenThrough(sqlite3_open16, "sqlite3_open16", __builtin_return_address(0), filename, ppDb);
}

REDOUBT_EXPORT int sqlite3_open_v2(const char* filename, sqlite3** ppDb, int flags, const char* zVfs) {
  return OpenThrough(sqlite3_open_v2, "sqlite3_open_v2", __builtin_return_address(0), filename, ppDb, flags,
                     zVfs);
}
