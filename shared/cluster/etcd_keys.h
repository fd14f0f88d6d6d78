// A group's keys in etcd, where ID is its identity in hexadecimal:
//
//   PREFIX/ID/record    the LeaderRecord, as JSON
//   PREFIX/ID/leader    the leader's name, for as long as its lease lasts
//   PREFIX/ID/paused    present while automatic failover is paused
//   PREFIX/names/NAME   the database that has this name, which keeps out an unrelated one that took its place
#pragma once

#include "shared/cluster/etcd_client.h"
#include "shared/decision/record.h"
#include "shared/decision/report.h"

namespace redoubt {

// Calls wait, and throw on failure, after which the next call tries the next endpoint.
class EtcdKeys {
 public:
  // Throws if a certificate or the password cannot be read.
  EtcdKeys(const EtcdOptions& options, std::uint64_t group_id, Duration timeout);

  // One at a time. `first` is the group's first database, whose name stands for the rest.
  ArbiterReply Exchange(const ArbiterRequest& request, const Copy& first);
  // It tries every endpoint, and is thread-safe.
  void SetPaused(bool paused);

  std::string NameKey(const std::string& database) const;
  const EtcdClient& client() const { return *client_; }

 private:
  ArbiterReply Transact(const ArbiterRequest& request, const Copy& first);
  std::string KeyOf(std::string_view leaf) const;

  const EtcdOptions options_;
  const std::uint64_t group_id_;
  const std::shared_ptr<EtcdClient> client_;
  std::string taken_name_;  // As last read.
};

}  // namespace redoubt
