#include "daemon/proxy/own_databases.h"

#include "redoubt/v1/proxy.pb.h"

namespace redoubt::proxy {
namespace {

using Position = v1::Announcement::Position;

// Null if it names no such database.
const Position* PositionIn(const v1::Announcement& announcement, const Lineage& lineage) {
  const auto& positions = announcement.positions();
  const auto found = std::ranges::lower_bound(positions, lineage.database_id, {}, &Position::database_id);
  return found != positions.end() && found->database_id() == lineage.database_id ? &*found : nullptr;
}

// How far this history is the same as that of the position's epoch. Nothing if it lacks that epoch.
std::optional<Lsa> SharedUpTo(const Lineage& lineage, const Position* position) {
  if (position == nullptr) return std::nullopt;
  const auto epoch =
      std::ranges::find(lineage.epochs.rbegin(), lineage.epochs.rend(), position->epoch_id(), &Epoch::id);
  return epoch == lineage.epochs.rend() ? std::nullopt : lineage.EndOfEpoch(epoch->number);
}

}  // namespace

void OwnDatabases::Replace(List with_logs, List table_replicas) {
  // One that is only added undoes nothing, but glimpses that were taken before lack it.
  if (with_logs != databases_) ++replacements_;
  databases_ = std::move(with_logs);
  table_replicas_ = std::move(table_replicas);
  Survey();
}

std::vector<std::string> OwnDatabases::KnownAddresses() const {
  // They are one group, and so have the same members.
  const List& all = databases_.empty() ? table_replicas_ : databases_;
  return all.empty() ? std::vector<std::string>() : all.front()->KnownAddresses();
}

void OwnDatabases::Look(Glimpses& glimpses) const {
  glimpses.resize(databases_.size());
  for (std::size_t i = 0; i < databases_.size(); ++i) {
    if (!glimpses[i].commit) databases_[i]->Look(glimpses[i]);
  }
}

void OwnDatabases::Survey() {
  footings_.clear();
  tenure_ = replacements_ << 40;
  for (const auto& database : databases_) tenure_ += footings_.emplace_back(database->footing()).tenure;
}

bool OwnDatabases::AreThoseOf(const v1::Announcement& announcement) const {
  const auto is_named = [&](const Footing& each) {
    return each.lineage && PositionIn(announcement, *each.lineage) != nullptr;
  };
  return std::ranges::none_of(footings_, [](const Footing& each) { return each.lineage != nullptr; }) ||
         std::ranges::any_of(footings_, is_named);
}

bool OwnDatabases::Show(const v1::Announcement& announcement) const {
  return std::cmp_equal(announcement.positions_size(), footings_.size()) && All([&](const Footing& each) {
           if (!each.lineage) return false;
           const Position* const position = PositionIn(announcement, *each.lineage);
           const std::optional<Lsa> shared = SharedUpTo(*each.lineage, position);
           return shared && Lsa{position->lsa()} <= std::min(*shared, each.reach);
         });
}

bool OwnDatabases::HaveSettled(const Glimpses& glimpses, const v1::Announcement* primary) const {
  for (std::size_t i = 0; i < footings_.size(); ++i) {
    const Footing& footing = footings_[i];
    const std::optional<Lsa>& commit = glimpses[i].commit;
    if (!commit || !footing.lineage) return false;
    if (footing.primary) {
      if (!footing.leads || *commit > footing.reach) return false;
      continue;
    }
    const Position* const position = primary != nullptr ? PositionIn(*primary, *footing.lineage) : nullptr;
    const std::optional<Lsa> shared = SharedUpTo(*footing.lineage, position);
    if (!shared || *commit > std::min(*shared, Lsa{position->lsa()})) return false;
  }
  return true;
}

}  // namespace redoubt::proxy
