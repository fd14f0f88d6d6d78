#pragma once

#include "daemon/config/settings.h"

namespace redoubt {

// The cluster key or the certificates with which a daemon meets other nodes. Thread-safe.
class NodeKeys {
 public:
  // Throws if a file is unfit. A certificate that has expired is taken, since the database is still served.
  NodeKeys(const KeyOptions& options, bool may_create);

  const std::shared_ptr<Keyring>& keyring() const { return keyring_; }

  // Reads the files again, and logs the outcome. Unfit ones change nothing.
  void Reload(const KeyOptions& options);

  // Why other nodes refuse this one's certificate now; empty if they have no cause.
  std::string Problem() const;

 private:
  void LogProblem();

  const std::shared_ptr<Keyring> keyring_;
  Task watch_;
};

}  // namespace redoubt
