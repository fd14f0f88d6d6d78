// Database pages as the log sees them: pages past the database's end are all zeros, and page 1 never
// shows the fence (see fence.h).
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace redoubt {

using PageNumber = std::uint32_t;  // From 1, as in SQLite.
using PageImage = std::shared_ptr<const std::string>;

// One state of a database.
class PageView {
 public:
  virtual ~PageView() = default;
  virtual std::uint32_t page_size() const = 0;
  virtual PageNumber page_count() const = 0;
  virtual PageImage Read(PageNumber number) = 0;
};

inline constexpr std::uint32_t kPageSizeMin = 512, kPageSizeMax = 65536;

// The header's write version. SQLite reads a database whose version it does not know, but never writes it.
inline constexpr std::size_t kFenceOffset = 18;
inline constexpr char kUnfenced = 2, kFenced = 3;

// The page at 1 GiB, which SQLite keeps for its locks and never stores.
inline PageNumber LockBytePage(std::uint32_t page_size) { return 0x40000000 / page_size + 1; }

// 0 for a page of zeros. A database's checksum is the exclusive or of its pages'.
std::uint64_t PageChecksum(PageNumber number, std::string_view image);

// A checksum for each page, indexed by page number.
using PageChecksums = std::vector<std::uint64_t>;

// "page 3, page 7 and 20 more".
std::string NamePages(const std::vector<PageNumber>& pages);

}  // namespace redoubt
