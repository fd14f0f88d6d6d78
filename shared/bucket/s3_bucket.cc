// libcurl signs a URL as it is written, so paths are encoded here, and queries are sorted.
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <openssl/evp.h>
#include <pugixml.hpp>

#include <sstream>

#include "shared/base/poll.h"
#include "shared/base/random.h"
#include "shared/base/text.h"
#include "shared/bucket/bucket.h"
#include "shared/bucket/http_client.h"
#include "shared/bucket/s3_credentials.h"

namespace redoubt {
namespace {

constexpr int kAttemptsMax = 5, kSilentAttemptsMax = 3;
constexpr std::size_t kRemovalsAtOnce = 1000, kSmallObjectBytes = 64 << 10;
constexpr Duration kSwapLimit = 2s;

std::string Digest(const EVP_MD* kind, std::string_view bytes) {
  std::string digest(EVP_MD_get_size(kind), '\0');
  if (EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr, kind,
                 nullptr) != 1)
    throw Error(Fault::kFailed, fmt::format("OpenSSL does not offer {}", EVP_MD_get0_name(kind)));
  return digest;
}

// What S3 says of a failure.
struct Complaint {
  explicit Complaint(const IncomingReply& reply) : status(reply.status) {
    pugi::xml_document document;
    document.load_buffer(reply.body.data(), reply.body.size());
    const pugi::xml_node error = document.select_node("//Error").node();
    code = OnOneLine(error.child_value("Code")).substr(0, 80);
    region = OnOneLine(error.child_value("Region")).substr(0, 80);
    text = status == 0 ? reply.body : code.empty() ? fmt::format("HTTP {}", status) : code;
  }

  bool IsOneOf(std::initializer_list<std::string_view> codes) const {
    return std::ranges::contains(codes, code);
  }
  bool may_pass() const {
    return status == 0 || status == 408 || status == 429 || (status >= 500 && status != 501) ||
           IsOneOf({"RequestTimeout", "InternalError", "SlowDown", "OperationAborted", "ExpiredToken"});
  }

  std::string Remedy() const {
    if (IsOneOf({"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken"}))
      return "the credentials are wrong, so check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or their file";
    if (code == "NoSuchBucket" || code == "InvalidBucketName") return "check the bucket's name, or make it";
    if (code == "RequestTimeTooSkewed")
      return "this machine's clock differs from the store's, so set it right";
    if (status == 301 || status == 307 || IsOneOf({"AuthorizationHeaderMalformed", "InvalidRegion"})) {
      return fmt::format("the region is wrong, so set AWS_REGION or --archive-region to {}",
                         region.empty() ? "the bucket's" : region);
    }
    if (status == 403) return "check the credentials, and let them list, get, put and delete there";
    return "check the store, its endpoint and the network to it";
  }

  long status = 0;
  std::string code, region, text;
};

std::string RegionOf(const BucketOptions& options) {
  const std::string region =
      options.region.empty() ? FirstVariable({"AWS_REGION", "AWS_DEFAULT_REGION"}) : options.region;
  if (EscapeForUrl(region) != region || region.contains('.'))
    throw Error(Fault::kUsage, fmt::format("'{}' is not a region", region), "write one such as eu-west-1");
  return region.empty() ? "us-east-1" : region;
}

class S3Bucket final : public Bucket {
 public:
  S3Bucket(const BucketOptions& options, std::shared_ptr<Cancellation> cancellation)
      : url_(options.url),
        region_(RegionOf(options)),
        cancellation_(std::move(cancellation)),
        credentials_(options.credentials, region_) {
    const std::string place = url_.substr(kS3Scheme.size()) + '/', bucket = place.substr(0, place.find('/'));
    prefix_ = place.substr(bucket.size() + 1);
    std::string endpoint = options.endpoint.empty()
                               ? FirstVariable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"})
                               : options.endpoint;
    while (endpoint.ends_with('/')) endpoint.pop_back();
    if (!endpoint.empty() && !endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
      throw Error(Fault::kUsage, fmt::format("the endpoint '{}' is not a URL", endpoint),
                  "start it with https://");
    }
    // Amazon's certificate does not cover a host name made from a bucket's that has a dot.
    base_ = !endpoint.empty()      ? fmt::format("{}/{}", endpoint, bucket)
            : bucket.contains('.') ? fmt::format("https://s3.{}.amazonaws.com/{}", region_, bucket)
                                   : fmt::format("https://{}.s3.{}.amazonaws.com", bucket, region_);
  }

  std::vector<std::string> Folders(const std::string& start) override {
    std::vector<std::string> names;
    ForEachPage(prefix_ + start, [&](pugi::xml_node page) {
      for (const pugi::xml_node folder : page.children("CommonPrefixes")) {
        const std::string name = folder.child_value("Prefix");
        if (name.starts_with(prefix_))
          names.push_back(name.substr(prefix_.size(), name.size() - prefix_.size() - 1));
      }
    });
    return names;
  }

  std::vector<ListedObject> List(const std::string& folder) override {
    std::vector<ListedObject> objects;
    const std::string prefix = prefix_ + folder + '/';
    ForEachPage(prefix, [&](pugi::xml_node page) {
      for (const pugi::xml_node object : page.children("Contents")) {
        const std::string key = object.child_value("Key");
        if (key.starts_with(prefix))
          objects.push_back({key.substr(prefix.size()), object.child("Size").text().as_ullong()});
      }
    });
    return objects;
  }

  std::optional<std::string> Get(const std::string& folder, const std::string& name) override {
    IncomingReply reply = Ask({.url = UrlOf(folder, name)}, "read");
    return reply.status == 200 ? std::optional(std::move(reply.body)) : std::nullopt;
  }

  void Put(const std::string& folder, const std::string& name, std::string_view bytes) override {
    // A commit may be waiting, so a small one that hangs is soon sent again.
    const Duration limit = bytes.size() <= kSmallObjectBytes ? kSwapLimit : 0s;
    Ask({.method = "PUT",
         .url = UrlOf(folder, name),
         .headers = {"Content-Type: application/octet-stream"},
         .body = bytes,
         .limit = limit},
        "write to");
  }

  void Remove(const std::string& folder, std::span<const std::string> names) override {
    for (std::size_t at = 0; at < names.size(); at += kRemovalsAtOnce) {
      pugi::xml_document document;
      pugi::xml_node list = document.append_child("Delete");
      list.append_child("Quiet").text() = "true";
      for (const std::string& name : names.subspan(at, std::min(kRemovalsAtOnce, names.size() - at)))
        list.append_child("Object").append_child("Key").text() = (prefix_ + folder + '/' + name).c_str();
      std::ostringstream text;
      document.save(text, "", pugi::format_raw);
      const std::string digest = "Content-MD5: " + absl::Base64Escape(Digest(EVP_md5(), text.str()));
      const Complaint complaint(
          Ask({"POST", base_ + "/?delete=", {digest, "Content-Type: application/xml"}, text.view()},
              "delete from"));
      if (!complaint.code.empty() && complaint.code != "NoSuchKey") throw Failure("delete from", complaint);
    }
  }

  std::optional<TaggedObject> GetLatest(const std::string& folder, const std::string& name) override {
    IncomingReply reply = Send({.url = UrlOf(folder, name), .limit = kSwapLimit});
    if (reply.status == 200) return TaggedObject{std::move(reply.body), std::move(reply.tag)};
    if (const Complaint complaint(reply); complaint.code != "NoSuchKey") throw Failure("read", complaint);
    return std::nullopt;
  }

  std::optional<std::string> Swap(const std::string& folder, const std::string& name, const std::string& tag,
                                  std::string_view bytes) override {
    const std::string condition = tag.empty() ? "If-None-Match: *" : "If-Match: " + tag;
    IncomingReply reply = Send({.method = "PUT",
                                .url = UrlOf(folder, name),
                                .headers = {"Content-Type: application/octet-stream", condition},
                                .body = bytes,
                                .limit = kSwapLimit});
    if (reply.status == 200) return std::move(reply.tag);
    // The first sending may be the very write that made the condition fail.
    if (reply.sendings > 1) throw Failure("write to", Complaint({.body = "a reply was lost"}));
    // 409 means that another write was under way, and 501 that the store has no conditions.
    const Complaint complaint(reply);
    if (reply.status == 412 || reply.status == 409 || reply.status == 501 || complaint.code == "NoSuchKey")
      return std::nullopt;
    throw Failure("write to", complaint);
  }

 private:
  std::string UrlOf(const std::string& folder, const std::string& name) const {
    return base_ + '/' + absl::StrReplaceAll(EscapeForUrl(prefix_ + folder + '/' + name), {{"%2F", "/"}});
  }

  void ForEachPage(const std::string& prefix, const std::function<void(pugi::xml_node)>& visit) {
    for (std::string token;;) {
      const std::string after =
          token.empty() ? "" : fmt::format("continuation-token={}&", EscapeForUrl(token));
      const IncomingReply reply = Ask({.url = fmt::format("{}/?{}delimiter=%2F&list-type=2&prefix={}", base_,
                                                          after, EscapeForUrl(prefix))},
                                      "list");
      pugi::xml_document document;
      const bool parsed = document.load_buffer(reply.body.data(), reply.body.size());
      const pugi::xml_node page = document.child("ListBucketResult");
      const bool more = page.child("IsTruncated").text().as_bool();
      const std::string next = page.child_value("NextContinuationToken");
      // Whatever else answers there must not pass for an empty archive.
      if (!parsed || !page || (more && (next.empty() || next == token))) {
        throw Error(Fault::kFailed, fmt::format("cannot list {}: the answer is not one of S3's", url_),
                    "check the endpoint");
      }
      visit(page);
      if (!more) return;
      token = next;
    }
  }

  IncomingReply Send(OutgoingRequest request) {
    request.region = region_;
    request.headers.push_back("x-amz-content-sha256: " +
                              absl::BytesToHexString(Digest(EVP_sha256(), request.body)));
    const S3Credentials credentials = credentials_.Get(*cancellation_);
    request.access_key = credentials.access_key;
    request.secret_key = credentials.secret_key;
    if (!credentials.token.empty()) request.headers.push_back("x-amz-security-token: " + credentials.token);
    IncomingReply reply = SendRequest(request, *cancellation_);
    if (reply.status == 400 || reply.status == 403) credentials_.Discard();
    return reply;
  }

  // Gives a success, or the news that an object which is to be read is missing.
  IncomingReply Ask(OutgoingRequest request, std::string_view action) {
    for (int attempt = 1;; ++attempt) {
      IncomingReply reply = Send(request);
      if (reply.status == 200) return reply;
      const Complaint complaint(reply);
      if (action == "read" && complaint.code == "NoSuchKey") return reply;
      if (!complaint.may_pass() || attempt >= (reply.status == 0 ? kSilentAttemptsMax : kAttemptsMax))
        throw Failure(action, complaint);
      // On a slow link, what the kernel has yet to send looks like a stall.
      if (reply.status == 0 && std::exchange(request.limit, {}) == Duration()) request.patience *= 3;
      const Duration pause = 25ms * (1 << attempt);
      PollUntil(pause + Duration(RandomId() % pause.count()), [&] { return cancellation_->cancelled(); });
    }
  }

  Error Failure(std::string_view action, const Complaint& complaint) const {
    return {complaint.may_pass() ? Fault::kFailed : Fault::kRefused,
            fmt::format("cannot {} {}: {}", action, url_, complaint.text), complaint.Remedy()};
  }

  const std::string url_, region_;
  const std::shared_ptr<Cancellation> cancellation_;
  CredentialSource credentials_;
  std::string prefix_, base_;
};

}  // namespace

std::unique_ptr<Bucket> OpenS3Bucket(const BucketOptions& options,
                                     std::shared_ptr<Cancellation> cancellation) {
  return std::make_unique<S3Bucket>(options, std::move(cancellation));
}

}  // namespace redoubt
