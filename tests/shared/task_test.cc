#include "shared/base/task.h"

#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <future>
#include <thread>

#include "support/blockade.h"
#include "support/eventually.h"

namespace redoubt {
namespace {

static_assert(std::is_convertible_v<Waker, Callback>);
static_assert(!std::is_convertible_v<Callback, Waker>);
static_assert(!std::is_convertible_v<void (*)(), Waker>);

void Unexpected(const Error& error) { ADD_FAILURE() << error.what(); }

TEST(ThreadPool, AFullLaneQueuesItsJobsAndHoldsUpNoOther) {
  Blockade seeds;
  for (std::size_t job = 0; job < ThreadsMax(Lane::kSeeds) + 10; ++job) Spawn(Lane::kSeeds, seeds.Job());
  ASSERT_TRUE(Eventually([&] { return seeds.entered() >= ThreadsMax(Lane::kSeeds); }));

  Blockade replication;
  Spawn(Lane::kReplication, replication.Job());
  EXPECT_TRUE(Eventually([&] { return replication.entered() == 1; }));
  EXPECT_EQ(seeds.entered(), ThreadsMax(Lane::kSeeds));
  EXPECT_TRUE(IsCrowded(Lane::kSeeds));
  EXPECT_FALSE(IsCrowded(Lane::kReplication));

  seeds.Lift();
  EXPECT_TRUE(Eventually([&] { return seeds.entered() == ThreadsMax(Lane::kSeeds) + 10; }));
  EXPECT_TRUE(Eventually([] { return !IsCrowded(Lane::kSeeds); }));
}

TEST(ThreadPool, RefusesJobsPastTheBacklogUntilSomeEnd) {
  constexpr std::size_t kBacklog = 3;
  Blockade blockade;
  std::size_t admitted = 0;
  while (admitted < 1000 && TrySpawn(Lane::kUpkeep, kBacklog, blockade.Job())) ++admitted;
  EXPECT_EQ(admitted, ThreadsMax(Lane::kUpkeep) + kBacklog);
  blockade.Lift();
  EXPECT_TRUE(Eventually([&] { return blockade.entered() == admitted; }));
  EXPECT_TRUE(Eventually([] { return TrySpawn(Lane::kUpkeep, 0, [] {}); }));
}

TEST(ThreadPool, ThousandsOfJobsMayEachWaitForOneInAnEarlierLane) {
  constexpr int kDatabases = 4096;
  const auto finished = std::make_shared<std::atomic<int>>(0);
  for (int database = 0; database < kDatabases; ++database) {
    Spawn(Lane::kStopping, [finished] {
      std::promise<void> flushed;
      std::future<void> awaited = flushed.get_future();
      Spawn(Lane::kDisk, [flushed = std::move(flushed)] mutable { flushed.set_value(); });
      awaited.wait();
      ++*finished;
    });
  }
  EXPECT_TRUE(Eventually([&] { return *finished == kDatabases; }));
}

TEST(Task, WakesDuringARunCauseOneMore) {
  Blockade runs;
  Task task(runs.Job(), Unexpected);
  task.Wake();
  ASSERT_TRUE(Eventually([&] { return runs.entered() == 1; }));
  task.Wake();
  task.Waker()();
  task.RunHere();
  EXPECT_EQ(runs.entered(), 1);
  runs.Lift();
  EXPECT_TRUE(Eventually([&] { return runs.entered() == 2; }));
  task.Stop();
  EXPECT_EQ(runs.entered(), 2);
}

TEST(Task, RunsHereWhenIdle) {
  std::thread::id ran_on;
  Task task([&] { ran_on = std::this_thread::get_id(); }, Unexpected);
  task.RunHere();
  EXPECT_EQ(ran_on, std::this_thread::get_id());
}

TEST(Task, TheEarliestTimeWins) {
  std::atomic<Instant> ran = Instant::max();
  Task task([&] { ran = Now(); }, Unexpected);
  const Instant start = Now();
  for (const Duration delay : {Duration(1h), Duration(20ms), Duration(2h)}) task.WakeAfter(delay);
  ASSERT_TRUE(Eventually([&] { return ran.load() != Instant::max(); }));
  EXPECT_GE(ran.load() - start, 20ms);
}

TEST(Task, AStepThatThrowsIsReportedAndNeverRunsAgain) {
  const struct {
    Callback step;
    Fault fault;
  } cases[] = {{[] { throw Error(Fault::kDamaged, "broken"); }, Fault::kDamaged},
               {[] { throw std::out_of_range("broken"); }, Fault::kFailed}};
  for (const auto& c : cases) {
    std::vector<Error> errors;
    Task task(c.step, [&](const Error& error) { errors.push_back(error); });
    task.RunHere();
    task.RunHere();
    ASSERT_EQ(errors.size(), 1);
    EXPECT_EQ(errors[0].fault(), c.fault);
    EXPECT_STREQ(errors[0].what(), "broken");
  }
}

TEST(Task, StopWaitsForTheRunningStepAndWakersOutliveIt) {
  Blockade runs;
  auto task = std::make_unique<Task>(runs.Job(), Unexpected);
  const Callback run = task->Runner();
  task->Wake();
  ASSERT_TRUE(Eventually([&] { return runs.entered() == 1; }));
  const auto stopped = std::async(std::launch::async, [&] { task.reset(); });
  EXPECT_EQ(stopped.wait_for(20ms), std::future_status::timeout);
  runs.Lift();
  stopped.wait();
  run();
  EXPECT_EQ(runs.entered(), 1);
}

TEST(Task, StopDoesNotWaitForAStepThatHasNoThread) {
  Blockade others;
  for (std::size_t job = 0; job < ThreadsMax(Lane::kPrompt); ++job) Spawn(Lane::kPrompt, others.Job());
  std::atomic<bool> ran = false;
  Task task(Lane::kPrompt, [&] { ran = true; }, Unexpected);
  task.Wake();
  task.Stop();
  others.Lift();
  EXPECT_TRUE(Eventually([] { return !IsCrowded(Lane::kPrompt); }));
  EXPECT_FALSE(ran);
}

TEST(Task, TasksThatAreAlwaysBusyTakeTurns) {
  struct Busy {
    std::atomic<int> runs = 0;
    Task task{Lane::kPrompt,
              [this] {
                ++runs;
                task.Wake();
              },
              Unexpected};
  };
  std::deque<Busy> all(3 * ThreadsMax(Lane::kPrompt));
  for (Busy& busy : all) busy.task.Wake();
  for (const Busy& busy : all) EXPECT_TRUE(Eventually([&] { return busy.runs > 2; }));
}

}  // namespace
}  // namespace redoubt
