#pragma once

#include <future>
#include <list>

#include "shared/archive/archive.h"

namespace redoubt {

// Fetches objects side by side, and keeps the latest in bounded memory. Thread-safe.
class Downloads {
 public:
  using Content = std::shared_ptr<const std::string>;

  explicit Downloads(std::shared_ptr<const Archive> archive) : archive_(std::move(archive)) {}
  ~Downloads();

  // `bytes` is about the size of its content.
  void Start(const std::string& name, std::uint64_t bytes) { Find(name, bytes); }
  bool Has(const std::string& name) const;
  // Null if it is missing. Throws as Archive::Get does.
  Content Get(const std::string& name, std::uint64_t bytes);

  // The objects that were found damaged, each with the error.
  std::map<std::string, std::string> damaged() const { return damaged_.Get(); }

 private:
  struct Entry {
    std::string name;
    std::uint64_t bytes = 0;
    std::shared_future<Content> content;
  };

  std::shared_future<Content> Find(const std::string& name, std::uint64_t bytes);

  const std::shared_ptr<const Archive> archive_;
  // Each download that is under way has a share in it.
  const std::shared_ptr<std::atomic<bool>> abandoned_ = std::make_shared<std::atomic<bool>>();
  Guarded<std::map<std::string, std::string>> damaged_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  // The one that was used last comes first.
  std::uint64_t bytes_ = 0;
};

}  // namespace redoubt
