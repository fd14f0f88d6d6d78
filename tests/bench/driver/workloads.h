// What the driver can do. Targets are as Connect() takes them, and results are printed as in timing.h.
#pragma once

#include <cstdint>
#include <string>

namespace bench {

struct TpcbOptions {
  std::string target;
  std::int64_t accounts = 100'000;
  unsigned writers = 1;
  double seconds = 3600;  // Whichever of this and `transactions` comes first ends the run.
  std::int64_t transactions = INT64_MAX;
  double rate = 0;  // Transactions a second; 0 is as fast as possible.
  bool with_reader = false;
  std::uint64_t seed = 0;
};

// pgbench's built-in transaction.
void RunTpcb(const TpcbOptions& options);

struct LagOptions {
  std::string target;
  std::string copy;
  double rate = 200;
  double seconds = 1;
  double poll_seconds = 50e-6;
};

// Inserts single rows at a steady rate, and times each until a reader of the copy sees it.
void ProbeLag(const LagOptions& options);

// Prints "ready", then the instant at which `mark` becomes visible in a copy that may not be up yet.
void AwaitMark(const std::string& copy, std::int64_t mark);

// Inserts into `from`, if given, until that fails; then tries `to` until one insert succeeds.
// Prints "ready" once it is under way.
void ProbeHandover(const std::string& from, const std::string& to);

// A web application on a loopback port. A POST inserts a row, and a GET does nothing. Never returns.
void ServeWeb(int port, const std::string& target);

struct WebLoadOptions {
  int port = 0;
  std::string method = "GET";
  unsigned clients = 1;
  double seconds = 1;
  bool says_ready = false;
};

// Each client sends its next request when it has the last reply. Any other reply than ServeWeb's is a
// failure.
void LoadWeb(const WebLoadOptions& options);

// Forwards connections from one loopback port to another, with a delay in each direction. Never returns.
void Relay(int port, int target_port, double delay_seconds);

}  // namespace bench
