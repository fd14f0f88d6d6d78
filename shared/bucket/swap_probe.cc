#include "shared/bucket/swap_probe.h"

#include <latch>
#include <thread>

#include "shared/base/guarded.h"
#include "shared/base/random.h"
#include "shared/base/thread_pool.h"

namespace redoubt {
namespace {

constexpr int kRacers = 6, kObjects = 3, kTriesMax = 3;

struct Race {
  std::vector<std::string> winners;  // What each wrote.
  std::optional<Error> failure;
};

Race RunRace(Bucket& bucket, const std::string& folder, const std::string& name, const std::string& tag) {
  Guarded<Race> race;
  const auto finished = std::make_shared<std::latch>(kRacers);
  for (int racer = 0; racer < kRacers; ++racer) {
    Spawn(Lane::kDownloads, [&, finished] {
      const std::string bytes = fmt::format("{:016x}", RandomId());
      try {
        if (bucket.Swap(folder, name, tag, bytes))
          race.Update([&](Race& so_far) { so_far.winners.push_back(bytes); });
      } catch (const Error& error) {
        race.Update([&](Race& so_far) { so_far.failure = error; });
      }
      finished->count_down();
    });
  }
  finished->wait();
  return race.Get();
}

// One race makes the object, a second replaces it, and a third comes too late.
std::optional<std::string> FindFlawWith(Bucket& bucket, const std::string& folder, const std::string& name) {
  std::vector<std::string> tags = {""};
  for (int failures = 0; tags.size() < 3;) {
    const Race race = RunRace(bucket, folder, name, tags.back());
    if (race.winners.size() > 1)
      return "of several writers that raced under one condition, more than one won";
    const TaggedObject stored = bucket.GetLatest(folder, name).value_or(TaggedObject());
    if (!race.winners.empty() && stored.bytes != race.winners.front())
      return "a read did not show the last write";
    if (stored.tag != tags.back()) {
      // A write that was given up on may have landed since.
      if (race.winners.empty() && !race.failure && failures == 0)
        return "a write took effect, though it was refused";
      tags.push_back(stored.tag);
    } else if (!race.failure) {
      return "it accepts no conditional write, or gives no ETag";
    } else if (++failures == kTriesMax || race.failure->fault() != Fault::kFailed) {
      throw Error(*race.failure);
    } else {
      std::this_thread::sleep_for(1s);  // Some stores take one write a second for an object.
    }
  }
  if (RunRace(bucket, folder, name, tags[1]).winners.empty()) return std::nullopt;
  return "it accepted a write whose condition had failed";
}

}  // namespace

std::optional<std::string> FindFlawInSwaps(Bucket& bucket, const std::string& folder) {
  const std::string stem = fmt::format("probe-{:016x}-", RandomId());
  bucket.GetLatest(folder, stem);
  std::optional<std::string> flaw;
  for (int object = 0; object < kObjects && !flaw; ++object)
    flaw = FindFlawWith(bucket, folder, stem + std::to_string(object));
  try {
    std::vector<std::string> names;
    for (const ListedObject& object : bucket.List(folder)) {
      if (object.name.starts_with(stem)) names.push_back(object.name);
    }
    bucket.Remove(folder, names);
  } catch (const Error&) {
    // They are a few bytes, and the archive reports credentials that may not delete.
  }
  return flaw;
}

}  // namespace redoubt
