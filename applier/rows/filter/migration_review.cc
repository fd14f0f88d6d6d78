#include "applier/rows/filter/migration_review.h"

#include <algorithm>
#include <span>
#include <utility>

#include "applier/rows/text.h"

namespace redoubt {
namespace {

// A table after the commit.
struct Arrival {
  const TableStep& step;
  const TableOutline& outline;
  std::string name;
  Signature signature;
  WatchedTable watched;  // At first as it was before the commit.
  bool is_new = true;    // Nothing vouches that it is the table which it was.
  bool has_new_name = true;
};

// A table whose rows or columns others may come to hold.
struct Secret {
  std::string_view name;  // Empty if it is gone.
  const WatchedTable& table;
  bool is_partial;        // Only some of its columns are kept back.
  bool vanished = false;  // In this commit, and nothing has taken its place.
};

class MigrationReview {
 public:
  MigrationReview(const TableFilter& filter, Rigor rigor, FilterMemory& memory)
      : filter_(filter), rigor_(rigor), memory_(memory) {}

  void Run(const Migration& migration, const Forerunners& forerunners) {
    for (const TableStep& step : migration) Follow(step);
    for (Arrival& arrival : arrivals_) ApplyNames(arrival);
    for (Arrival& arrival : arrivals_) FollowValues(arrival);
    if (rigor_ != Rigor::kNoSigns) FindSecrets();
    for (Arrival& arrival : arrivals_) {
      if (!arrival.outline.owner.empty()) continue;
      if (arrival.watched.reason == WatchedTable::kNone) LookForSigns(arrival);
      if (arrival.has_new_name) Succeed(arrival);
      if (const auto later = forerunners.find(arrival.name); later != forerunners.end())
        Foresee(arrival, later->second);
    }
    for (Arrival& arrival : arrivals_) Store(arrival);
    // An index may be over a table that a trigger fills.
    for (bool found = rigor_ != Rigor::kNoSigns; std::exchange(found, false);) {
      for (Arrival& arrival : arrivals_) found = LookAtIntakes(arrival) || found;
    }
    AgeGoneTables();
  }

 private:
  // Takes a table's entry out of the memory, and on to what it became.
  void Follow(const TableStep& step) {
    WatchedTable watched;
    std::string former;
    bool goes_on = step.before && step.after;
    if (step.before) {
      former = FoldName(step.before->name);
      if (auto entry = memory_.present.extract(former)) watched = former_[former] = std::move(entry.mapped());
      if (watched.HidesNothing()) watched.signature = Signature::Of(*step.before);
    }
    const std::string name = step.after ? FoldName(step.after->name) : "";
    const Signature signature = step.after ? Signature::Of(*step.after) : Signature();
    if (step.before && name != former) {
      if (IsLetThrough(filter_, former, watched)) watched.reason = WatchedTable::kNone;
      // A table that took the row of a dropped one in the schema passes for that one renamed.
      if (watched.IsOnlyAlike() && watched.signature.SharedWith(signature) == 0) goes_on = false;
      // A name vouches for the next table to have it only if it has stood all signs, and was no draft's.
      const bool is_draft = goes_on && (memory_.FindGone(name) != nullptr || filter_.exclude.Match(name) ||
                                        filter_.exclude.MatchColumnsOf(name));
      const bool matters =
          !watched.HidesNothing() ? !watched.IsOnlyAlike() : rigor_ == Rigor::kAllSigns && !is_draft;
      WatchedTable buried = watched;
      buried.is_stale = goes_on;
      if (step.before->owner.empty() && matters) memory_.Bury(former, buried, filter_);
      if (!goes_on && !watched.HidesNothing() && step.before->owner.empty()) dropped_[former] = watched;
    }
    if (!step.after) return;
    arrivals_.push_back({step, *step.after, name, signature, goes_on ? watched : WatchedTable(),
                         !goes_on || (name != former && signature.all != watched.signature.all),
                         name != former});
  }

  void ApplyNames(Arrival& arrival) {
    WatchedTable& watched = arrival.watched;
    const WatchedTable prior = watched;
    watched.columns.clear();
    InheritColumns(arrival, prior, true);
    if (filter_.exclude.Match(arrival.name)) {
      watched.reason = WatchedTable::kExcluded;
      watched.origin = arrival.name;
    } else if (watched.reason == WatchedTable::kExcluded) {
      watched.reason = WatchedTable::kRenamed;
    }
    for (const ColumnOutline& each : arrival.outline.columns) {
      const std::string column = FoldName(each.name);
      const bool by_origin = !watched.origin.empty() && filter_.exclude.Match(watched.origin, column);
      if (!by_origin && !filter_.exclude.Match(arrival.name, column)) continue;
      watched.columns[column] = column;
      if (watched.origin.empty()) watched.origin = arrival.name;
    }
  }

  static void InheritColumns(Arrival& arrival, const WatchedTable& prior, bool descends) {
    InheritHiddenColumns(arrival.outline, prior, descends, arrival.watched.columns);
    if (!arrival.watched.columns.empty() && arrival.watched.origin.empty())
      arrival.watched.origin = prior.origin;
  }

  void FollowValues(Arrival& arrival) {
    WatchedTable& watched = arrival.watched;
    for (const ColumnOutline& column : arrival.outline.columns) {
      for (const ColumnName& from : column.values_from) {
        const auto found = former_.find(from.table);
        if (found == former_.end()) continue;
        const WatchedTable& source = found->second;
        if (IsColumnHidden(filter_, from.table, source, from.column)) {
          watched.columns.try_emplace(FoldName(column.name), source.columns.at(from.column));
          if (watched.origin.empty()) watched.origin = source.origin;
        }
        const bool is_secret = source.reason != WatchedTable::kNone && !source.IsOnlyAlike() &&
                               !IsLetThrough(filter_, from.table, source) &&
                               !filter_.exclude.MatchColumnsOf(source.origin) &&
                               source.signature.telling.contains(Signature::KeyOf(from.column));
        if (!is_secret || (watched.reason != WatchedTable::kNone && !watched.IsOnlyAlike())) continue;
        watched.reason = WatchedTable::kContent;
        watched.origin = source.origin;
      }
    }
  }

  static void Foresee(Arrival& arrival, const WatchedTable& later) {
    WatchedTable& watched = arrival.watched;
    watched.columns.insert(later.columns.begin(), later.columns.end());
    if (watched.reason != WatchedTable::kNone) return;
    if (later.reason != WatchedTable::kNone) watched.reason = WatchedTable::kForerunner;
    if (later.reason != WatchedTable::kNone || watched.origin.empty()) watched.origin = later.origin;
  }

  void FindSecrets() {
    const auto add = [&](const std::string& name, const WatchedTable& table, bool vanished = false) {
      const bool is_partial = table.reason == WatchedTable::kNone || IsLetThrough(filter_, name, table);
      if (!is_partial || !table.columns.empty()) secrets_.push_back({name, table, is_partial, vanished});
    };
    static const std::string kGone;
    for (const auto& [name, table] : memory_.present) add(name, table);
    for (const Arrival& arrival : arrivals_) {
      const WatchedTable& watched = arrival.watched;
      if (watched.HidesNothing() || !arrival.outline.owner.empty()) continue;
      // A copy may have the old columns.
      if (!watched.signature.all.empty() && watched.signature.all != arrival.signature.all)
        add(arrival.name, copies_.emplace_back(watched));
      copies_.emplace_back(watched).signature = arrival.signature;
      add(arrival.name, copies_.back());
    }
    Names names, firm_origins;
    for (const Secret& secret : dropped_.empty() ? std::span<Secret>() : secrets_) {
      names.emplace(secret.name);
      if (!secret.table.IsOnlyAlike()) firm_origins.insert(secret.table.origin);
    }
    for (const auto& [name, gone] : dropped_) {
      const bool replaced = names.contains(name) || names.contains(gone.origin) ||
                            (gone.IsOnlyAlike() && firm_origins.contains(gone.origin));
      add(kGone, gone, !replaced);
      if (replaced || gone.IsOnlyAlike()) continue;
      for (auto& each : memory_.present) Outlive(each.second, gone);
      for (Arrival& arrival : arrivals_) Outlive(arrival.watched, gone);
    }
    for (const auto& [name, table] : memory_.gone) {
      if (table.reason != WatchedTable::kNone || !table.is_stale) add(kGone, table);
    }
  }

  void AgeGoneTables() {
    std::erase_if(memory_.gone, [&](const auto& gone) {
      const auto has_taken_over = [&](const auto& each) {
        return each.second.reason == WatchedTable::kNone && each.second.origin == gone.second.origin;
      };
      return gone.second.reason == WatchedTable::kNone && dropped_.contains(gone.first) &&
             std::ranges::any_of(memory_.present, has_taken_over);
    });
    // A rebuild makes its table again by the next commit.
    for (auto& [name, table] : memory_.gone) table.is_stale = table.is_stale || !dropped_.contains(name);
  }

  static void Outlive(WatchedTable& table, const WatchedTable& gone) {
    if (table.IsOnlyAlike() && table.origin == gone.origin) table.reason = WatchedTable::kSuccessor;
  }

  static bool Resembles(const Signature& table, const Secret& secret) {
    return secret.table.signature.IsMostlyIn(table);
  }

  // Whether it has room for the columns that a table hides: under their names, or under names of its own.
  static bool CouldHoldColumns(const Arrival& arrival, const WatchedTable& secret, bool may_descend) {
    return std::ranges::any_of(arrival.outline.columns, [&](const ColumnOutline& column) {
      const std::string name = FoldName(column.name);
      if (arrival.watched.columns.contains(name)) return false;
      return secret.columns.contains(name) ||
             (!secret.signature.Has(name) && (may_descend || !column.Is(ColumnOutline::kCommonplace)));
    });
  }

  WatchedTable::Reason SignOf(const Arrival& arrival, const Secret& secret) const {
    using enum WatchedTable::Reason;
    const WatchedTable& table = secret.table;
    // Like tables that hide like columns are common, as with a table for each tenant.
    if (secret.is_partial && table.columns == arrival.watched.columns &&
        table.signature.order == arrival.signature.order)
      return kNone;
    const bool all_signs = rigor_ == Rigor::kAllSigns, alike = Resembles(arrival.signature, secret);
    const std::size_t shared = table.signature.SharedWith(arrival.signature);
    if (secret.name == arrival.name || (rigor_ == Rigor::kBackwards && shared == 0) ||
        (secret.is_partial && !CouldHoldColumns(arrival, table, shared > 0)))
      return kNone;
    if (!arrival.is_new) {
      const Signature& earlier = arrival.watched.signature;
      const bool altered = arrival.step.same_tree && earlier.IsMostlyIn(arrival.signature);
      const bool replaced = !earlier.telling.empty() && earlier.SharedWith(arrival.signature) == 0;
      if (altered || (!arrival.watched.columns.empty() && arrival.watched.origin == table.origin))
        return kNone;
      if (secret.vanished && (alike || replaced)) return kSuccessor;
      if (!alike || Resembles(earlier, secret)) return kNone;
    } else if (secret.vanished) {
      return kSuccessor;
    }
    const bool named = HasNameWithin(arrival.name, table.origin) || HasNameWithin(arrival.name, secret.name);
    if (alike && (all_signs || named || shared >= 3)) return kColumns;
    if (!all_signs) return kNone;
    const auto takes = [&](const auto& column) {
      return arrival.signature.Has(column.first) && !arrival.watched.columns.contains(column.first);
    };
    if (secret.is_partial && std::ranges::any_of(table.columns, takes)) return kColumns;
    return named ? kName : kNone;
  }

  void LookForSigns(Arrival& arrival) const {
    const Secret* strongest = nullptr;
    WatchedTable::Reason reason = WatchedTable::kNone;
    std::string heir_of;
    for (const Secret& secret : secrets_) {
      // Renamed and rebuilt at once, it needs to keep back only the columns.
      if (arrival.is_new && secret.is_partial && secret.vanished && Resembles(arrival.signature, secret)) {
        InheritColumns(arrival, secret.table, true);
        heir_of = secret.table.origin;
      }
    }
    for (const Secret& secret : secrets_) {
      if (secret.is_partial && secret.table.origin == heir_of) continue;
      const WatchedTable::Reason sign = SignOf(arrival, secret);
      if (sign == WatchedTable::kNone || (strongest != nullptr && sign >= reason)) continue;
      strongest = &secret;
      reason = sign;
    }
    if (strongest == nullptr) return;
    InheritColumns(arrival, strongest->table,
                   strongest->vanished || Resembles(arrival.signature, *strongest));
    arrival.watched.reason = reason;
    arrival.watched.origin = strongest->table.origin;
  }

  // A table that takes the name of one that was passed on is that one rebuilt, whatever it was called
  // meanwhile.
  void Succeed(Arrival& arrival) const {
    const WatchedTable* const predecessor = memory_.FindGone(arrival.name);
    if (predecessor == nullptr || predecessor->reason != WatchedTable::kNone) return;
    WatchedTable& watched = arrival.watched;
    if (!arrival.is_new && watched.reason == WatchedTable::kNone) return;  // Its columns have been judged.
    const bool is_heir =
        (watched.reason == WatchedTable::kSuccessor || watched.reason == WatchedTable::kForerunner) &&
        watched.origin == predecessor->origin;
    const bool took_on_a_secret = std::ranges::any_of(secrets_, [&](const Secret& secret) {
      return !secret.table.IsOnlyAlike() && secret.table.origin != predecessor->origin &&
             Resembles(arrival.signature, secret) && !Resembles(predecessor->signature, secret);
    });
    if ((watched.IsOnlyAlike() || is_heir) && !took_on_a_secret) {
      watched.reason = WatchedTable::kNone;
      if (watched.origin != predecessor->origin) {
        std::erase_if(watched.columns, [&](const auto& column) {
          return !filter_.exclude.Match(arrival.name, column.first) &&
                 predecessor->signature.Has(column.first);
        });
      }
      if (!predecessor->origin.empty()) watched.origin = predecessor->origin;
    }
    InheritColumns(arrival, *predecessor, true);
  }

  void Store(Arrival& arrival) {
    WatchedTable& watched = arrival.watched;
    HideGeneratedColumns(arrival.outline, watched.columns);
    watched.needs_columns = NeedsHiddenColumn(filter_, arrival.outline, watched);
    watched.signature = arrival.signature;
    watched.spelling = arrival.outline.name;
    // A shadow table's columns are its module's, not the user's.
    if (!arrival.outline.owner.empty() && watched.reason == WatchedTable::kNone) return;
    std::erase_if(memory_.gone, [&](const auto& gone) {
      return gone.first == arrival.name && gone.second.reason == WatchedTable::kNone;
    });
    if (!watched.HidesNothing()) memory_.present[arrival.name] = watched;
  }

  // True if it is now withheld.
  bool LookAtIntakes(Arrival& arrival) {
    if (arrival.watched.reason != WatchedTable::kNone && !arrival.watched.IsOnlyAlike()) return false;
    for (const Intake& intake : arrival.outline.intakes) {
      const std::optional<std::string> origin =
          intake.table == arrival.name ? std::nullopt : OriginOf(intake);
      if (!origin) continue;
      arrival.watched.reason = WatchedTable::kContent;
      arrival.watched.origin = *origin;
      memory_.present[arrival.name] = arrival.watched;
      return true;
    }
    return false;
  }

  // The excluded table whose content comes this way, if any does.
  std::optional<std::string> OriginOf(const Intake& intake) const {
    const auto found = memory_.present.find(intake.table);
    if (found == memory_.present.end())
      return filter_.exclude.Match(intake.table) ? std::optional(intake.table) : std::nullopt;
    const WatchedTable& source = found->second;
    const bool whole = source.reason != WatchedTable::kNone && !IsLetThrough(filter_, intake.table, source);
    const bool takes = std::ranges::any_of(intake.columns, [&](const std::string& column) {
      if (column == "*") return whole || !source.columns.empty();
      return whole ? source.signature.Has(column) && column != "id"
                   : IsColumnHidden(filter_, intake.table, source, column);
    });
    return takes || (whole && intake.is_index) ? std::optional(source.origin) : std::nullopt;
  }

  const TableFilter& filter_;
  const Rigor rigor_;
  FilterMemory& memory_;
  std::map<std::string, WatchedTable> former_;  // Those that the commit changes, as they were.
  std::vector<Arrival> arrivals_;
  std::map<std::string, WatchedTable> dropped_;
  std::deque<WatchedTable> copies_;
  std::vector<Secret> secrets_;
};

}  // namespace

bool IsLetThrough(const TableFilter& filter, const std::string& name, const WatchedTable& table) {
  if (table.reason <= WatchedTable::kExcluded || name.empty()) return false;
  return filter.allow.Match(name) ||
         (table.reason > WatchedTable::kForerunner && filter.include.tables.contains(name));
}

void ReviewMigration(const TableFilter& filter, const Migration& migration, Rigor rigor,
                     const Forerunners& forerunners, FilterMemory& memory) {
  MigrationReview(filter, rigor, memory).Run(migration, forerunners);
}

}  // namespace redoubt
