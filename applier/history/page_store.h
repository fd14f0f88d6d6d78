#pragma once

#include <unordered_map>

#include "shared/fs/scratch_space.h"
#include "shared/sqlite/page.h"

namespace redoubt {

// Pages by their numbers: those used lately in memory, the others in a file without a name.
class PageStore {
 public:
  PageStore(Scratch scratch, std::uint32_t page_size) : scratch_(std::move(scratch)), page_size_(page_size) {}

  void LimitMemory(std::size_t bytes) {
    generation_pages_ = std::max<std::size_t>(bytes / 2 / page_size_, 8);
  }
  // Null if it is not here.
  PageImage Find(PageNumber page);
  void Put(PageNumber page, PageImage image) { Add(page, {std::move(image), true}); }
  // For a page that is not here and can be had again. It may be forgotten.
  void Cache(PageNumber page, PageImage image) { Add(page, {std::move(image), false}); }
  void Clear();

 private:
  struct Entry {
    PageImage image;
    bool unsaved = false;
  };
  using Generation = std::unordered_map<PageNumber, Entry>;

  void Add(PageNumber page, Entry entry);
  void Save(const Generation& pages);

  const Scratch scratch_;
  const std::uint32_t page_size_;
  std::size_t generation_pages_ = 8;
  // When the young are many, they become the old, and the old leave memory. A page is in one at most.
  Generation young_, old_;
  std::unique_ptr<File> file_;
  std::vector<std::uint32_t> slots_;  // By page number: its place in the file, from 1.
  std::uint32_t slots_used_ = 0;
};

}  // namespace redoubt
