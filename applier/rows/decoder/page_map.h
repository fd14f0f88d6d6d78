// Which table each page belongs to, so that a commit's changed pages lead to its changed rows.
#pragma once

#include <span>
#include <vector>

#include "applier/rows/btree.h"

namespace redoubt {

// Keeps each page's parent; an overflow page's is the page before it. Indexes are left out. Building the map
// reads interior pages alone, and overflow pages are learned when their rows are written or first changed.
// During a commit it describes the state before, and takes notes for Finish. A note about an overflow page
// may go stale, which costs a needless look at some table, and no more.
class PageMap {
 public:
  // A broken tree is mapped as far as it can be.
  void AddTree(const DatabasePages& pages, PageNumber root);

  // Marks the changed pages and their ancestors as touched, and returns the roots among them.
  const std::vector<PageNumber>& Touch(const DatabasePages& before, const DatabasePages& after,
                                       std::span<const PageNumber> changed);
  bool IsTouched(PageNumber page) const { return Has(page, kTouched); }

  // The pages of a table that may hold differing rows, leaves in key order. Subtrees that both states share
  // are left out if `share` is set. A root of 0 is no tree.
  struct Difference {
    std::vector<PageNumber> old_pages, new_pages;
  };
  void Compare(const DatabasePages& before, PageNumber old_root, const DatabasePages& after,
               PageNumber new_root, bool share, Difference& difference);
  // Every long row on a new page must be noted, as written or as kept from before.
  void NoteWrittenChain(PageNumber holder, std::span<const PageNumber> chain);
  void NoteKeptChain(PageNumber holder, PageNumber first);

  // Makes the map describe the state after the commit.
  void Finish();

 private:
  enum Flag : std::uint8_t {
    kTree = 1,
    kOverflow = 2,
    kChainsUnknown = 4,  // A tree page whose long rows may have overflow pages that are not in the map.
    kTouched = 8,
    kShared = 16,
    kSeenNew = 32,
    kSeenOld = 64,
    kChanged = 128,
  };
  static constexpr std::uint8_t kLasting = kTree | kOverflow | kChainsUnknown;

  struct Note {
    PageNumber page, parent;
    std::uint8_t flags;
  };

  bool Has(PageNumber page, unsigned flags) const {
    return page < flags_.size() && (flags_[page] & flags) != 0;
  }
  void Cover(PageNumber count);
  void Set(const Note& note);
  void Mark(PageNumber page, Flag flag);
  PageNumber RootOf(PageNumber page) const;
  void AddSubtree(const DatabasePages& pages, PageNumber page, PageNumber parent, int depth);
  void LearnOwners(const DatabasePages& before, const DatabasePages& after,
                   std::span<const PageNumber> changed);
  void LearnChains(const DatabasePages& pages, PageNumber holder);
  PageNumber OnlyTouchedChild(PageNumber page) const;
  void WalkNew(const DatabasePages& after, PageNumber page, PageNumber parent, PageNumber shared_root,
               int depth, std::vector<PageNumber>& found);
  void WalkOld(const DatabasePages& before, PageNumber page, bool share, int depth,
               std::vector<PageNumber>& found);

  std::vector<PageNumber> parents_;
  std::vector<std::uint8_t> flags_;
  std::size_t pages_with_unknown_chains_ = 0;

  std::vector<PageNumber> marked_, touched_roots_;
  std::size_t touched_count_ = 0;  // Those come first among the marked.
  std::vector<PageNumber>
      short_cuts_;  // Pages of both trees in hand, all of whose children but one are shared.
  std::vector<Note> notes_;
};

}  // namespace redoubt
