#include "shared/cluster/report_message.h"

#include <utility>

#include "redoubt/v1/election.pb.h"
#include "shared/cluster/failover_options.h"
#include "shared/shipping/peer.h"

namespace redoubt {
namespace {

// No honest peer speaks of longer.
Duration Bounded(std::uint64_t microseconds) {
  constexpr Duration kLongest = std::chrono::seconds(kLeaseSecondsMax);
  return Duration(std::min<std::uint64_t>(microseconds, kLongest.count()));
}

Handover HandoverOf(v1::GroupReport::Handover value) {
  return v1::GroupReport::Handover_IsValid(value) ? static_cast<Handover>(value) : Handover::kNone;
}

}  // namespace

v1::GroupReport ToMessage(const PeerReport& report) {
  v1::GroupReport message;
  message.set_node(report.name);
  message.set_address(report.address);
  message.set_run(report.run);
  message.set_group_id(report.group_id);
  for (const Copy& copy : report.copies) {
    v1::GroupReport::Copy& added = *message.add_copies();
    added.set_name(copy.name);
    added.set_database_id(copy.database_id);
    added.set_incarnation(copy.incarnation);
    added.set_epoch(copy.epoch);
    added.set_epoch_id(copy.epoch_id);
    added.set_end(copy.end.lsa.byte);
    added.set_chain(copy.end.chain);
    added.set_primary(copy.primary);
    added.set_leader(copy.leader);
    added.set_successor(copy.successor);
    added.set_fed(copy.fed);
  }
  for (const Member& member : report.members) {
    v1::GroupReport::Member& added = *message.add_members();
    added.set_node(member.name);
    added.set_address(member.address);
  }
  message.set_version(report.version);
  message.set_priority(report.priority);
  message.set_serving(report.serving);
  message.set_candidate(report.candidate);
  message.set_standing(report.standing);
  message.set_promise_microseconds(report.promise.count());
  message.set_certainty_microseconds(report.certainty.count());
  message.set_asks(static_cast<v1::GroupReport::Handover>(report.asks));
  message.set_grants(static_cast<v1::GroupReport::Handover>(report.grants));
  message.set_objection(report.objection);
  return message;
}

PeerReport FromMessage(const v1::GroupReport& message) {
  CheckPeerText(message.node(), message.address());
  if (message.copies().empty() || std::cmp_greater(message.members_size(), 4 * kMembersMax))
    throw Error(Fault::kUsage, "a report names no database, or too many members");
  PeerReport report{.name = message.node(),
                    .address = message.address(),
                    .run = message.run(),
                    .group_id = message.group_id(),
                    .version = message.version(),
                    .priority = message.priority(),
                    .serving = message.serving(),
                    .candidate = message.candidate(),
                    .standing = message.standing(),
                    .promise = Bounded(message.promise_microseconds()),
                    .certainty = Bounded(message.certainty_microseconds()),
                    .asks = HandoverOf(message.asks()),
                    .grants = HandoverOf(message.grants()),
                    .objection = message.objection()};
  for (const v1::GroupReport::Copy& copy : message.copies()) {
    report.copies.push_back({copy.name(),
                             copy.database_id(),
                             copy.incarnation(),
                             copy.epoch(),
                             copy.epoch_id(),
                             {{copy.end()}, copy.chain()},
                             copy.primary(),
                             copy.leader(),
                             copy.successor(),
                             copy.fed()});
  }
  std::ranges::sort(report.copies, {}, &Copy::database_id);
  for (const v1::GroupReport::Member& member : message.members()) {
    CheckPeerText(member.node(), member.address());
    report.members.push_back({member.node(), member.address()});
  }
  return report;
}

}  // namespace redoubt
