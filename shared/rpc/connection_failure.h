#pragma once

#include <mutex>

#include "shared/rpc/rpc.h"

namespace redoubt {

inline constexpr const char* kOtherKey = "it has a different cluster key or certificate authority";

// Turns gRPC's account of a failed connection to one address into a cause and a remedy. Thread-safe.
class FailureExplainer : public std::enable_shared_from_this<FailureExplainer> {
 public:
  FailureExplainer(std::string address, std::shared_ptr<const Keyring> keyring)
      : address_(std::move(address)), keyring_(std::move(keyring)) {}

  const std::string& address() const { return address_; }

  // Never waits. `then` runs at once, or on the pool if the server's certificate has to be looked at.
  void Explain(const std::string& text, const std::function<void(const Error&)>& then);

 private:
  Error FromText(const std::string& text) const;
  Error RefusedServer() const;
  Error Unreachable(const std::string& cause, const char* remedy) const;

  const std::string address_;
  const std::shared_ptr<const Keyring> keyring_;  // Null for plain text.
  std::mutex mutex_;
  std::optional<Error> refused_server_;  // As last found.
  Instant next_look_;
};

}  // namespace redoubt
