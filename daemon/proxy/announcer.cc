#include "daemon/proxy/announcer.h"

#include "shared/base/random.h"

namespace redoubt::proxy {

void Announcer::Add(std::shared_ptr<Call> call, bool reads_locally) {
  listeners_.push_back({std::move(call), reads_locally});
}

void Announcer::Update(const OwnDatabases& databases) {
  if (std::exchange(tenure_, databases.tenure()) != tenure_ || latest_.series() == 0)
    latest_.set_series(RandomId());
  next_positions_.clear();
  if (databases.lead()) {
    for (const Footing& each : databases.footings())
      next_positions_.emplace_back(each.lineage->database_id, each.lineage->current().id, each.reach);
    std::ranges::sort(next_positions_);
  }
  if (next_positions_ == positions_) return;
  positions_.swap(next_positions_);
  latest_.set_number(latest_.number() + 1);
  latest_.set_sync(databases.any_is_sync());
  latest_.set_epoch(positions_.empty() ? 0 : databases.footings().front().lineage->current().number);
  latest_.clear_positions();
  for (const auto& [database_id, epoch_id, lsa] : positions_) {
    v1::Announcement::Position& position = *latest_.add_positions();
    position.set_database_id(database_id);
    position.set_epoch_id(epoch_id);
    position.set_lsa(lsa.byte);
  }
}

void Announcer::Announce(const OwnDatabases& databases, bool serving) {
  Update(databases);
  latest_.set_serving(serving);
  const Instant now = Now();
  std::erase_if(listeners_, [&](Listener& listener) {
    const bool has_news =
        listener.serving != serving || (listener.reads_locally && listener.number != latest_.number());
    if (!has_news && now < listener.told + kAnnounceEvery * 3 / 4) return false;
    try {
      if (!listener.call->CanWrite()) return listener.call->Ended();
      listener.call->Write(latest_, {});
    } catch (const Error&) {
      return true;
    }
    listener.number = latest_.number();
    listener.serving = serving;
    listener.told = now;
    return false;
  });
}

}  // namespace redoubt::proxy
