#include "shared/rpc/call_lanes.h"

#include <gmock/gmock.h>

#include "support/blockade.h"
#include "support/eventually.h"

namespace redoubt {
namespace {

TEST(CallLanes, CallersThatWaitAreRefusedBeforeTheyHoldUpAnyOther) {
  Blockade waits;
  for (std::size_t call = 0; call < ThreadsMax(Lane::kWaits); ++call)
    SpawnHandler("/redoubt.v1.Admin/Wait", waits.Job());
  EXPECT_THAT([&] { SpawnHandler("/redoubt.v1.Admin/Verify", waits.Job()); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("busy with 256 calls like Verify")));

  for (const char* method : {"Admin/Status", "Admin/Promote", "Replication/Follow", "Replication/Seed",
                             "Election/Poll", "Changes/Stream", "Changes/Replicate", "Unknown/Method"}) {
    Blockade other;
    SpawnHandler(std::string("/redoubt.v1.") + method, other.Job());
    EXPECT_TRUE(Eventually([&] { return other.entered() == 1; })) << method;
  }
}

}  // namespace
}  // namespace redoubt
