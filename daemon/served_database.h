#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/options.h"
#include "shared/rpc/router.h"

namespace redoubt {

namespace v1 {
class DatabaseStatus;
}

// What all the databases of one daemon share. It outlives them.
struct NodeContext {
  std::string name;
  std::string address;  // Where peers reach this daemon.
  // One channel for each address, with the cluster's credentials.
  std::function<std::shared_ptr<Channel>(const std::string& address)> connect;
};

struct DatabaseHooks {
  // It cannot start without an operator. It goes on trying, unless the daemon chooses to exit.
  ErrorHandler refused = [](const Error&) {};
  // Its role ("primary" once confirmed, "standby" or "replica") is known, or has changed.
  NonBlocking<const std::string& /*role*/, std::uint32_t /*epoch*/> role_changed;
  // A standby's file is a new one, which open connections do not see.
  Waker file_replaced;
};

// One database in a daemon, in whatever role. It recovers from its own failures. Thread-safe.
class ServedDatabase {
 public:
  virtual ~ServedDatabase() = default;

  // Never waits for the database's work.
  virtual void Describe(v1::DatabaseStatus& status) = 0;
  // Whether redoubt is the cause if a write fails now.
  virtual bool RefusesWrites() = 0;

  // Serves any call but the one for status, as a Server::Handler does.
  virtual void Serve(const AdmittedCall& admitted) = 0;
  // Ships what is committed, within a few seconds, and lets go of all files. False if something was left.
  virtual bool Stop() = 0;
};

// Returns at once, and starts in the background.
std::shared_ptr<ServedDatabase> ServeDatabase(const DatabaseOptions& options, const NodeContext& node,
                                              DatabaseHooks hooks);

// Whether these options would start a new primary, the only kind of node that may create the cluster key.
bool StartsNewPrimary(const DatabaseOptions& options);

}  // namespace redoubt
