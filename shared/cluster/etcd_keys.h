// A group's keys in etcd, where ID is its identity in hexadecimal:
//
//   PREFIX/ID/record    the LeaderRecord, as JSON
//   PREFIX/ID/leader    the leader's name, for as long as its lease lasts
//   PREFIX/ID/paused    present while automatic failover is paused
//   PREFIX/names/NAME   the database that has this name, which keeps out an unrelated one that took its place
#pragma once

#include "shared/cluster/arbiter.h"
#include "shared/cluster/etcd_client.h"

namespace redoubt {

// After a failure, the next call tries the next endpoint.
class EtcdKeys final : public Arbiter {
 public:
  // Throws if a certificate or the password cannot be read.
  EtcdKeys(const FailoverOptions& options, std::uint64_t group_id, Duration timeout);

  ArbiterReply Exchange(const ArbiterRequest& request, const Copy& first) override;
  std::optional<std::uint64_t> SetPaused(bool paused) override;
  std::string AdviceOnNamesake(const std::string& database) const override;
  std::string WriteObstacle() const override { return client_->WriteObstacle(); }
  std::string CertificateExpiry() const override { return client_->CertificateExpiry(); }

 private:
  std::string NameKey(const std::string& database) const;
  ArbiterReply Transact(const ArbiterRequest& request, const Copy& first);
  std::string KeyOf(std::string_view leaf) const;

  const FailoverOptions options_;
  const std::uint64_t group_id_;
  const std::shared_ptr<EtcdClient> client_;
  std::string taken_name_;  // As last read.
};

}  // namespace redoubt
