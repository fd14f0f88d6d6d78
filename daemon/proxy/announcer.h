#pragma once

#include "daemon/proxy/heads.h"
#include "daemon/proxy/own_databases.h"
#include "redoubt/v1/proxy.pb.h"

namespace redoubt::proxy {

inline constexpr Duration kAnnounceEvery = 250ms;

// Tells the other nodes' proxies whether this one serves, and how far its commits are acknowledged.
class Announcer {
 public:
  void Add(std::shared_ptr<Call> call, bool reads_locally);
  // `databases` must have just been surveyed.
  void Announce(const OwnDatabases& databases, bool serving);

  // What stands for all that had been acknowledged at the last call of Announce.
  Bookmark bookmark() const { return {latest_.series(), latest_.number()}; }
  bool has_local_readers() const { return std::ranges::any_of(listeners_, &Listener::reads_locally); }

 private:
  struct Listener {
    std::shared_ptr<Call> call;
    bool reads_locally = false;
    // What it was last told, and when.
    std::uint64_t number = 0;
    bool serving = false;
    Instant told;
  };

  void Update(const OwnDatabases& databases);

  v1::Announcement latest_;
  std::uint64_t tenure_ = 0;
  std::vector<std::tuple<std::uint64_t, std::uint64_t, Lsa>> positions_, next_positions_;
  std::vector<Listener> listeners_;
};

}  // namespace redoubt::proxy
