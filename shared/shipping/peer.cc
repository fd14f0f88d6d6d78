#include "shared/shipping/peer.h"

#include <algorithm>

#include "redoubt/v1/replication.pb.h"

namespace redoubt {

v1::Greeting ToGreeting(const Peer& peer) {
  v1::Greeting greeting;
  greeting.set_database(peer.database);
  greeting.set_node(peer.name);
  greeting.set_address(peer.address);
  greeting.set_incarnation(peer.incarnation);
  if (!peer.lineage().epochs.empty()) greeting.set_log_state(EncodeLogState(peer.log));
  greeting.set_end(peer.log.end.lsa.byte);
  greeting.set_chain(peer.log.end.chain);
  greeting.set_is_primary(peer.is_primary);
  greeting.set_settled(peer.settled.byte);
  return greeting;
}

Peer FromGreeting(const v1::Greeting& greeting) {
  CheckPeerText(greeting.node(), greeting.address());
  Peer peer{greeting.database(), greeting.node(), greeting.address(), greeting.incarnation()};
  if (!greeting.log_state().empty()) peer.log = DecodeLogState(greeting.log_state());
  peer.log.end = {{greeting.end()}, greeting.chain()};
  peer.is_primary = greeting.is_primary();
  peer.settled = {greeting.settled()};
  return peer;
}

void CheckPeerText(const std::string& name, const std::string& address) {
  constexpr std::size_t kTextBytesMax = 300;
  if (name.empty() || name.size() > kTextBytesMax || address.size() > kTextBytesMax) {
    throw Error(Fault::kUsage,
                fmt::format("a node needs a name and an address of at most {} bytes each", kTextBytesMax),
                "set them with --name and --advertise");
  }
}

Outcome<EpochLsa> AskForHead(Channel& channel, const std::string& database, std::uint64_t database_id,
                             std::uint32_t hops, Duration patience) {
  v1::HeadRequest request;
  request.set_database(database);
  request.set_database_id(database_id);
  request.set_hops(hops);
  v1::HeadReply reply;
  try {
    reply = channel.Ask(method::kHead, request, std::min(patience, kSilenceMax));
  } catch (const Error& error) {
    return std::unexpected(error.what());  // Whatever ails it may pass.
  }
  return EpochLsa{reply.epoch(), {reply.end()}};
}

Kinship Compare(const Lineage& ours, const Lineage& theirs) {
  if (ours.database_id != theirs.database_id) return Kinship::kUnrelated;
  if (ours.current().number != theirs.current().number) {
    return ours.current().number > theirs.current().number ? Kinship::kOlder : Kinship::kNewer;
  }
  return ours.current().id == theirs.current().id ? Kinship::kSame : Kinship::kRival;
}

std::optional<Lsa> Fork(const Lineage& ours, const Lineage& theirs) {
  for (auto epoch = ours.epochs.rbegin(); epoch != ours.epochs.rend(); ++epoch) {
    const auto shared = std::ranges::find(theirs.epochs, epoch->id, &Epoch::id);
    if (shared != theirs.epochs.end())
      return std::min(*ours.EndOfEpoch(epoch->number), *theirs.EndOfEpoch(shared->number));
  }
  return std::nullopt;
}

}  // namespace redoubt
