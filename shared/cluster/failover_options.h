#pragma once

#include <string>
#include <vector>

#include "shared/archive/archive_options.h"

namespace redoubt {

// etcd grants no shorter lease with its default timing.
inline constexpr int kLeaseSecondsMin = 2, kLeaseSecondsMax = 300;

struct EtcdOptions {
  std::vector<std::string> endpoints;  // None unless etcd is the arbiter.
  std::string prefix = "/redoubt";
  Path authority, certificate, private_key;  // TLS is on if there is an authority.
  std::string user;                          // Empty unless etcd wants a password.
  Path password_file;

  bool in_use() const { return !endpoints.empty(); }
  friend bool operator==(const EtcdOptions&, const EtcdOptions&) = default;
};

struct FailoverOptions {
  EtcdOptions etcd;
  bool by_bucket = false;
  ArchiveOptions archive;  // With that, the database's bucket and key.
  Duration lease_ttl = 4s;
  unsigned priority = 100;

  bool in_use() const { return etcd.in_use() || by_bucket; }
  friend bool operator==(const FailoverOptions&, const FailoverOptions&) = default;
};

}  // namespace redoubt
