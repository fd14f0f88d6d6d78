#pragma once

#include "daemon/config/settings.h"

namespace redoubt {

// How a command reaches a daemon.
class Client {
 public:
  // --node, --database, --config and the key.
  Parameters parameters();

  // Throws if there is no key.
  Channel& channel();

  // Calls a method that streams Reports, and prints them after `prefix`. Thread-safe once channel() has been
  // called.
  template <typename Request>
  void Relay(const Method<Request, v1::Report>& method, const Request& request, Duration patience = kNoLimit,
             const std::string& prefix = {}) {
    PrintReports(*channel().Open(method.path, request), patience, prefix);
  }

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
  static void PrintReports(Call& call, Duration patience, const std::string& prefix);

  // Fills in what the command line has left out.
  void ReadConfiguration();

  Path config_;
  bool has_node_ = false;
  std::shared_ptr<Channel> channel_;
};

}  // namespace redoubt
