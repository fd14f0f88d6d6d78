#include "shared/rpc/connection_failure.h"

namespace redoubt {
namespace {

constexpr const char* kOtherKeyRemedy =
    "copy the primary's cluster.key to this machine, or name it with --key";

}  // namespace

void FailureExplainer::Explain(const std::string& text, const std::function<void(const Error&)>& then) {
  constexpr Duration kLookEvery = 2s;  // Hundreds of databases may be retrying.
  if (!keyring_ || !text.contains("certificate verify failed")) return then(FromText(text));
  std::unique_lock lock(mutex_);
  if (Now() < next_look_) {
    const Error known =
        refused_server_.value_or(Unreachable("its certificate is not accepted", "try again for the reason"));
    lock.unlock();
    return then(known);
  }
  next_look_ = Now() + kLookEvery;
  lock.unlock();
  Spawn(Lane::kCalls, [self = shared_from_this(), then] {
    const Error error = self->RefusedServer();
    {
      const std::lock_guard guard(self->mutex_);
      self->refused_server_ = error;
    }
    then(error);
  });
}

Error FailureExplainer::RefusedServer() const {
  const std::optional<Validity> validity = ValidityOfServer(address_, keyring_->Get()->credentials.roots);
  const std::string lapse = validity ? validity->LapseAt(WallNow()) : "";
  if (lapse.empty()) return Unreachable(kOtherKey, kOtherKeyRemedy);
  return Unreachable(
      "its certificate " + lapse,
      "renew it, or its authority's, and send that daemon SIGHUP; or correct this machine's clock");
}

Error FailureExplainer::FromText(const std::string& text) const {
  const auto mentions = [&](const char* words) { return text.contains(words); };
  if (mentions("Connection refused")) {
    return Unreachable("nothing listens there", "check that the daemon is running, and its address");
  }
  if (mentions("is not in peer certificate")) {
    return Unreachable("its certificate is for another name", "use a name that the certificate lists");
  }
  if (mentions("wrong version number")) {
    return Unreachable("what listens there does not speak TLS", "use the --listen address, not the HTTP one");
  }
  if (mentions("DNS resolution failed")) return Unreachable("its name is not known", "check the spelling");
  // A server that refuses a client's certificate mostly just hangs up.
  if (const std::string lapse = keyring_ ? keyring_->Get()->validity.LapseAt(WallNow()) : "";
      !lapse.empty()) {
    return Unreachable("this side's certificate " + lapse, "renew it, or correct this machine's clock");
  }
  if (mentions("certificate expired")) {
    return Unreachable("by its clock, this side's certificate has expired",
                       "renew it, or correct that clock");
  }
  if (mentions("alert")) return Unreachable(kOtherKey, kOtherKeyRemedy);
  if (mentions("failed to connect")) {
    return Unreachable(fmt::format("no connection was made ({})", text.substr(text.rfind(": ") + 2)),
                       "check the address, the network, and that it accepts this side's key or certificate");
  }
  return {Fault::kUnreachable, fmt::format("lost the connection to {} ({})", address_, text),
          "check that it is running, and the network to it"};
}

Error FailureExplainer::Unreachable(const std::string& cause, const char* remedy) const {
  return {Fault::kUnreachable, fmt::format("cannot reach {}: {}", address_, cause), remedy};
}

}  // namespace redoubt
