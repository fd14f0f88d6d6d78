#pragma once

#include "shared/role/served_database.h"

namespace redoubt {
namespace v1 {
class Announcement;
}

namespace proxy {

// This node's databases, taken as one.
class OwnDatabases {
 public:
  using List = std::vector<std::shared_ptr<ServedDatabase>>;
  using Glimpses = std::vector<Glimpse>;

  // Table replicas only tell where the primary is.
  void Replace(List with_logs, List table_replicas);
  std::vector<std::string> KnownAddresses() const;

  // As in Role. Call it after the application's bytes have been read, and before Survey.
  void Look(Glimpses& glimpses) const;

  // The rest is as of the last call of this.
  void Survey();

  std::uint64_t tenure() const { return tenure_; }
  const std::vector<Footing>& footings() const { return footings_; }
  // Each of these is true of all the databases.
  bool lead() const {
    return All([](const Footing& each) { return each.leads; });
  }
  bool take_writes() const {
    return All([](const Footing& each) { return each.takes_writes; });
  }
  bool stand_by() const {
    return All([](const Footing& each) { return each.lineage && !each.primary; });
  }
  bool any_is_sync() const { return std::ranges::any_of(footings_, &Footing::sync); }

  // Whether that node has the same databases, as far as this one knows its own.
  bool AreThoseOf(const v1::Announcement& announcement) const;
  // Whether readers here see all that it names.
  bool Show(const v1::Announcement& announcement) const;
  // Whether all that was glimpsed is acknowledged, by this node or else by the word of `primary`, if given.
  bool HaveSettled(const Glimpses& glimpses, const v1::Announcement* primary) const;

 private:
  bool All(const auto& test) const { return !footings_.empty() && std::ranges::all_of(footings_, test); }

  List databases_, table_replicas_;
  std::uint64_t replacements_ = 0, tenure_ = 0;
  std::vector<Footing> footings_;
};

}  // namespace proxy
}  // namespace redoubt
