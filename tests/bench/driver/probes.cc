// The probes write numbered rows to the table `marks`, and look for the highest number.
#include <future>
#include <optional>
#include <thread>

#include "connection.h"
#include "timing.h"
#include "workloads.h"

namespace bench {
namespace {

constexpr double kPatienceSeconds = 900;
constexpr auto kProbeNap = std::chrono::milliseconds(1);
// Longer, since each try costs PostgreSQL a process.
constexpr auto kReconnectNap = std::chrono::milliseconds(4);

class Marks {
 public:
  explicit Marks(const std::string& target) : connection_(Connect(target)) {}

  std::int64_t Highest() { return connection_->Run(highest_, {}); }
  void Insert(std::int64_t mark) { connection_->Run(insert_, {mark}); }

 private:
  std::unique_ptr<Connection> connection_;
  Connection::Statement highest_ = connection_->Prepare("SELECT coalesce(max(id), 0) FROM marks");
  Connection::Statement insert_ = connection_->Prepare("INSERT INTO marks VALUES ($1)");
};

// Calls `attempt` on a fresh connection until it does not throw, and returns when that was.
Clock::time_point Insist(const std::string& target, const auto& attempt) {
  for (const Clock::time_point deadline = After(Clock::now(), kPatienceSeconds);;) {
    try {
      Marks marks(target);
      attempt(marks, deadline);
      return Clock::now();
    } catch (const std::runtime_error&) {
      if (Clock::now() > deadline) throw;
      std::this_thread::sleep_for(kReconnectNap);
    }
  }
}

void RequireBefore(Clock::time_point deadline) {
  if (Clock::now() > deadline) throw std::runtime_error("gave up waiting");
}

}  // namespace

void ProbeLag(const LagOptions& options) {
  Marks source(options.target), copy(options.copy);
  const std::int64_t first = source.Highest() + 1;
  const auto count = static_cast<std::int64_t>(options.rate * options.seconds);
  std::vector<Clock::time_point> sent(count), committed(count), visible(count);
  std::vector<std::promise<void>> on_its_way(count);

  const Clock::time_point start = Clock::now(), deadline = After(start, options.seconds + kPatienceSeconds);
  // The reader polls only while a row is awaited, so it takes little CPU from the system measured.
  auto reader = std::async(std::launch::async, [&] {
    for (std::int64_t seen = 0; seen < count;) {
      on_its_way[seen].get_future().get();
      std::int64_t arrived = 0;
      while ((arrived = copy.Highest() - first + 1) <= seen) {
        RequireBefore(deadline);
        std::this_thread::sleep_for(Seconds(options.poll_seconds));
      }
      for (const Clock::time_point now = Clock::now(); seen < arrived; ++seen) visible.at(seen) = now;
    }
  });
  for (std::int64_t i = 0; i < count; ++i) {
    std::this_thread::sleep_until(After(start, static_cast<double>(i) / options.rate));
    sent[i] = Clock::now();
    try {
      source.Insert(first + i);
    } catch (const std::runtime_error&) {
      on_its_way[i].set_exception(std::current_exception());
      break;
    }
    committed[i] = Clock::now();
    on_its_way[i].set_value();
  }
  reader.get();

  std::vector<Seconds> since_commit, since_sending;
  for (std::int64_t i = 0; i < count; ++i) {
    since_commit.emplace_back(std::max(visible[i] - committed[i], Clock::duration::zero()));
    since_sending.emplace_back(visible[i] - sent[i]);
  }
  PrintQuantiles("lag", std::move(since_commit));
  PrintQuantiles("whole", std::move(since_sending));
}

void AwaitMark(const std::string& copy, std::int64_t mark) {
  Print("ready", 1);
  Print("visible_at", Insist(copy, [mark](Marks& marks, Clock::time_point deadline) {
          while (marks.Highest() < mark) {
            RequireBefore(deadline);
            std::this_thread::sleep_for(kProbeNap);
          }
        }));
}

void ProbeHandover(const std::string& from, const std::string& to) {
  std::int64_t acknowledged = 0;
  std::optional<Marks> source;
  if (!from.empty()) {
    acknowledged = source.emplace(from).Highest() + 1;
    source->Insert(acknowledged);
  }
  Clock::time_point last_write = Clock::now();
  Print("ready", 1);
  for (const Clock::time_point deadline = After(last_write, kPatienceSeconds); source;) {
    RequireBefore(deadline);
    std::this_thread::sleep_for(kProbeNap);
    try {
      source->Insert(acknowledged + 1);
      last_write = Clock::now();
      ++acknowledged;
    } catch (const std::runtime_error&) {
      source.reset();
    }
  }

  std::int64_t found = 0;
  const Clock::time_point first_write = Insist(to, [&found](Marks& marks, Clock::time_point /*deadline*/) {
    found = marks.Highest();
    marks.Insert(found + 1);
  });
  Print("last_write_at", last_write);
  Print("first_write_at", first_write);
  Print("lost", static_cast<double>(std::max<std::int64_t>(acknowledged - found, 0)));
}

}  // namespace bench
