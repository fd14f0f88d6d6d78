#include "daemon/supervisor/node_keys.h"

#include <algorithm>

#include "shared/base/logging.h"
#include "shared/rpc/cluster_key.h"

namespace redoubt {

NodeKeys::NodeKeys(const KeyOptions& options, bool may_create)
    : keyring_(std::make_shared<Keyring>(LoadCredentials(options, may_create))),
      watch_([this] { LogProblem(); }, [](const Error& error) { Say(Level::kError, {}, error.what()); }) {
  PrintCommandsWith(options);
  watch_.Wake();
}

void NodeKeys::Reload(const KeyOptions& options) {
  const char* const what = options.authority.empty() ? "cluster key" : "certificate";
  try {
    const Credentials credentials = LoadCredentials(options);
    if (!IsSignedByRoots(credentials)) {
      throw Error(Fault::kRefused,
                  fmt::format("{} is not signed by an authority in {}", options.certificate.native(),
                              options.authority.native()),
                  "add its authority there, on every node");
    }
    RequireCurrent(credentials, options.certificate);
    const bool changed = keyring_->Replace(credentials);
    PrintCommandsWith(options);
    Say(Level::kInfo, {}, fmt::format("reloaded the {}{}", what, changed ? "" : ", which has not changed"));
  } catch (const std::exception& error) {
    Say(Level::kError, {}, fmt::format("the {} stays as it was: {}", what, error.what()));
  }
  watch_.Wake();
}

std::string NodeKeys::Problem() const {
  const std::string lapse = keyring_->Get()->validity.LapseAt(WallNow());
  if (lapse.empty()) return {};
  return fmt::format(
      "this node's certificate {}, so no new connection to or from it can be made; renew --tls-cert and send "
      "the daemon SIGHUP, or correct the clock",
      lapse);
}

void NodeKeys::LogProblem() {
  constexpr Duration kLookEvery = 1min;  // The clock may jump.
  if (const std::string problem = Problem(); !problem.empty()) Say(Level::kError, {}, problem);
  const Duration left = keyring_->Get()->validity.until - WallNow();
  watch_.WakeAfter(left < Duration() ? kLookEvery : std::min<Duration>(left + 1ms, kLookEvery));
}

}  // namespace redoubt
