// Replaces some methods of an open sqlite3_file, and keeps state beside it.
#pragma once

#include <sqlite3.h>

namespace redoubt::guard {

// A file's own copy of its method table, in which a subclass replaces entries. Make one with `new`: closing
// the file deletes it.
class HookedFile : protected sqlite3_io_methods {
 public:
  HookedFile(const HookedFile&) = delete;
  HookedFile& operator=(const HookedFile&) = delete;
  virtual ~HookedFile();

  // Null if `file` has no hooks. Takes no lock.
  static HookedFile* Find(const sqlite3_file* file);

 protected:
  explicit HookedFile(sqlite3_file* file);

  template <typename T>
  static T& Of(const sqlite3_file* file) {
    return *static_cast<T*>(Find(file));
  }

  sqlite3_file* const file_;
  const sqlite3_io_methods* const real_;
};

}  // namespace redoubt::guard
