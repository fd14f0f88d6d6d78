#pragma once

#include <string>
#include <vector>

#include "shared/base/cancellation.h"
#include "shared/base/clock.h"

namespace redoubt {

struct OutgoingRequest {
  std::string method = "GET";
  std::string url;
  std::vector<std::string> headers;
  std::string_view body;
  // If `region` is set, it is signed for S3.
  std::string region, access_key, secret_key;
  bool direct = false;      // It never goes through a proxy.
  Duration patience = 10s;  // For a connection that makes no progress.
  Duration limit{};         // If set, for all of it.
};

struct IncomingReply {
  long status = 0;   // 0 if there was no whole reply,
  std::string body;  // and then this says why.
  std::string tag;   // Its ETag.
  int sendings = 0;  // libcurl sends a request again when a kept connection closes without a reply.
};

// Waits for the reply. Connections are kept for the next request of any thread.
IncomingReply SendRequest(const OutgoingRequest& request, const Cancellation& cancellation);

// Percent-encodes all but letters, digits and "-._~".
std::string EscapeForUrl(std::string_view text);
std::string UnescapeFromUrl(std::string_view text);

}  // namespace redoubt
