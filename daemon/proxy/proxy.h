#pragma once

#include "daemon/application/doorway.h"
#include "daemon/config/options.h"
#include "shared/role/served_database.h"

namespace redoubt {

namespace v1 {
class ProxyStatus;
}

// `--proxy`: passes HTTP requests to the application, here or on the primary, and under --sync lets no byte
// of a reply out until the commits before it are acknowledged. docs/proxy.md explains it. Thread-safe. Once
// started, it must last as long as the process.
class Proxy {
 public:
  using Databases = std::vector<std::shared_ptr<ServedDatabase>>;

  // Takes the port, and throws if it cannot.
  Proxy(ProxyOptions options, Doorway& doorway, std::shared_ptr<const Keyring> keyring);
  ~Proxy();

  // Answers the other nodes' proxies or, if `proxy` is null, tells them that there is none.
  static void Route(Proxy* proxy, Router<>& router);
  // For DatabaseHooks::progress.
  Waker waker() const;
  // In force on return.
  void SetDatabases(Databases with_logs, Databases table_replicas);

  void Start();
  // Takes no more requests, and waits that long for those that it has.
  void Stop(Duration patience);

  // Empty unless it has had nowhere to send requests for a while, or the application hangs.
  std::string Problem() const;
  void Describe(v1::ProxyStatus& status) const;

 private:
  class Service;

  const std::unique_ptr<Service> service_;
};

}  // namespace redoubt
