// One way to run SQL on every system measured, so that each gets the same statements from the same loop.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>

namespace bench {

// Another connection holds the lock, and the system leaves waiting to its client.
class Busy : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

using Parameters = std::initializer_list<std::int64_t>;

// Failures are thrown. A connection belongs to one thread.
class Connection {
 public:
  using Statement = std::size_t;

  virtual ~Connection() = default;

  // Parameters are written $1, $2, ..., and must first appear in that order.
  virtual Statement Prepare(const std::string& sql) = 0;
  // Returns the first value of the first row, or 0 where there is none.
  virtual std::int64_t Run(Statement statement, Parameters parameters) = 0;
  // The statement that opens a transaction which will write.
  virtual const char* Begin() const { return "BEGIN IMMEDIATE"; }
};

// "PATH?synchronous=LEVEL", "PATH?read-only", or "PATH?reopen", which opens it read-only for each statement.
std::unique_ptr<Connection> ConnectSqlite(const std::string& target);
// A libpq connection string.
std::unique_ptr<Connection> ConnectPostgres(const std::string& target);
// "PORT,PORT,...", on loopback. Connects to the one that leads.
std::unique_ptr<Connection> ConnectDqlite(const std::string& target);

// `target` is one of the above, after "sqlite:", "postgres:" or "dqlite:".
inline std::unique_ptr<Connection> Connect(const std::string& target) {
  const std::string rest = target.substr(target.find(':') + 1);
  if (target.starts_with("sqlite:")) return ConnectSqlite(rest);
  if (target.starts_with("postgres:")) return ConnectPostgres(rest);
  if (target.starts_with("dqlite:")) return ConnectDqlite(rest);
  throw std::invalid_argument(target + " starts with none of sqlite:, postgres: and dqlite:");
}

}  // namespace bench
