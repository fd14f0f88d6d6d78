#include "shared/cluster/arbiter.h"

#include "shared/cluster/bucket_record.h"
#include "shared/cluster/etcd_keys.h"
#include "shared/decision/core.h"

namespace redoubt {

std::unique_ptr<Arbiter> OpenArbiter(const FailoverOptions& options, std::uint64_t group_id,
                                     const std::string& node) {
  if (options.by_bucket) return std::make_unique<BucketRecord>(options.archive, group_id, node);
  return options.in_use() ? std::make_unique<EtcdKeys>(options, group_id, Core::kCallTimeout) : nullptr;
}

void CheckArbiter(const FailoverOptions& options) {
  if (options.etcd.in_use()) EtcdClient::CheckFiles(options.etcd);
  if (!options.by_bucket) return;
  if (const BucketFitness fitness = ProbeBucket(options.archive.bucket); fitness.is_unfit)
    throw Error(*fitness.obstacle);
}

}  // namespace redoubt
