#include <atomic>
#include <future>
#include <random>
#include <thread>

#include "connection.h"
#include "timing.h"
#include "workloads.h"

namespace bench {
namespace {

constexpr std::int64_t kTellers = 10, kBranch = 1, kLargestDelta = 5000;
constexpr auto kBusyNap = std::chrono::milliseconds(1);  // SQLite's own first step of back-off.
constexpr auto kReaderNap = std::chrono::microseconds(100);

class BankClient {
 public:
  BankClient(const TpcbOptions& options, unsigned number)
      : connection_(Connect(options.target)),
        accounts_(options.accounts),
        random_(options.seed << 8 | number) {}

  void Transfer() {
    const std::int64_t account = Between(1, accounts_), teller = Between(1, kTellers);
    const std::int64_t delta = Between(-kLargestDelta, kLargestDelta);
    while (!TryBegin()) std::this_thread::sleep_for(kBusyNap);
    connection_->Run(update_account_, {delta, account});
    connection_->Run(select_account_, {account});
    connection_->Run(update_teller_, {delta, teller});
    connection_->Run(update_branch_, {delta, kBranch});
    connection_->Run(insert_history_, {teller, kBranch, account, delta});
    connection_->Run(commit_, {});
  }

  void ReadBalance() { connection_->Run(select_account_, {Between(1, accounts_)}); }

 private:
  bool TryBegin() {
    try {
      connection_->Run(begin_, {});
      return true;
    } catch (const Busy&) {
      return false;
    }
  }

  std::int64_t Between(std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  using Statement = Connection::Statement;
  std::unique_ptr<Connection> connection_;
  std::int64_t accounts_;
  std::mt19937_64 random_;
  Statement begin_ = connection_->Prepare(connection_->Begin());
  Statement update_account_ =
      connection_->Prepare("UPDATE accounts SET abalance = abalance + $1 WHERE aid = $2");
  Statement select_account_ = connection_->Prepare("SELECT abalance FROM accounts WHERE aid = $1");
  Statement update_teller_ =
      connection_->Prepare("UPDATE tellers SET tbalance = tbalance + $1 WHERE tid = $2");
  Statement update_branch_ =
      connection_->Prepare("UPDATE branches SET bbalance = bbalance + $1 WHERE bid = $2");
  Statement insert_history_ = connection_->Prepare(
      "INSERT INTO history (tid, bid, aid, delta, mtime) VALUES ($1, $2, $3, $4, CURRENT_TIMESTAMP)");
  Statement commit_ = connection_->Prepare("COMMIT");
};

}  // namespace

void RunTpcb(const TpcbOptions& options) {
  // Connecting and disconnecting are not timed. The last client is the reader's.
  std::vector<BankClient> clients;
  clients.reserve(options.writers + 1);
  for (unsigned i = 0; i < options.writers + (options.with_reader ? 1 : 0); ++i)
    clients.emplace_back(options, i);

  const Clock::time_point start = Clock::now(), end = After(start, options.seconds);
  std::atomic<std::int64_t> begun = 0;
  const auto write = [&](unsigned writer) {
    std::vector<Seconds> times;
    for (std::int64_t number = begun++; number < options.transactions; number = begun++) {
      if (options.rate > 0)
        std::this_thread::sleep_until(After(start, static_cast<double>(number) / options.rate));
      const Clock::time_point before = Clock::now();
      if (before >= end) break;
      clients[writer].Transfer();
      times.emplace_back(Clock::now() - before);
    }
    return times;
  };
  const auto read = [&] {
    std::vector<Seconds> times;
    while (options.with_reader && begun < options.transactions && Clock::now() < end) {
      const Clock::time_point before = Clock::now();
      clients.back().ReadBalance();
      times.emplace_back(Clock::now() - before);
      std::this_thread::sleep_for(kReaderNap);
    }
    return times;
  };

  auto reader = std::async(std::launch::async, read);
  std::vector<std::future<std::vector<Seconds>>> writers(options.writers);
  for (unsigned i = 0; i < options.writers; ++i) writers[i] = std::async(std::launch::async, write, i);
  std::vector<Seconds> write_times;
  for (auto& writer : writers) {
    const std::vector<Seconds> times = writer.get();
    write_times.insert(write_times.end(), times.begin(), times.end());
  }
  const auto commits = static_cast<double>(write_times.size());
  Print("rate", commits / Seconds(Clock::now() - start).count());
  Print("commits", commits);
  PrintQuantiles("write", std::move(write_times));
  PrintQuantiles("read", reader.get());
}

}  // namespace bench
