#include "shared/snapshot/snapshot_pages.h"

#include <algorithm>

namespace redoubt {

SnapshotPages::SnapshotPages(FileSystem& fs, const Path& path, const Progress& progress) : reader_(fs, path) {
  for (bool more = true; more;) {
    const std::uint64_t offset = reader_.bytes_read();
    more = reader_.NextRun();
    runs_.push_back({reader_.first_page(), offset});
    for (const std::uint64_t checksum : reader_.checksums()) checksum_ ^= checksum;
    progress("opening a snapshot", offset, snapshot().file_bytes);
  }
  map_ = reader_.map();
}

std::string SnapshotPages::Read(PageNumber page) {
  constexpr std::size_t kRunsKept = 4;
  const std::size_t page_size = snapshot().end.page_size;
  if (page == 0 || page >= runs_.back().first) return std::string(page_size, '\0');
  const Run& run = *(std::ranges::upper_bound(runs_, page, {}, &Run::first) - 1);
  auto found = std::ranges::find(unpacked_, run.first, &std::pair<PageNumber, std::string>::first);
  if (found == unpacked_.end()) {
    reader_.GoToRun(run.offset, run.first);
    std::string images;
    if (unpacked_.size() == kRunsKept) {
      images = std::move(unpacked_.back().second);
      unpacked_.pop_back();
    }
    reader_.UnpackInto(images);
    unpacked_.emplace_front(run.first, std::move(images));
    found = unpacked_.begin();
  }
  return found->second.substr((page - run.first) * page_size, page_size);
}

}  // namespace redoubt
