#include "applier/rows/decoder/page_map.h"

#include <algorithm>
#include <utility>

#include "shared/base/bytes.h"

namespace redoubt {
namespace {

// Removes the freelist's pages from `pages`, which is sorted. Reads trunks only, and as few as it can.
void RemoveFreePages(const DatabasePages& database, std::vector<PageNumber>& pages) {
  std::vector<bool> is_free(pages.size());
  std::size_t left = pages.size();
  const auto found_free = [&](PageNumber page) {
    const auto at = std::lower_bound(pages.begin(), pages.end(), page);
    if (at == pages.end() || *at != page || is_free[at - pages.begin()]) return;
    is_free[at - pages.begin()] = true;
    --left;
  };
  PageNumber trunk = database.first_free_trunk();
  for (std::uint64_t seen = 0;
       left > 0 && trunk != 0 && trunk <= database.count() && seen < database.count();) {
    const PageImage image = database.Read(trunk);
    const std::uint32_t leaves = std::min(LoadBig32(image->data() + 4), database.usable_size() / 4 - 2);
    found_free(trunk);
    for (std::uint32_t i = 0; i < leaves; ++i) found_free(LoadBig32(image->data() + 8 + 4 * i));
    seen += 1 + leaves;
    trunk = LoadBig32(image->data());
  }
  std::erase_if(pages, [&](const PageNumber& page) { return is_free[&page - pages.data()]; });
}

// Removes the overflow pages of the index pages among `changed` from `pages`, which is sorted.
void RemoveIndexOverflow(const DatabasePages& database, std::vector<PageNumber> changed,
                         std::vector<PageNumber>& pages) {
  // In a larger database, an overflow page's link can pass for an index page's type.
  if (database.count() >= PageNumber{2} << 24) return;
  RemoveFreePages(database, changed);  // Their cells are stale.
  std::vector<PageNumber> owned, chain;
  for (const PageNumber number : changed) {
    try {
      const TreePage page(database, number, false);
      for (unsigned i = 0; i < page.row_count(); ++i) {
        ReadOverflowChain(database, page.Row(i), chain);
        owned.insert(owned.end(), chain.begin(), chain.end());
      }
    } catch (const Unreadable&) {
      // It is no index page, so it explains nothing.
    }
  }
  std::ranges::sort(owned);
  std::erase_if(pages, [&](PageNumber page) { return std::ranges::binary_search(owned, page); });
}

// By the pointer map, the tree page whose row has this overflow page; else 0.
PageNumber HolderByPointerMap(const DatabasePages& database, PageNumber page) {
  constexpr char kFirstOverflow = 3, kLaterOverflow = 4;
  constexpr std::size_t kEntryBytes = 5;
  for (PageNumber steps = 0; steps < database.count() && page <= database.count(); ++steps) {
    const PageNumber map = database.PointerMapOf(page);
    if (map == 0 || page <= map) break;
    const PageImage image = database.Read(map);
    const char* const entry = image->data() + kEntryBytes * (page - map - 1);
    if (*entry != kFirstOverflow && *entry != kLaterOverflow) break;
    page = LoadBig32(entry + 1);
    if (*entry == kFirstOverflow) return page;
  }
  return 0;
}

void CheckTreeStep(bool seen_before, int depth, PageNumber page) {
  if (seen_before || depth > TreePage::kDepthMax) {
    throw Unreadable(fmt::format("page {} of the database is linked twice or too deep", page));
  }
}

}  // namespace

void PageMap::Cover(PageNumber count) {
  if (count < flags_.size()) return;
  if (count >= flags_.capacity()) {
    // Room that is never touched costs no memory, while moving the map needs it twice.
    parents_.reserve(2 * std::size_t{count});
    flags_.reserve(2 * std::size_t{count});
  }
  parents_.resize(std::size_t{count} + 1);
  flags_.resize(std::size_t{count} + 1);
}

void PageMap::Set(const Note& note) {
  if (Has(note.page, kChainsUnknown)) --pages_with_unknown_chains_;
  if ((note.flags & kChainsUnknown) != 0) ++pages_with_unknown_chains_;
  parents_[note.page] = note.parent;
  flags_[note.page] = (flags_[note.page] & ~kLasting) | note.flags;
}

void PageMap::Mark(PageNumber page, Flag flag) {
  if (!Has(page, ~kLasting)) marked_.push_back(page);
  flags_[page] |= flag;
}

PageNumber PageMap::RootOf(PageNumber page) const {
  for (int depth = 0; depth <= TreePage::kDepthMax && Has(page, kTree); ++depth) {
    if (parents_[page] == 0) return page;
    page = parents_[page];
  }
  return 0;
}

void PageMap::AddTree(const DatabasePages& pages, PageNumber root) {
  Cover(pages.count());
  AddSubtree(pages, root, 0, 0);
}

void PageMap::AddSubtree(const DatabasePages& pages, PageNumber page, PageNumber parent, int depth) {
  const auto is_new = [&](PageNumber number) {
    return number != 0 && number <= pages.count() && !Has(number, kTree);
  };
  if (!is_new(page) || depth > TreePage::kDepthMax) return;
  Set({page, parent, kTree | kChainsUnknown});
  try {
    const TreePage node(pages, page);
    // All leaves are equally deep, so the first child tells for the others.
    const bool above_leaves = !node.is_leaf() && TreePage(pages, node.Child(0)).is_leaf();
    for (unsigned i = 0; i < node.child_count(); ++i) {
      const PageNumber child = node.Child(i);
      if (!above_leaves) {
        AddSubtree(pages, child, page, depth + 1);
      } else if (is_new(child)) {
        Set({child, page, kTree | kChainsUnknown});
      }
    }
  } catch (const Unreadable&) {
    // Whoever compares this table's rows will meet it too, and report it.
  }
}

const std::vector<PageNumber>& PageMap::Touch(const DatabasePages& before, const DatabasePages& after,
                                              std::span<const PageNumber> changed) {
  Cover(std::max(before.count(), after.count()));
  if (pages_with_unknown_chains_ > 0) LearnOwners(before, after, changed);
  touched_roots_.clear();
  for (PageNumber page : changed) {
    for (; page != 0 && page < flags_.size() && !IsTouched(page); page = parents_[page]) {
      Mark(page, kTouched);
      if (parents_[page] == 0 && Has(page, kTree)) touched_roots_.push_back(page);
    }
  }
  touched_count_ = marked_.size();
  for (const PageNumber page : changed) {
    if (page < flags_.size()) Mark(page, kChanged);
  }
  return touched_roots_;
}

// An overflow page can change while its leaf does not. Finds the leaves of those that the map lacks.
void PageMap::LearnOwners(const DatabasePages& before, const DatabasePages& after,
                          std::span<const PageNumber> changed) {
  std::vector<PageNumber> orphans, of_indexes;
  for (const PageNumber page : changed) {
    if (page > before.count() || Has(page, kTree | kOverflow) || before.IsPointerMap(page)) continue;
    // An overflow page starts with a page number; an index's page with its type, which is a far larger one.
    (LoadBig32(before.Read(page)->data()) <= before.count() ? orphans : of_indexes).push_back(page);
  }
  // One that this commit takes or frees belongs to a row whose leaf changes too.
  std::erase_if(orphans, [&](PageNumber page) { return page > after.count(); });
  RemoveFreePages(before, orphans);
  RemoveFreePages(after, orphans);
  if (orphans.empty()) return;

  for (const PageNumber page : changed) LearnChains(before, page);
  if (before.PointerMapOf(orphans.front()) != 0) {
    for (const PageNumber orphan : orphans) {
      if (!Has(orphan, kOverflow)) LearnChains(before, HolderByPointerMap(before, orphan));
    }
    return;
  }
  RemoveIndexOverflow(before, std::move(of_indexes), orphans);
  // What is left was written in place, and SQLite puts overflow pages near their leaf. At worst this reads
  // every leaf, once.
  for (const PageNumber orphan : orphans) {
    for (PageNumber distance = 1; distance < flags_.size(); ++distance) {
      if (Has(orphan, kOverflow) || pages_with_unknown_chains_ == 0) break;
      if (distance < orphan) LearnChains(before, orphan - distance);
      LearnChains(before, orphan + distance);
    }
  }
}

void PageMap::LearnChains(const DatabasePages& pages, PageNumber holder) {
  if (!Has(holder, kChainsUnknown)) return;
  Set({holder, parents_[holder], kTree});
  try {
    const TreePage node(pages, holder);
    std::vector<PageNumber> chain;
    for (unsigned i = 0; i < node.row_count(); ++i) {
      ReadOverflowChain(pages, node.Row(i), chain);
      PageNumber parent = holder;
      for (const PageNumber page : chain) {
        if (!Has(page, kTree)) Set({page, std::exchange(parent, page), kOverflow});
      }
    }
  } catch (const Unreadable&) {
    // As in AddSubtree.
  }
}

void PageMap::Compare(const DatabasePages& before, PageNumber old_root, const DatabasePages& after,
                      PageNumber new_root, bool share, Difference& difference) {
  difference.old_pages.clear();
  difference.new_pages.clear();
  short_cuts_.clear();
  if (new_root != 0) WalkNew(after, new_root, 0, share ? old_root : 0, 0, difference.new_pages);
  if (old_root != 0) WalkOld(before, old_root, share, 0, difference.old_pages);
}

// A page that has not changed has the children that it had, so a small commit need not look at each of them.
PageNumber PageMap::OnlyTouchedChild(PageNumber page) const {
  constexpr std::size_t kFewPages = 64;
  if (Has(page, kChanged) || touched_count_ > kFewPages) return 0;
  PageNumber only = 0;
  for (const PageNumber touched : std::span(marked_).first(touched_count_)) {
    if (parents_[touched] == page && Has(touched, kTree) && std::exchange(only, touched) != 0) return 0;
  }
  return only;
}

void PageMap::WalkNew(const DatabasePages& after, PageNumber page, PageNumber parent, PageNumber shared_root,
                      int depth, std::vector<PageNumber>& found) {
  CheckTreeStep(Has(page, kSeenNew | kShared), depth, page);
  if (shared_root != 0 && !IsTouched(page) && RootOf(page) == shared_root) {
    Mark(page, kShared);
    if (parents_[page] != parent) notes_.push_back({page, parent, std::uint8_t(flags_[page] & kLasting)});
    return;
  }
  const TreePage node(after, page);
  Mark(page, kSeenNew);
  notes_.push_back({page, parent, kTree});
  if (node.row_count() > 0) found.push_back(page);
  if (const PageNumber child = shared_root != 0 && RootOf(page) == shared_root ? OnlyTouchedChild(page) : 0) {
    short_cuts_.push_back(page);
    return WalkNew(after, child, page, shared_root, depth + 1, found);
  }
  for (unsigned i = 0; i < node.child_count(); ++i) {
    WalkNew(after, node.Child(i), page, shared_root, depth + 1, found);
  }
}

void PageMap::WalkOld(const DatabasePages& before, PageNumber page, bool share, int depth,
                      std::vector<PageNumber>& found) {
  if (share && Has(page, kShared)) return;
  CheckTreeStep(Has(page, kSeenOld), depth, page);
  const TreePage node(before, page);
  Mark(page, kSeenOld);
  if (node.row_count() > 0) found.push_back(page);
  if (const PageNumber child =
          share && std::ranges::count(short_cuts_, page) != 0 ? OnlyTouchedChild(page) : 0)
    return WalkOld(before, child, share, depth + 1, found);
  for (unsigned i = 0; i < node.child_count(); ++i) WalkOld(before, node.Child(i), share, depth + 1, found);
}

void PageMap::NoteWrittenChain(PageNumber holder, std::span<const PageNumber> chain) {
  for (const PageNumber page : chain) notes_.push_back({page, std::exchange(holder, page), kOverflow});
}

void PageMap::NoteKeptChain(PageNumber holder, PageNumber first) {
  if (!Has(first, kOverflow)) {
    notes_.push_back({holder, 0, kChainsUnknown});
  } else if (parents_[first] != holder) {
    notes_.push_back({first, holder, kOverflow});
  }
}

void PageMap::Finish() {
  for (const PageNumber page : marked_) {
    if (Has(page, kSeenOld)) Set({page, 0, 0});
    flags_[page] &= kLasting;
  }
  for (const Note& note : notes_) {
    Set(note.flags == kChainsUnknown ? Note{note.page, parents_[note.page], kTree | kChainsUnknown} : note);
  }
  marked_.clear();
  notes_.clear();
  constexpr std::size_t kKeptCapacity = 1 << 14;
  if (marked_.capacity() > kKeptCapacity) marked_.shrink_to_fit();
  if (notes_.capacity() > kKeptCapacity) notes_.shrink_to_fit();
}

}  // namespace redoubt
