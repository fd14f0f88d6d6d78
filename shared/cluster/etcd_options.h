#pragma once

#include <string>
#include <vector>

#include "shared/base/clock.h"
#include "shared/fs/file_system.h"

namespace redoubt {

// etcd grants no shorter lease with its default timing.
inline constexpr int kLeaseSecondsMin = 2, kLeaseSecondsMax = 300;

struct EtcdOptions {
  std::vector<std::string> endpoints;  // None unless failover is automatic.
  std::string prefix = "/redoubt";
  Path authority, certificate, private_key;  // TLS is on if there is an authority.
  std::string user;                          // Empty unless etcd wants a password.
  Path password_file;
  Duration lease_ttl = 4s;
  unsigned priority = 100;

  bool in_use() const { return !endpoints.empty(); }
  friend bool operator==(const EtcdOptions&, const EtcdOptions&) = default;
};

}  // namespace redoubt
