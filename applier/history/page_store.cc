#include "applier/history/page_store.h"

#include <algorithm>
#include <utility>

#include "shared/base/error.h"
#include "shared/base/units.h"

namespace redoubt {

PageImage PageStore::Find(PageNumber page) {
  if (const auto found = young_.find(page); found != young_.end()) return found->second.image;
  Entry entry;
  if (const auto found = old_.find(page); found != old_.end()) {
    entry = found->second;
  } else if (page < slots_.size() && slots_[page] != 0) {
    entry.image = std::make_shared<std::string>(
        ReadBytes(*file_, std::uint64_t{slots_[page] - 1} * page_size_, page_size_));
    if (entry.image->size() != page_size_) throw Error(Fault::kFailed, "a scratch file was cut short");
  } else {
    return nullptr;
  }
  Add(page, entry);
  return entry.image;
}

void PageStore::Add(PageNumber page, Entry entry) {
  if (young_.insert_or_assign(page, std::move(entry)).second) old_.erase(page);
  if (young_.size() < generation_pages_) return;
  Save(old_);
  old_ = std::exchange(young_, {});
}

void PageStore::Save(const Generation& pages) {
  constexpr std::size_t kWriteBytes = 256 * kKiB;
  std::vector<PageNumber> unsaved;
  for (const auto& [page, entry] : pages) {
    if (entry.unsaved) unsaved.push_back(page);
  }
  if (unsaved.empty()) return;
  std::ranges::sort(unsaved);
  if (!file_) file_ = OpenNamelessFile(*scratch_.fs, scratch_.folder);
  if (unsaved.back() >= slots_.size()) slots_.resize(std::size_t{unsaved.back()} + 1);
  for (const PageNumber page : unsaved) {
    if (slots_[page] == 0) slots_[page] = ++slots_used_;
  }
  std::string run;
  for (std::size_t at = 0; at < unsaved.size(); ++at) {
    const std::uint64_t slot = slots_[unsaved[at]];
    run += *pages.at(unsaved[at]).image;
    if (at + 1 < unsaved.size() && slots_[unsaved[at + 1]] == slot + 1 && run.size() < kWriteBytes) continue;
    file_->WriteAt(slot * page_size_ - run.size(), run);
    run.clear();
  }
}

void PageStore::Clear() {
  constexpr std::size_t kBucketsKept = 64;  // Emptying a table takes as long as it ever was.
  for (Generation* pages : {&young_, &old_})
    pages->bucket_count() > kBucketsKept ? Generation().swap(*pages) : pages->clear();
  if (!file_) return;
  file_ = nullptr;
  std::vector<std::uint32_t>().swap(slots_);
  slots_used_ = 0;
}

}  // namespace redoubt
