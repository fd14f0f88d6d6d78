#include <libpq-fe.h>

#include <cstdlib>
#include <vector>

#include "connection.h"

namespace bench {
namespace {

class PostgresConnection final : public Connection {
 public:
  explicit PostgresConnection(const std::string& target) : server_(PQconnectdb(target.c_str()), PQfinish) {
    if (PQstatus(server_.get()) != CONNECTION_OK) throw std::runtime_error(PQerrorMessage(server_.get()));
  }

  Statement Prepare(const std::string& sql) override {
    FirstValue(PQprepare(server_.get(), std::to_string(prepared_).c_str(), sql.c_str(), 0, nullptr));
    return prepared_++;
  }

  std::int64_t Run(Statement statement, Parameters parameters) override {
    std::vector<std::string> texts;
    std::vector<const char*> values;
    texts.reserve(parameters.size());
    for (const std::int64_t value : parameters)
      values.push_back(texts.emplace_back(std::to_string(value)).c_str());
    return FirstValue(PQexecPrepared(server_.get(), std::to_string(statement).c_str(),
                                     static_cast<int>(values.size()), values.data(), nullptr, nullptr, 0));
  }

  const char* Begin() const override { return "BEGIN"; }

 private:
  std::int64_t FirstValue(PGresult* result) const {
    const std::unique_ptr<PGresult, decltype(&PQclear)> owner(result, PQclear);
    const ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
      throw std::runtime_error(PQerrorMessage(server_.get()));
    return PQntuples(result) > 0 ? std::strtoll(PQgetvalue(result, 0, 0), nullptr, 10) : 0;
  }

  std::unique_ptr<PGconn, decltype(&PQfinish)> server_;
  Statement prepared_ = 0;
};

}  // namespace

std::unique_ptr<Connection> ConnectPostgres(const std::string& target) {
  return std::make_unique<PostgresConnection>(target);
}

}  // namespace bench
