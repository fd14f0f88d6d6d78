#pragma once

#include <memory>
#include <string>
#include <thread>

#include "daemon/supervisor/node.h"

namespace httplib {
class Server;
}

namespace redoubt {

// The dashboard, the metrics and the health checks. It changes nothing and shows no rows.
class HttpServer {
 public:
  // Throws if the address is taken.
  HttpServer(const std::string& address, const Node& node);
  ~HttpServer();

  const std::string& address() const { return address_; }

 private:
  std::unique_ptr<httplib::Server> server_;
  std::string address_;
  std::thread acceptor_;
};

}  // namespace redoubt
