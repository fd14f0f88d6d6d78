#include "shared/shipping/peer_directory.h"

#include <algorithm>

#include "redoubt/v1/replication.pb.h"

namespace redoubt {
namespace {

constexpr Duration kGreetingPatience = 2s;
constexpr std::size_t kSightingsMax = 4 * kMembersMax;

}  // namespace

PeerDirectory::PeerDirectory(Connector connect, std::function<Peer()> self, Waker on_news)
    : connect_(std::move(connect)),
      self_(std::move(self)),
      on_news_(std::move(on_news)),
      collector_(
          Lane::kPrompt, [this] { Collect(); },
          [](const Error&) { REDOUBT_CHECK(!"each call's error is caught"); }) {}

void PeerDirectory::Ask(const std::vector<std::string>& addresses, Duration interval) {
  std::optional<v1::Greeting> greeting;
  for (const std::string& address : addresses) {
    const Sighting known = At(address);
    if (interval > Duration() && (known.asking || Now() < known.asked + interval)) continue;
    if (!greeting) greeting = ToGreeting(self_());
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_[address];
    entry.sighting.address = address;
    entry.sighting.asked = Now();
    entry.sighting.asking = true;
    entry.call = connect_(address)->Start(method::kGreet, *greeting);
    entry.call->Finish();
    entry.call->OnEvent(collector_.Waker());
  }
}

void PeerDirectory::Collect() {
  bool news = false;
  std::unique_lock lock(mutex_);
  for (auto& [address, entry] : entries_) {
    if (!entry.call) continue;
    Sighting& sighting = entry.sighting;
    try {
      v1::Greeting reply;
      if (!entry.call->TryRead(reply)) {
        const Duration left = sighting.asked + kGreetingPatience - Now();
        if (left <= Duration()) throw Error(Fault::kUnreachable, fmt::format("{} does not answer", address));
        collector_.WakeAfter(left);
        continue;
      }
      sighting.peer = FromGreeting(reply);
      sighting.heard = Now();
      sighting.error.reset();
    } catch (const Error& error) {
      sighting.error = error;
    }
    sighting.asking = false;
    entry.call = nullptr;
    news = true;
  }
  lock.unlock();
  if (news) on_news_();
}

void PeerDirectory::Heard(const Peer& peer) {
  {
    const std::lock_guard lock(mutex_);
    if (peer.address.empty() || (entries_.size() >= kSightingsMax && !entries_.contains(peer.address)))
      return;
    Sighting& sighting = entries_[peer.address].sighting;
    sighting.address = peer.address;
    sighting.peer = peer;
    sighting.heard = Now();
    if (sighting.error && !sighting.asking) sighting.asked = Instant::min();  // It is worth another call now.
  }
  on_news_();
}

bool PeerDirectory::Forget(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return 0 < std::erase_if(entries_, [&](const auto& entry) {
           return entry.second.sighting.peer && entry.second.sighting.peer->name == name;
         });
}

std::vector<Sighting> PeerDirectory::All() const {
  const std::lock_guard lock(mutex_);
  std::vector<Sighting> all;
  all.reserve(entries_.size());
  for (const auto& [address, entry] : entries_) all.push_back(entry.sighting);
  return all;
}

Sighting PeerDirectory::At(const std::string& address) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(address);
  return found == entries_.end() ? Sighting{.address = address} : found->second.sighting;
}

std::vector<std::string> MemberAddresses(const Lineage& lineage, const std::string& own) {
  std::vector<std::string> addresses;
  const auto add = [&](const std::string& address) {
    if (!address.empty() && address != own && !std::ranges::contains(addresses, address)) {
      addresses.push_back(address);
    }
  };
  if (const Member* successor = lineage.membership.Find(lineage.successor)) add(successor->address);
  const Member* const primary = lineage.membership.Find(lineage.current().primary);
  add(primary != nullptr ? primary->address : lineage.current().address);
  for (const Member& member : lineage.membership.members) add(member.address);
  return addresses;
}

}  // namespace redoubt
