// A database's keys in etcd, where ID is its identity in hexadecimal:
//
//   PREFIX/ID/record    the LeaderRecord, as JSON
//   PREFIX/ID/leader    the leader's name, for as long as its lease lasts
//   PREFIX/ID/paused    present while automatic failover is paused
//   PREFIX/names/NAME   the ID that has this name, which keeps out an unrelated database that took its place
#pragma once

#include <atomic>
#include <memory>

#include "daemon/election/etcd_client.h"
#include "daemon/election/facts.h"

namespace redoubt {

// Calls wait, and throw on failure, after which the next call tries the next endpoint.
class EtcdKeys {
 public:
  // Throws if a certificate or the password cannot be read.
  EtcdKeys(const EtcdOptions& options, std::string database, Duration timeout);

  // One at a time.
  EtcdReply Exchange(std::uint64_t database_id, const EtcdRequest& request);
  // These two try every endpoint, and are thread-safe.
  EtcdState Read(std::uint64_t database_id);
  void SetPaused(std::uint64_t database_id, bool paused);

  std::string NameKey() const;
  const EtcdClient& client() const { return *client_; }

 private:
  EtcdReply Transact(std::uint64_t database_id, const EtcdRequest& request);
  std::string KeyOf(std::uint64_t database_id, std::string_view leaf) const;

  const EtcdOptions options_;
  const std::string database_;
  const std::shared_ptr<EtcdClient> client_;
  std::atomic<bool> name_taken_ = false;  // As last read.
};

}  // namespace redoubt
