#include "shared/shipping/neighbours.h"

#include <set>

namespace redoubt {
namespace {

Instant LastLogged(const Store& store) {
  const WallTime time = store.Summarize().log.time;
  return Now() - (time == WallTime() ? Duration() : std::max(WallNow() - time, Duration()));
}

}  // namespace

Neighbours::Neighbours(const NodeContext& node, std::string database, std::string follow, Store& store,
                       Hooks hooks)
    : node_(node),
      database_(std::move(database)),
      follow_(std::move(follow)),
      store_(store),
      complete_to_(LastLogged(store)),
      followers_(store, node.name,
                 {[this] { return freshness(); }, std::move(hooks.follower_came_or_went),
                  std::move(hooks.found_damage)}),
      peers_(node.connect, [this] { return Self(); }, std::move(hooks.peer_answered)) {}

Peer Neighbours::Self() const {
  const Store::Summary own = store_.Summarize();
  return {database_, node_.name, node_.address, own.incarnation, own.log, own.is_primary, own.settled};
}

std::vector<std::string> Neighbours::KnownAddresses() const {
  const Peer self = Self();
  std::set<std::string> known{follow_, lead_.Get()};
  const auto add_members = [&](const Lineage& lineage) {
    for (const std::string& address : MemberAddresses(lineage, node_.address)) known.insert(address);
  };
  add_members(self.lineage());
  for (const Sighting& sighting : peers_.All()) {
    if (!sighting.peer) continue;
    const Kinship kinship = Compare(self.lineage(), sighting.peer->lineage());
    if (kinship == Kinship::kNewer) add_members(sighting.peer->lineage());
    if (kinship == Kinship::kNewer || (kinship != Kinship::kUnrelated && sighting.peer->is_primary))
      known.insert(sighting.address);
  }
  known.erase("");
  known.erase(node_.address);
  return {known.begin(), known.end()};
}

void Neighbours::NoteFresh(Instant until, Duration clock_offset) {
  fresh_until_ = until;
  clock_offset_ = clock_offset;
  store_.ages().NoteClock(WallNow() + clock_offset);
}

std::unique_ptr<Neighbours::ArrearsSource> Neighbours::TellArrearsBy(std::function<Arrears()> arrears) {
  arrears_.Exchange(std::move(arrears));
  return std::make_unique<ArrearsSource>(*this);
}

Neighbours::ArrearsSource::~ArrearsSource() {
  neighbours_.arrears_.Update([&](std::function<Arrears()>& arrears) {
    if (arrears) neighbours_.complete_to_ = Now() - std::exchange(arrears, nullptr)().behind;
  });
}

Freshness Neighbours::freshness() const {
  const Duration silence = std::max(Now() - fresh_until_.load(), Duration());
  return {silence, clock_offset_, arrears_.Update([&](const std::function<Arrears()>& arrears) {
            return arrears ? arrears()
                           : Arrears{std::max(silence, Duration(Now() - complete_to_.load())) + 1s};
          })};
}

}  // namespace redoubt
