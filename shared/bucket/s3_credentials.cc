#include "shared/bucket/s3_credentials.h"

#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>

#include "shared/base/text.h"
#include "shared/bucket/http_client.h"
#include "shared/fs/secret_file.h"

namespace redoubt {
namespace {

// Temporary credentials last at least this long from when they are handed out.
constexpr Duration kCredentialsRenewal = 4min;
constexpr const char* kIdentityFile = "AWS_WEB_IDENTITY_TOKEN_FILE";
constexpr const char* kMetadataEndpoint = "AWS_EC2_METADATA_SERVICE_ENDPOINT";

std::string Stripped(std::string text) {
  absl::StripAsciiWhitespace(&text);
  return text;
}

S3Credentials ReadCredentialsFile(const Path& path) {
  std::string profile = FirstVariable({"AWS_PROFILE"}), section;
  if (profile.empty()) profile = "default";
  S3Credentials found;
  for (const std::string& line : ReadSecretLines(path, "the file of credentials")) {
    if (line.starts_with('[')) section = Stripped(line.substr(1, line.find(']') - 1));
    const std::size_t equals = line.find('=');
    if (equals == std::string::npos || (!section.empty() && section != profile)) continue;
    const std::string key = absl::AsciiStrToLower(Stripped(line.substr(0, equals)));
    const std::string value = Stripped(line.substr(equals + 1));
    if (key == "aws_access_key_id") found.access_key = value;
    if (key == "aws_secret_access_key") found.secret_key = value;
    if (key == "aws_session_token") found.token = value;
  }
  if (!found.access_key.empty() && !found.secret_key.empty()) return found;
  throw Error(Fault::kUsage,
              fmt::format("{} has no credentials for the profile '{}'", path.native(), profile),
              "write the lines aws_access_key_id = ... and aws_secret_access_key = ...");
}

std::string AskForCredentials(const OutgoingRequest& request, const char* whom,
                              const Cancellation& cancellation) {
  IncomingReply reply = SendRequest(request, cancellation);
  if (reply.status == 200) return std::move(reply.body);
  pugi::xml_document document;
  document.load_buffer(reply.body.data(), reply.body.size());
  const std::string why = reply.status == 0
                              ? reply.body
                              : fmt::format("HTTP {} {}", reply.status,
                                            document.select_node("//Error/Code").node().child_value());
  throw Error(Fault::kFailed, fmt::format("{} gives no credentials: {}", whom, OnOneLine(Stripped(why))),
              "check its address, and the role");
}

S3Credentials AssumeRole(const std::string& region, const Cancellation& cancellation) {
  std::string endpoint = FirstVariable({"AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"});
  if (endpoint.empty()) endpoint = fmt::format("https://sts.{}.amazonaws.com", region);
  const std::string session = FirstVariable({"AWS_ROLE_SESSION_NAME"});
  const std::string form = fmt::format(
      "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn={}&RoleSessionName={}&WebIdentityToken={}",
      EscapeForUrl(FirstVariable({"AWS_ROLE_ARN"})), session.empty() ? "redoubt" : EscapeForUrl(session),
      EscapeForUrl(Stripped(ReadSecretFile(FirstVariable({kIdentityFile}), "the web identity's file"))));
  const std::string body =
      AskForCredentials({.method = "POST", .url = endpoint, .body = form}, "the token service", cancellation);
  pugi::xml_document document;
  document.load_buffer(body.data(), body.size());
  const pugi::xml_node given = document.select_node("//Credentials").node();
  return {given.child_value("AccessKeyId"), given.child_value("SecretAccessKey"),
          given.child_value("SessionToken")};
}

S3Credentials AskInstance(const Cancellation& cancellation) {
  std::string endpoint = FirstVariable({kMetadataEndpoint});
  if (endpoint.ends_with('/')) endpoint.pop_back();
  const auto ask = [&](const char* method, const std::string& path, const std::string& header) {
    return Stripped(AskForCredentials(
        {.method = method, .url = endpoint + path, .headers = {OnOneLine(header)}, .direct = true},
        "the instance's metadata service", cancellation));
  };
  const std::string token = "X-aws-ec2-metadata-token: " +
                            ask("PUT", "/latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds: 60");
  const std::string roles = "/latest/meta-data/iam/security-credentials/";
  const auto given =
      nlohmann::json::parse(ask("GET", roles + ask("GET", roles, token), token), nullptr, false);
  const auto field = [&](const char* name) {
    return given.contains(name) && given[name].is_string() ? given[name].get<std::string>() : "";
  };
  return {field("AccessKeyId"), field("SecretAccessKey"), field("Token")};
}

}  // namespace

std::string FirstVariable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* const value = std::getenv(name);
    if (std::string text = Stripped(value == nullptr ? "" : value); !text.empty()) return text;
  }
  return {};
}

CredentialSource::CredentialSource(Path file, std::string region)
    : file_(std::move(file)), region_(std::move(region)) {
  const bool has_id = !FirstVariable({"AWS_ACCESS_KEY_ID"}).empty();
  if (file_.empty() && !has_id) file_ = FirstVariable({"AWS_SHARED_CREDENTIALS_FILE"});
  if (!file_.empty()) {
    ReadCredentialsFile(file_);
  } else if (FirstVariable({has_id ? "AWS_SECRET_ACCESS_KEY" : kIdentityFile}).empty() &&
             (has_id || FirstVariable({kMetadataEndpoint}).empty())) {
    throw Error(Fault::kUsage, "there are no credentials for the archive",
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give --archive-credentials FILE");
  }
}

S3Credentials CredentialSource::Fetch(const Cancellation& cancellation) const {
  if (!file_.empty()) return ReadCredentialsFile(file_);
  if (std::string id = FirstVariable({"AWS_ACCESS_KEY_ID"}); !id.empty())
    return {std::move(id), FirstVariable({"AWS_SECRET_ACCESS_KEY"}), FirstVariable({"AWS_SESSION_TOKEN"})};
  return FirstVariable({kIdentityFile}).empty() ? AskInstance(cancellation)
                                                : AssumeRole(region_, cancellation);
}

S3Credentials CredentialSource::Get(const Cancellation& cancellation) {
  const std::lock_guard lock(mutex_);
  if (BootNow() < renew_at_) return current_;
  current_ = Fetch(cancellation);
  // They go into headers.
  if (current_.access_key.empty() || current_.secret_key.empty() ||
      std::ranges::any_of(current_.access_key + current_.token, IsControl))
    throw Error(Fault::kRefused, "the credentials for the archive are malformed",
                "check where they come from");
  renew_at_ = BootNow() + kCredentialsRenewal;
  return current_;
}

void CredentialSource::Discard() {
  const std::lock_guard lock(mutex_);
  renew_at_ = {};
}

}  // namespace redoubt
