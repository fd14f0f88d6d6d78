#pragma once

#include <memory>

#include "shared/cluster/failover_options.h"
#include "shared/decision/record.h"
#include "shared/decision/report.h"

namespace redoubt {

// The way to one group's record. Calls wait, and throw on failure.
class Arbiter {
 public:
  virtual ~Arbiter() = default;

  // One at a time. `first` is the group's first database, whose name stands for the rest.
  virtual ArbiterReply Exchange(const ArbiterRequest& request, const Copy& first) = 0;

  // The rest is thread-safe.

  // Returns the record's version, if this has changed it.
  virtual std::optional<std::uint64_t> SetPaused(bool paused) = 0;
  // What to do when another database has this one's name.
  virtual std::string AdviceOnNamesake(const std::string& database) const = 0;
  // As in EtcdClient.
  virtual std::string WriteObstacle() const { return {}; }
  virtual std::string CertificateExpiry() const { return {}; }
};

// Null unless failover is automatic. It makes no request, and throws if a key or a password cannot be read.
std::unique_ptr<Arbiter> OpenArbiter(const FailoverOptions& options, std::uint64_t group_id,
                                     const std::string& node);

// Throws as that would, and Fault::kRefused for a bucket that is unfit. One that does not answer passes for
// now.
void CheckArbiter(const FailoverOptions& options);

}  // namespace redoubt
