#pragma once

#include <span>

#include "shared/sqlite/page.h"

namespace redoubt {

struct PageWrite {
  PageNumber page;
  std::string_view image;
};

// A database that redo writes to, one batch at a time.
class PageTarget {
 public:
  virtual ~PageTarget() = default;
  virtual std::uint32_t page_size() const = 0;
  // The page as the batch has it so far. Several threads may read at once, but not during a write.
  virtual void Read(PageNumber page, std::span<char> out) = 0;
  // Writes part of a batch that is too large to hold. Readers do not see it yet.
  virtual void Stage(std::span<const PageWrite> pages) = 0;
  // Writes the rest, and shows the batch whole.
  virtual void Publish(std::span<const PageWrite> pages, PageNumber page_count) = 0;
};

}  // namespace redoubt
