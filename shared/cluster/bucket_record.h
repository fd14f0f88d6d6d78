// A group's record in the archive's bucket: the object "failover/ID", sealed like the archive's own. Its
// content is the JSON of record_json.h, with "paused", "challenged", "lease_seconds" and a random "write", so
// that no ETag comes back.
#pragma once

#include <mutex>

#include "shared/archive/sealing.h"
#include "shared/bucket/bucket.h"
#include "shared/cluster/arbiter.h"

namespace redoubt {

struct BucketFitness {
  std::optional<Error> obstacle;  // To its being an arbiter now.
  bool is_unfit = false;          // Else it only could not be probed.
};

// Probes each bucket's conditional writes once for the whole process, and again after a failure.
BucketFitness ProbeBucket(const BucketOptions& options);

class BucketRecord final : public Arbiter {
 public:
  BucketRecord(ArchiveOptions options, std::uint64_t group_id, std::string node);

  ArbiterReply Exchange(const ArbiterRequest& request, const Copy& first) override;
  std::optional<std::uint64_t> SetPaused(bool paused) override;
  std::string AdviceOnNamesake(const std::string& database) const override;

 private:
  // These need the mutex held, and leave what is stored in `state_`.
  void Read();
  bool Write(const LeaderRecord& record, bool challenged, bool paused);

  bool HasNamesake(const Copy& first) const;

  const ArchiveOptions options_;
  const std::uint64_t group_id_;
  const std::string node_, name_;
  const std::unique_ptr<Bucket> bucket_;

  std::mutex mutex_;
  ArbiterState state_;                      // Its `stored` is the object's tag.
  std::optional<std::uint64_t> keys_mark_;  // Of its last write.
};

}  // namespace redoubt
