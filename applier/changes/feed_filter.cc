#include "applier/changes/feed_filter.h"

#include <utility>

#include "applier/rows/filter/name_check.h"

namespace redoubt {

void FeedFilter::Resume(Lsa position, FilterMemory memory, Names held, bool review) {
  position_ = position;
  if (review) {
    earlier_ = std::move(memory);
    return;
  }
  verdicts_ = Verdicts(verdicts_.filter(), std::move(memory), std::move(held));
  TakeNewReports();
}

void FeedFilter::Replay(Lsa until, Rigor rigor) {
  for (const TableHistory::Step& step : tables_->steps()) {
    if (step.position.lsa <= position_ || step.position.lsa > until) continue;
    if (&step == &tables_->steps().front()) {
      verdicts_.Reconcile(tables_->TablesAt(step.position.lsa),
                          position_ == Lsa() ? Rigor::kStrongSigns : rigor);
    } else {
      verdicts_.Observe(DecodeMigration(step.migration), rigor);
    }
  }
  position_ = until;
}

void FeedFilter::SkipTo(const History& history, const Commit& commit) {
  if (!verdicts_.filter().Hides() || (position_ == commit.lsa && !earlier_)) {
    position_ = commit.lsa;
    return;
  }
  tables_ = TableHistory::Load(history);
  tables_->Extend(history, commit);
  if (earlier_) {
    const Lsa known_to = std::exchange(position_, {});
    Replay(known_to == Lsa() ? commit.lsa : std::min(known_to, commit.lsa), Rigor::kStrongSigns);
    verdicts_.Adopt(*earlier_);
  }
  Replay(commit.lsa, Rigor::kAllSigns);
}

void FeedFilter::SkipTo(const History& history, const Commit& commit,
                        const std::vector<TableOutline>& tables) {
  SkipTo(history, commit);
  tables_.reset();
  verdicts_.Reconcile(tables, std::exchange(earlier_, std::nullopt) ? Rigor::kStrongSigns : Rigor::kAllSigns);
  CheckNames({.exclude = verdicts_.filter().exclude}, tables, verdicts_.memory().Origins());
}

void FeedFilter::CheckConsumersNames(const History& history, const Commit& commit) {
  const TableFilter& filter = verdicts_.filter();
  TableHistory tables = tables_ ? *std::exchange(tables_, std::nullopt) : TableHistory::Load(history);
  const auto check = [&](const Commit& at) {
    tables.Extend(history, at);
    const std::vector<TableOutline> present = tables.TablesAt(at.lsa);
    CheckNames(filter, present, tables.AllNames());
    CheckColumnsCanGo(filter, present);
  };
  try {
    check(commit);
  } catch (const Error& error) {
    if (error.fault() != Fault::kUsage) throw;
    check(history.flushed().commit);
  }
}

std::vector<std::string> FeedFilter::TakeNewReports() {
  std::vector<std::string> reports = verdicts_.Reports();
  const Names known = std::exchange(reported_, {reports.begin(), reports.end()});
  std::erase_if(reports, [&](const std::string& report) { return known.contains(report); });
  return reports;
}

}  // namespace redoubt
