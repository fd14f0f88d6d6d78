#pragma once

#include "daemon/election/facts.h"

namespace redoubt {

// What the election needs of a database's roles. Under --etcd it alone decides who is in sync, whether a
// primary may claim anything, and who opens an epoch. It calls these one at a time, from its own task, and
// none of them may wait for the database's work.
class Electable {
 public:
  virtual ~Electable() = default;

  // A primary's `flushed` is read now, so it covers all that was acknowledged before the last Lead.
  virtual NodeView View() = 0;

  // For the primary of `epoch` alone, and in force on return: acknowledge only what all of `wait_for` have
  // flushed, and claim nothing (guarded writes, /primary, --exec) from `until` on, or before the first call.
  // `in_sync` is what counts towards `min_in_sync`. Standbys still become members in the log, as they
  // connect.
  virtual void Lead(std::uint32_t epoch, BootTime until, const Members& wait_for, const Members& in_sync) = 0;

  // Stop following, keep `version` in the control file, then show it as NodeView::stood_on, also after a
  // restart. With 0, forget it and follow again.
  virtual void Stand(std::uint64_t version) = 0;

  // This node has won: apply the log and open exactly this epoch, which may skip numbers. It is the only way
  // to an epoch but the first: a successor, or `promote --force`, shows itself in the view and waits for it.
  // Repeated until the view shows that epoch.
  virtual void Open(std::uint32_t epoch) = 0;

  // Greet the node at this address, which leads a later epoch. Repeated likewise.
  virtual void Meet(const std::string& address) = 0;

  void Obey(const NodeView& view, const Decision& decision) {
    if (view.primary) Lead(view.epoch, decision.lead_until, decision.wait_for, decision.in_sync);
    if (decision.stand_on != view.stood_on) Stand(decision.stand_on);
    if (decision.open_epoch != 0) Open(decision.open_epoch);
    if (!decision.leader_address.empty()) Meet(decision.leader_address);
  }
};

}  // namespace redoubt
