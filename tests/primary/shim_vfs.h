#pragma once

#include <sqlite3.h>

#include <algorithm>

namespace redoubt {

// A VFS named "shim" over the default one, registered while this exists.
class ShimVfs : sqlite3_vfs {
 public:
  enum class Habit {
    kOverlaysMethods,  // All the others wrap each file of the VFS beneath in one of their own.
    kWraps,
    kSplitsWrites,
    kDropsControls,
    kDropsCommitControl,
  };

  explicit ShimVfs(Habit habit) : sqlite3_vfs(*sqlite3_vfs_find(nullptr)), habit_(habit) {
    zName = "shim";
    szOsFile += sizeof(File);
    xOpen = [](sqlite3_vfs* self, const char* name, sqlite3_file* file, int flags, int* out) {
      const ShimVfs& shim = *static_cast<ShimVfs*>(self);
      return shim.habit_ == Habit::kOverlaysMethods ? shim.Overlay(name, file, flags, out)
                                                    : shim.Wrap(name, file, flags, out);
    };
    sqlite3_vfs_register(this, 0);
  }
  ShimVfs(const ShimVfs&) = delete;
  ShimVfs& operator=(const ShimVfs&) = delete;
  ~ShimVfs() { sqlite3_vfs_unregister(this); }

 private:
  using Methods = sqlite3_io_methods;

  struct File : sqlite3_file {
    Methods methods;
    Habit habit;
  };

  static Habit HabitOf(sqlite3_file* file) { return static_cast<File*>(file)->habit; }
  static sqlite3_file* Inner(sqlite3_file* file) { return static_cast<File*>(file) + 1; }

  template <auto kMethod, typename... Arguments>
  static auto Pass(sqlite3_file* file, Arguments... arguments) {
    return (Inner(file)->pMethods->*kMethod)(Inner(file), arguments...);
  }
  template <auto... kMethods>
  static void PassAll(Methods& methods) {
    ((methods.*kMethods = Pass<kMethods>), ...);
  }

  static int Write(sqlite3_file* file, const void* bytes, int count, sqlite3_int64 offset) {
    const int step = HabitOf(file) == Habit::kSplitsWrites ? 7 : count;
    int result = SQLITE_OK;
    for (int done = 0; done < count && result == SQLITE_OK; done += step) {
      result = Pass<&Methods::xWrite>(file, static_cast<const char*>(bytes) + done,
                                      std::min(step, count - done), offset + done);
    }
    return result;
  }

  static int Control(sqlite3_file* file, int operation, void* argument) {
    const bool dropped =
        HabitOf(file) == Habit::kDropsControls ||
        (HabitOf(file) == Habit::kDropsCommitControl && operation == SQLITE_FCNTL_COMMIT_PHASETWO);
    return dropped ? SQLITE_NOTFOUND : Pass<&Methods::xFileControl>(file, operation, argument);
  }

  int Wrap(const char* name, sqlite3_file* file, int flags, int* out) const {
    file->pMethods = nullptr;
    if (const int result = beneath_->xOpen(beneath_, name, Inner(file), flags, out)) return result;
    File& outer = *static_cast<File*>(file);
    outer.habit = habit_;
    outer.methods = {.iVersion = 2, .xWrite = Write, .xFileControl = Control};
    PassAll<&Methods::xClose, &Methods::xRead, &Methods::xTruncate, &Methods::xSync, &Methods::xFileSize,
            &Methods::xLock, &Methods::xUnlock, &Methods::xCheckReservedLock, &Methods::xSectorSize,
            &Methods::xDeviceCharacteristics, &Methods::xShmMap, &Methods::xShmLock, &Methods::xShmBarrier,
            &Methods::xShmUnmap>(outer.methods);
    outer.pMethods = &outer.methods;
    return SQLITE_OK;
  }

  // Leaves the file as it is, but for a copy of its method table, kept behind it.
  int Overlay(const char* name, sqlite3_file* file, int flags, int* out) const {
    if (const int result = beneath_->xOpen(beneath_, name, file, flags, out)) return result;
    auto* const copy = reinterpret_cast<Methods*>(reinterpret_cast<char*>(file) + beneath_->szOsFile);
    *copy = *file->pMethods;
    file->pMethods = copy;
    return SQLITE_OK;
  }

  sqlite3_vfs* const beneath_ = sqlite3_vfs_find(nullptr);
  const Habit habit_;
};

}  // namespace redoubt
