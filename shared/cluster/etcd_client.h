#pragma once

#include <atomic>
#include <mutex>

#include "shared/cluster/failover_options.h"
#include "shared/rpc/rpc.h"

namespace redoubt {

namespace etcd {
class Lease;
class Outcome;
class Transaction;
}  // namespace etcd

// The way to etcd: its endpoints, TLS, logging in, and a watch on whether it takes writes. Thread-safe.
class EtcdClient {
 public:
  // Databases that reach etcd alike share a client. Throws if a certificate or the password cannot be read.
  static std::shared_ptr<EtcdClient> For(const EtcdOptions& options, Duration timeout);
  // Throws as that would.
  static void CheckFiles(const EtcdOptions& options);
  // Every client reads its files again, and logs the outcome. Unfit ones change nothing.
  static void ReloadAll();

  EtcdClient(EtcdOptions options, Duration timeout);

  // These wait, for up to three timeouts if they must log in. On failure they throw Fault::kUnreachable, and
  // the next call tries the next endpoint.
  etcd::Outcome Transact(const etcd::Transaction& transaction);
  etcd::Lease GrantLease(Duration ttl);
  etcd::Lease RenewLease(std::int64_t lease);
  // Repeats `attempt` until it does not throw, or every endpoint has had its turn.
  void OnAnyEndpoint(const Callback& attempt) const;

  // Why etcd would refuse a write under the prefix, with the remedy; empty if it would not. It is a few
  // seconds old at most, and never waits. An etcd that merely does not answer shows in the calls instead.
  std::string WriteObstacle() const;
  // RFC 3339; empty without TLS.
  std::string CertificateExpiry() const;

 private:
  struct Failure;
  using Result = std::optional<Failure>;

  template <typename Request, typename Reply>
  Reply Ask(const Method<Request, Reply>& method, const Request& request);
  Result Exchange(const MethodInfo& method, const Message& request, Message& reply);
  Result Send(std::size_t endpoint, const MethodInfo& method, const std::string& token,
              const Message& request, Message& reply);
  Result LogIn(std::size_t endpoint, const std::string& refused_token);
  Failure Explain(std::size_t endpoint, const Refusal& refusal) const;
  void Probe();
  void Reload();

  const EtcdOptions options_;
  const Duration timeout_;
  const std::shared_ptr<Keyring> keyring_;  // Null without TLS.
  std::vector<std::shared_ptr<Channel>> channels_;
  std::atomic<std::size_t> current_ = 0;
  Guarded<std::string> password_, token_, obstacle_;

  std::mutex login_mutex_;  // Held while logging in. It guards the next two.
  std::shared_ptr<const Failure> login_failure_;
  Instant next_login_;

  Task probe_;
};

}  // namespace redoubt
