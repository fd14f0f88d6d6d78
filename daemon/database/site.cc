#include "daemon/database/site.h"

#include "daemon/database/window.h"
#include "shared/base/logging.h"

namespace redoubt {

Site::Site(const DatabaseOptions& options, const NodeContext& node, Journal& journal, Waker wake)
    : options(options),
      node(node),
      journal(journal),
      wake(std::move(wake)),
      // A daemon that is restarted daily is still inspected.
      next_inspection(Now() + std::min<Duration>(options.verify_every, 1h)),
      disk(options.data_dir, WalPath(options.path)),
      store(disk, options.data_dir, SegmentBytesFor(options, disk.Measure())),
      followers(store, node.name,
                {[this] { return CurrentFreshness(); }, this->wake,
                 [this](const Error&) { damage_found.Notify(); }}),
      changes(store, RowCacheBytesFor(disk.Measure()),
              {[this] { return CurrentFreshness(); }, [this] { return Self(); },
               [this](const Error&) { damage_found.Notify(); },
               [&journal](const std::string& text) { journal.Note("changes", text); }}),
      peers(
          node.connect, [this] { return Self(); }, this->wake) {
  store.ages().SetDelay(options.delay);
  const std::uint64_t stood_on = elects() ? store.control().stood_on : 0;
  intent.Exchange({.stand_on = stood_on, .stood_on = stood_on});
}

std::string Site::MissingElection() const {
  if (elects() || options.no_etcd || !Self().lineage().membership.elects) return {};
  return "this cluster uses etcd, so this node cannot lead without it; restart it with --etcd or, to end "
         "automatic "
         "failover, restart every member with --no-etcd, standbys first";
}

Peer Site::Self() const {
  const Control control = store.control();
  Peer self{options.name, node.name, node.address, control.incarnation};
  try {
    if (const auto log = store.log()) self.log = log->flushed();
  } catch (const Error&) {
    // The log has failed, and its role reports that.
  }
  if (self.lineage().epochs.empty()) {
    self.log = control.log_state.empty() ? LogState() : DecodeLogState(control.log_state);
  }
  self.is_primary = EventInLog(self.lineage(), control, node.name) == RoleEvent::kOpenedHere;
  return self;
}

std::vector<std::string> Site::KnownAddresses() const {
  const Peer self = Self();
  std::set<std::string> known{options.follow, intent.Get().leader_address};
  const auto add_members = [&](const Lineage& lineage) {
    for (const std::string& address : MemberAddresses(lineage, node.address)) known.insert(address);
  };
  add_members(self.lineage());
  for (const Sighting& sighting : peers.All()) {
    if (!sighting.peer) continue;
    const Kinship kinship = Compare(self.lineage(), sighting.peer->lineage());
    if (kinship == Kinship::kNewer) add_members(sighting.peer->lineage());
    if (kinship == Kinship::kNewer || (kinship != Kinship::kUnrelated && sighting.peer->is_primary)) {
      known.insert(sighting.address);
    }
  }
  known.erase("");
  known.erase(node.address);
  return {known.begin(), known.end()};
}

RoleState Site::Apply(RoleEvent event) {
  return state_.Update([&](RoleState& state) { return state = NextState(state, event); });
}

void Site::Fail(const Error& error) {
  failure_.Update([&](std::optional<Error>& failure) {
    if (!failure) failure = error;
  });
  wake();
}

ErrorHandler Site::FailureHandler() {
  return [this](const Error& error) { Fail(error); };
}

Progress Site::progress() const {
  return [&meter = journal.meter(), cancellation = cancellation()](std::string_view what, std::uint64_t done,
                                                                   std::uint64_t total) {
    cancellation->ThrowIfCancelled();
    meter.Report(what, done, total);
  };
}

DatabaseFile& Site::OpenDatabase() {
  if (!database) database = std::make_unique<DatabaseFile>(options.path);
  return *database;
}

Freshness Site::CurrentFreshness() const {
  return {std::max(Now() - fresh_until.load(), Duration()), clock_offset};
}

}  // namespace redoubt
