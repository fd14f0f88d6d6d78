#include "shared/rpc/call_lanes.h"

#include <algorithm>

#include "shared/rpc/methods.h"

namespace redoubt {
namespace {

// A method that may block for long must be here, or it could hold up the peers' calls.
constexpr std::pair<std::string_view, Lane> kSlowMethods[] = {
    {method::kWait.path, Lane::kWaits},        {method::kVerify.path, Lane::kWaits},
    {method::kReload.path, Lane::kWaits},      {method::kPromote.path, Lane::kCommands},
    {method::kForget.path, Lane::kCommands},   {method::kFailover.path, Lane::kCommands},
    {method::kHead.path, Lane::kCommands},     {method::kSeed.path, Lane::kSeeds},
    {method::kFetchLog.path, Lane::kSeeds},    {method::kReplicate.path, Lane::kRows},
    {method::kChanges.path, Lane::kConsumers}, {method::kLend.path, Lane::kWaits}};

std::size_t BacklogOf(Lane lane) {
  if (lane == Lane::kWaits) return 0;  // Their turn may never come.
  // Each of these holds one of its caller's threads for control, which must not all go to seeds.
  if (lane == Lane::kSeeds) return ThreadsMax(Lane::kControl) / 2;
  return 16384;  // A few for each database that a daemon may have.
}

}  // namespace

void SpawnHandler(std::string_view path, Callback handler) {
  const auto* const slow = std::ranges::find(kSlowMethods, path, [](auto pair) { return pair.first; });
  const Lane lane = slow == std::end(kSlowMethods) ? Lane::kCalls : slow->second;
  if (TrySpawn(lane, BacklogOf(lane), std::move(handler))) return;
  throw Error(Fault::kUnreachable,
              fmt::format("the daemon is busy with {} calls like {}", ThreadsMax(lane) + BacklogOf(lane),
                          path.substr(path.rfind('/') + 1)),
              "try again when some have ended");
}

}  // namespace redoubt
