#include "primary/recovery/gap_review.h"

#include <fmt/format.h>

#include <algorithm>

#include "primary/recovery/page_history.h"
#include "primary/recovery/structure_check.h"

namespace redoubt {
namespace {

constexpr std::size_t kSmallCommitPages = 32, kFewPages = 8;
// A row with its index entry, going through its few states.
constexpr std::size_t kCyclePages = 2, kCycleSteps = 4;

bool WentBack(std::uint32_t from, std::uint32_t to) { return static_cast<std::int32_t>(to - from) < 0; }

// Any table or queue comes back to these.
bool HoldsNoRows(PageNumber page, std::string_view image) {
  const std::string_view header = image.substr(page == 1 ? kDatabaseHeaderBytes : 0);
  return AllZeros(image) || (page != 1 && (header[0] == 10 || header[0] == 13) && LoadBig16(&header[3]) == 0);
}

class GapReview {
 public:
  GapReview(const Gap& gap, const Progress& progress)
      : gap_(gap), progress_(progress), after_(CountersIn(*gap.present.Read(1))), before_(gap.counters) {
    if (gap.logged != nullptr && gap.logged->page_count() != 0) before_ = CountersIn(*gap.logged->Read(1));
    const PageNumber in_both = std::min(gap.last.page_count, gap.present.page_count());
    for (const PageNumber page : gap.differing) {
      if (page <= in_both && gap.frames.Get(page) <= gap.logged_frame) unexplained_.push_back(page);
    }
  }

  // The cheap ones come first.
  std::string Run() const {
    for (const auto rule : {&GapReview::Header, &GapReview::WrittenAroundSqlite, &GapReview::Wiped,
                            &GapReview::OlderVersions, &GapReview::Structure}) {
      if (std::string objection = (this->*rule)(); !objection.empty()) return objection;
    }
    return {};
  }

 private:
  std::string Header() const {
    if (!before_) return {};
    const auto older = [](const char* what, std::uint32_t from, std::uint32_t to) {
      return fmt::format("is older than its log: its {} went back from {} to {}", what, from, to);
    };
    if (WentBack(before_->changes, after_.changes))
      return older("change counter", before_->changes, after_.changes);
    // Leaving WAL mode counts as a change, and so does entering it again. A copy by VACUUM INTO shows
    // neither.
    if (gap_.left_wal_mode && WentBack(before_->changes + 2, after_.changes))
      return "is a copy: it is not in WAL mode, though its header shows no change of mode";
    if (WentBack(before_->schema, after_.schema))
      return older("schema version", before_->schema, after_.schema);
    if (after_.schema == before_->schema && after_.pages != 0 && after_.pages < before_->pages)
      return older("number of pages", before_->pages, after_.pages);
    return {};
  }

  std::string WrittenAroundSqlite() const {
    if (gap_.last_frame < gap_.logged_frame) return "is older than its log: its -wal has lost logged commits";
    if (!gap_.wal_holds_all || (unexplained_.empty() && gap_.last_frame > gap_.logged_frame)) return {};
    const std::vector<PageNumber>& pages = unexplained_.empty() ? gap_.differing : unexplained_;
    return fmt::format("differs from its log{}, though SQLite has not written there since",
                       pages.empty() ? "" : " in " + NamePages(pages));
  }

  std::string Wiped() const {
    const auto wiped = [&](PageNumber page) { return (*gap_.checksums)[page] == 0; };
    if (unexplained_.empty() || unexplained_.size() != gap_.differing.size() ||
        !std::ranges::all_of(unexplained_, wiped))
      return {};
    return fmt::format("has only zeros in {}, and no other change", NamePages(unexplained_));
  }

  std::string OlderVersions() const {
    // VACUUM, and an index that is made again, put pages back as they once were.
    const bool schema_moved_on = before_ && after_.schema != before_->schema;
    std::vector<PageNumber> candidates;
    for (const PageNumber page : unexplained_) {
      if (!schema_moved_on && !HoldsNoRows(page, *gap_.present.Read(page))) candidates.push_back(page);
    }
    if (candidates.empty() && gap_.new_wal_salts == 0) return {};
    const Returns returns =
        FindReturns(gap_.folder, gap_.last, candidates,
                    candidates.empty() ? PageChecksums() : *gap_.checksums, gap_.new_wal_salts, progress_);
    if (gap_.new_wal_salts != 0 && returns.has_salts)
      return "has an old -wal, whose commits were logged before";
    const std::size_t count = returns.pages.size();
    const bool any_new_content = candidates.size() > count + returns.recurring;
    const bool small_step_back =
        returns.undo_one_commit || (count <= kCyclePages && returns.steps_back <= kCycleSteps);
    const bool amid_new_work = 2 * count <= gap_.differing.size() || (count <= kFewPages && any_new_content);
    if (count <= kSmallCommitPages && (amid_new_work || (small_step_back && gap_.was_at_rest))) return {};
    return fmt::format("is older than its log: {} of the {} pages that differ are as they were earlier ({})",
                       count, gap_.differing.size(), NamePages(returns.pages));
  }

  // A fault that the log has too is no news.
  std::string Structure() const {
    if (gap_.was_malformed || gap_.file_is_unchanged) return {};
    std::set<std::string> faults = FindStructuralFaults(gap_.present, progress_);
    if (!faults.empty() && gap_.logged != nullptr) {
      for (const std::string& known : FindStructuralFaults(*gap_.logged, progress_)) faults.erase(known);
    }
    if (faults.empty()) return {};
    // Pages that belong to nothing mostly follow from another fault.
    const auto cause =
        std::ranges::find_if(faults, [](const std::string& fault) { return !fault.ends_with("nothing"); });
    return fmt::format("is malformed: {}", cause == faults.end() ? *faults.begin() : *cause);
  }

  const Gap& gap_;
  const Progress& progress_;
  const HeaderCounters after_;
  std::optional<HeaderCounters> before_;
  std::vector<PageNumber> unexplained_;  // Differing, with no frame to account for it.
};

}  // namespace

std::string ReviewGap(const Gap& gap, const Progress& progress) { return GapReview(gap, progress).Run(); }

}  // namespace redoubt
