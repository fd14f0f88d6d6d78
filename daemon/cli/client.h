#pragma once

#include "daemon/config/settings.h"

namespace redoubt {

// How a command reaches a daemon.
class Client {
 public:
  // --node, --database and the key.
  Parameters parameters();

  // Throws if there is no key.
  Channel& channel();

  // Calls an Admin method, such as "Verify", that streams Reports, and prints them after `prefix`.
  // Thread-safe once channel() has been called.
  void Relay(const std::string& method, const Message& request, Duration patience = kNoLimit,
             const std::string& prefix = {});

  // A request of this type for the chosen database.
  template <typename Request>
  Request Addressed() const {
    Request request;
    request.set_database(database);
    return request;
  }

  // A dead daemon is still noticed, by its silence to pings.
  static constexpr Duration kNoLimit = 365 * 24h;

  std::string node = "127.0.0.1:7420";
  std::string database;
  KeyOptions keys;

 private:
  std::shared_ptr<Channel> channel_;
};

}  // namespace redoubt
