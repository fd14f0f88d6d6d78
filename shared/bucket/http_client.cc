#include "shared/bucket/http_client.h"

#include <absl/cleanup/cleanup.h>
#include <curl/curl.h>

#include "shared/base/guarded.h"
#include "shared/bucket/bucket.h"

namespace redoubt {
namespace {

// A handle keeps its connections. There are never more than requests that have run at once.
Guarded<std::vector<CURL*>>& IdleHandles() {
  static auto* const idle = [] {
    curl_global_init(CURL_GLOBAL_DEFAULT);
    return new Guarded<std::vector<CURL*>>;
  }();
  return *idle;
}

CURL* TakeHandle() {
  CURL* const handle = IdleHandles().Update([](std::vector<CURL*>& idle) {
    if (idle.empty()) return curl_easy_init();
    CURL* const last = idle.back();
    idle.pop_back();
    return last;
  });
  if (handle == nullptr) throw std::bad_alloc();
  return handle;
}

std::size_t CollectBody(char* bytes, std::size_t /*one*/, std::size_t count, void* target) {
  auto& body = *static_cast<std::string*>(target);
  if (body.size() + count > Bucket::kObjectBytesMax) return 0;
  body.append(bytes, count);
  return count;
}

int StopIfCancelled(void* cancellation, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return static_cast<const Cancellation*>(cancellation)->cancelled() ? 1 : 0;
}

int CountSending(void* sendings, char*, char*, int, int) {
  ++*static_cast<int*>(sendings);
  return CURL_PREREQFUNC_OK;
}

}  // namespace

IncomingReply SendRequest(const OutgoingRequest& request, const Cancellation& cancellation) {
  cancellation.ThrowIfCancelled();
  CURL* const handle = TakeHandle();
  curl_slist* headers = nullptr;
  const absl::Cleanup give_back = [&] {
    curl_easy_reset(handle);
    curl_slist_free_all(headers);
    IdleHandles().Update([&](std::vector<CURL*>& idle) { idle.push_back(handle); });
  };
  for (const std::string& header : request.headers) headers = curl_slist_append(headers, header.c_str());
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(handle, option, value); };
  const long seconds = request.patience / 1s;
  IncomingReply reply;
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_HTTPHEADER, headers);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, seconds);
  set(CURLOPT_TIMEOUT_MS, long{request.limit / 1ms});
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, seconds);
  set(CURLOPT_BUFFERSIZE, 256L << 10);
  set(CURLOPT_WRITEFUNCTION, CollectBody);
  set(CURLOPT_WRITEDATA, &reply.body);
  set(CURLOPT_XFERINFOFUNCTION, StopIfCancelled);
  set(CURLOPT_XFERINFODATA, &cancellation);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_PREREQFUNCTION, CountSending);
  set(CURLOPT_PREREQDATA, &reply.sendings);
  if (request.direct) set(CURLOPT_PROXY, "");
  if (const char* const authorities = std::getenv("AWS_CA_BUNDLE")) set(CURLOPT_CAINFO, authorities);
  if (request.method != "GET") {
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
  }
  if (!request.region.empty()) {
    set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", request.region).c_str());
    set(CURLOPT_USERNAME, request.access_key.c_str());
    set(CURLOPT_PASSWORD, request.secret_key.c_str());
  }
  const CURLcode code = curl_easy_perform(handle);
  cancellation.ThrowIfCancelled();
  if (code != CURLE_OK) return {0, curl_easy_strerror(code)};
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &reply.status);
  if (curl_header* tag = nullptr; curl_easy_header(handle, "ETag", 0, CURLH_HEADER, -1, &tag) == CURLHE_OK)
    reply.tag = tag->value;
  return reply;
}

std::string EscapeForUrl(std::string_view text) {
  if (text.empty()) return {};
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return escaped.get();
}

std::string UnescapeFromUrl(std::string_view text) {
  if (text.empty()) return {};
  const std::unique_ptr<char, void (*)(void*)> plain(
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), nullptr), curl_free);
  return plain.get();
}

}  // namespace redoubt
