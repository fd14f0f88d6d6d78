#include "hooked_file.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace redoubt::guard {
namespace {

// Hooks are found by the file's address, since a VFS shim may lay its own method table over ours.
// Entries are reused but never freed, so that a search needs no lock.
struct Entry {
  std::atomic<const sqlite3_file*> file;
  HookedFile* hooks;
  Entry* next;
};

std::atomic<Entry*>& BucketOf(const sqlite3_file* file) {
  constexpr std::size_t kBuckets = 1021;  // A prime, as addresses are aligned.
  static std::array<std::atomic<Entry*>, kBuckets> buckets{};
  return buckets[reinterpret_cast<std::uintptr_t>(file) % kBuckets];
}

Entry* EntryOf(const sqlite3_file* file) {
  Entry* entry = BucketOf(file);
  while (entry != nullptr && entry->file != file) entry = entry->next;
  return entry;
}

void Enter(const sqlite3_file* file, HookedFile* hooks) {
  std::atomic<Entry*>& bucket = BucketOf(file);
  for (Entry* entry = bucket; entry != nullptr; entry = entry->next) {
    const sqlite3_file* vacant = nullptr;
    if (!entry->file.compare_exchange_strong(vacant, file)) continue;
    entry->hooks = hooks;
    return;
  }
  auto* const entry = new Entry{file, hooks, bucket};
  while (!bucket.compare_exchange_weak(entry->next, entry)) {
  }
}

}  // namespace

HookedFile::HookedFile(sqlite3_file* file) : sqlite3_io_methods{}, file_(file), real_(file->pMethods) {
  const std::size_t bytes = real_->iVersion == 1   ? offsetof(sqlite3_io_methods, xShmMap)
                            : real_->iVersion == 2 ? offsetof(sqlite3_io_methods, xFetch)
                                                   : sizeof(sqlite3_io_methods);
  std::memcpy(static_cast<sqlite3_io_methods*>(this), real_, bytes);
  iVersion = std::min(iVersion, 3);
  xClose = [](sqlite3_file* self) {
    delete Find(self);
    return self->pMethods->xClose(self);
  };
  Enter(file, this);
  file->pMethods = this;
}

HookedFile::~HookedFile() {
  file_->pMethods = real_;
  EntryOf(file_)->file = nullptr;
}

HookedFile* HookedFile::Find(const sqlite3_file* file) {
  const Entry* const entry = EntryOf(file);
  return entry != nullptr ? entry->hooks : nullptr;
}

}  // namespace redoubt::guard
