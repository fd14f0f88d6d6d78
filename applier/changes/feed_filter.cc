#include "applier/changes/feed_filter.h"

#include <algorithm>
#include <utility>

#include "applier/rows/filter/foresight.h"
#include "applier/rows/filter/name_check.h"
#include "applier/rows/text.h"

namespace redoubt {

void FeedFilter::Resume(Lsa position, FilterMemory memory, Names held, Recall recall) {
  position_ = position;
  recall_ = recall;
  earlier_ = std::move(memory);
  held_ = std::move(held);
  if (recall != Recall::kTrusted) return;
  verdicts_ = Verdicts(verdicts_.filter(), earlier_, held_);
  NoteVerdicts();
  reports_.clear();
}

void FeedFilter::Rewind(Lsa fork) {
  position_ = std::min(position_, fork);
  if (recall_ != Recall::kTrusted) return;
  // An abandoned commit may have made it forget a table or a column that is now back.
  recall_ = Recall::kLacking;
  verdicts_ = Verdicts(verdicts_.filter());
}

void FeedFilter::Approach(Lsa commit) {
  position_ = commit;
  if (forerunners_.empty()) return;
  const auto found = forerunners_.find(commit);
  verdicts_.Expect(found == forerunners_.end() ? Forerunners() : found->second);
}

void FeedFilter::Foresee(const TableHistory& tables) {
  std::vector<Migration> migrations;
  for (const TableHistory::Step& step : tables.steps()) migrations.push_back(DecodeMigration(step.migration));
  std::vector<Forerunners> found =
      FindForerunners(verdicts_.filter(), tables.TablesAt(Lsa::Max()), migrations);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (!found[i].empty()) forerunners_[tables.steps()[i].position.lsa].merge(found[i]);
  }
}

void FeedFilter::Replay(const TableHistory& tables, Lsa until, Rigor rigor) {
  const Lsa from = position_;
  for (const TableHistory::Step& step : tables.steps()) {
    if (step.position.lsa <= from || step.position.lsa > until) continue;
    Approach(step.position.lsa);
    if (&step == &tables.steps().front()) {
      verdicts_.Reconcile(tables.TablesAt(step.position.lsa), from == Lsa() ? Rigor::kStrongSigns : rigor);
    } else {
      verdicts_.Observe(DecodeMigration(step.migration), rigor);
    }
  }
  verdicts_.Expect({});
  position_ = until;
}

void FeedFilter::Check(const TableHistory& tables) {
  const TableFilter& filter = verdicts_.filter();
  const std::vector<TableOutline> latest = tables.TablesAt(Lsa::Max());
  FormerNames former = tables.AllNames();
  earlier_.AddOrigins(former);
  CheckNames(check_all_ ? filter : TableFilter{.exclude = filter.exclude}, latest, former);
  if (!std::exchange(check_all_, false)) return;
  CheckColumnsCanGo(filter, latest);
  for (const std::string& pattern : IdlePatterns(filter, latest))
    reports_.push_back(OnOneLine(fmt::format("the pattern {} matches no table or column so far", pattern)));
}

void FeedFilter::SkipTo(const History& history, const Commit& commit) {
  const Recall recall = std::exchange(recall_, Recall::kTrusted);
  const bool hides = verdicts_.filter().Hides();
  if (!check_all_ && (!hides || (recall == Recall::kTrusted && position_ == commit.lsa))) {
    position_ = commit.lsa;
    return;
  }
  TableHistory tables = TableHistory::Load(history);
  tables.Extend(history, commit);
  if (recall != Recall::kTrusted) {
    tables.Extend(history, history.flushed().commit);
    Check(tables);
  }
  if (hides && recall != Recall::kTrusted) {
    Foresee(tables);
    const Lsa known_to = std::exchange(position_, {});
    Replay(tables, known_to == Lsa() ? commit.lsa : std::min(known_to, commit.lsa),
           recall == Recall::kNewFilter ? Rigor::kStrongSigns : Rigor::kAllSigns);
    if (recall == Recall::kLacking) verdicts_.Acquit(held_);
    verdicts_.Adopt(earlier_);
  }
  if (hides) Replay(tables, commit.lsa, Rigor::kAllSigns);
  position_ = commit.lsa;
}

void FeedFilter::SkipTo(const History& history, const Commit& commit,
                        const std::vector<TableOutline>& tables) {
  const Rigor rigor = recall_ == Recall::kNewFilter ? Rigor::kStrongSigns : Rigor::kAllSigns;
  SkipTo(history, commit);
  verdicts_.Reconcile(tables, rigor);
}

void FeedFilter::NoteVerdicts() {
  const std::vector<std::string> all = verdicts_.Reports();
  const Names known = std::exchange(reported_, {all.begin(), all.end()});
  std::ranges::copy_if(all, std::back_inserter(reports_),
                       [&](const std::string& report) { return !known.contains(report); });
}

std::vector<std::string> FeedFilter::TakeReports() { return std::exchange(reports_, {}); }

}  // namespace redoubt
