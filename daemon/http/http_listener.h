#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "shared/base/thread_pool.h"

namespace redoubt {

struct HttpRequest {
  std::string path;
  std::map<std::string, std::string> parameters;

  // Empty if it was not given.
  std::string Parameter(const std::string& name) const;
};

struct HttpReply {
  unsigned status = 200;
  std::string body;
  const char* content_type = "text/plain; charset=utf-8";
};

// Answers GET and HEAD over HTTP/1.1. One thread serves all connections, so one that is idle or slow costs
// only its descriptor, and the longest idle makes way when there are too many.
class HttpListener {
 public:
  struct Handler {
    std::function<Lane(const HttpRequest&)> lane;  // Where to answer it. This one must not block.
    std::function<HttpReply(const HttpRequest&)> answer;
  };

  // Throws if the address is taken.
  HttpListener(const std::string& address, Handler handler);
  // Waits for the answers that are under way.
  ~HttpListener();

  const std::string& address() const { return address_; }

 private:
  class Service;

  std::unique_ptr<Service> service_;
  std::string address_;
};

}  // namespace redoubt
