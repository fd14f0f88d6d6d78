#include <algorithm>

#include "simulated_node.h"

namespace redoubt::simulation {

void World::CheckClaims() {
  const Node* leader_of_any = nullptr;
  for (int database = 0; database < databases; ++database) {
    const Node* leader = nullptr;
    for (const auto& node : nodes) {
      if (!node->AllowsWrites(database)) continue;
      two_leaders |= leader != nullptr;
      split_group |= grouped && leader == nullptr && leader_of_any != nullptr && leader_of_any != node.get();
      leader_of_any = leader = node.get();
    }
    copy_took_part |= clone && clone->Claims(database);
  }
}

void World::CheckAppend(int database, const LogRecord* record) {
  for (const auto& node : nodes) {
    const LogRecord* other = node->log(database);
    while (other != nullptr && other->length > record->length) other = other->previous;
    two_logs_of_an_epoch |= other != nullptr && other != record && other->length == record->length &&
                            other->epoch().id == record->epoch().id;
  }
}

void World::Acknowledge(int database, const LogRecord* commit) {
  ++commits;
  // A wiped disk's word may arrive after it has gone.
  const auto disks = std::ranges::count_if(
      nodes, [&](const auto& node) { return Contains(node->FlushedLog(database), commit); });
  const bool is_archived = elects() && !archives.empty() && archives[database].Has(commit);
  too_few_disks |=
      mode != Mode::kAsync && std::cmp_less_equal(disks + wiped + (is_archived ? 1 : 0), min_in_sync);
  // Force under an arbiter gives up whatever its node has missed by the time that the lease runs out.
  if (!elects() || std::ranges::none_of(nodes, &Node::forcing)) acknowledged.emplace_back(database, commit);
}

}  // namespace redoubt::simulation
