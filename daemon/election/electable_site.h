#pragma once

#include "daemon/election/electable.h"
#include "daemon/roles/role.h"

namespace redoubt {

// Shows a database's roles to the election, and passes on its decisions.
class ElectableSite : public Electable {
 public:
  // `role` gives null between two roles.
  ElectableSite(Site& site, std::function<std::shared_ptr<Role>()> role)
      : site_(site), role_(std::move(role)) {}

  NodeView View() override;
  void Lead(std::uint32_t epoch, BootTime until, const Members& wait_for, const Members& in_sync) override;
  void Stand(std::uint64_t version) override;
  void Open(std::uint32_t epoch) override;
  void Meet(const std::string& address) override;

 private:
  Site& site_;
  const std::function<std::shared_ptr<Role>()> role_;
};

}  // namespace redoubt
