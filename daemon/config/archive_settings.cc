#include "daemon/config/archive_settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "shared/base/error.h"
#include "shared/base/text.h"

namespace redoubt {
namespace {

Parameter WebAddress(std::string name, std::string help, std::string& target) {
  return {std::move(name), "URL", std::move(help), [&target](const std::string& value) {
            if (!value.starts_with("https://") && !value.starts_with("http://"))
              throw Error(Fault::kUsage, "it is not a URL", "start it with https://");
            target = value;
          }};
}

bool NamesOneDatabase(std::string_view text) {
  while (text.ends_with('/')) text.remove_suffix(1);
  const std::size_t dot = text.rfind('.');
  return dot != std::string_view::npos && text.size() - dot == 17 &&
         std::ranges::all_of(text.substr(dot + 1), absl::ascii_isxdigit);
}

}  // namespace

bool IsUrl(std::string_view text) {
  const std::size_t end = text.find("://");
  return end != std::string_view::npos && std::ranges::all_of(text.substr(0, end), absl::ascii_isalnum);
}

std::string ArchiveUrl(const std::string& text) {
  const auto mistake = [&](const char* what) {
    return Error(Fault::kUsage, fmt::format("'{}' {}", text, what),
                 "write s3://BUCKET/PREFIX or a folder's path, and give another store's address as "
                 "--archive-endpoint");
  };
  if (text.empty() || !IsUtf8(text) || std::ranges::any_of(text, IsControl))
    throw mistake("is not a usable name");
  if (text.starts_with('~') || (absl::StartsWithIgnoreCase(text, "s3:") && !IsUrl(text)))
    throw mistake("is neither a URL nor a whole path");
  if (NamesOneDatabase(text)) {
    throw Error(Fault::kUsage, fmt::format("'{}' is the folder of one database in an archive", text),
                "leave out its last part");
  }
  const bool is_file = absl::StartsWithIgnoreCase(text, "file:///");
  if (!IsUrl(text) || is_file) {
    const Path path = std::filesystem::absolute(is_file ? text.substr(7) : text).lexically_normal();
    return path.has_filename() ? path : path.parent_path();
  }
  if (!absl::StartsWithIgnoreCase(text, std::string(kS3Scheme))) throw mistake("is of an unknown kind");
  const std::vector<std::string> parts =
      absl::StrSplit(text.substr(kS3Scheme.size()), '/', absl::SkipEmpty());
  const auto fits_bucket = [](char each) {
    return absl::ascii_isalnum(each) || std::string_view(".-_").contains(each);
  };
  if (parts.empty() || !std::ranges::all_of(parts.front(), fits_bucket)) throw mistake("names no bucket");
  if (std::ranges::contains(parts, ".") || std::ranges::contains(parts, ".."))
    throw mistake("has a part of dots");
  // S3 allows 1,024 bytes for a whole name.
  if (text.size() > 600) throw mistake("is longer than 600 bytes");
  return std::string(kS3Scheme) + absl::StrJoin(parts, "/");
}

Parameters AccessParametersOf(ArchiveOptions& archive) {
  const auto set_key = [&key = archive.key](const std::string& value) {
    const bool is_none = absl::EqualsIgnoreCase(value, std::string(ArchiveOptions::kNoKey));
    is_none ? void(key = ArchiveOptions::kNoKey) : parameter::Location("", "", "", key).set(value);
  };
  return {
      {"--archive-key", "FILE|none", "The archive's encryption keys; keep a copy on another machine", set_key,
       false, true},
      WebAddress("--archive-endpoint",
                 "The address of a store other than Amazon's (default $AWS_ENDPOINT_URL)",
                 archive.bucket.endpoint),
      parameter::Name("--archive-region", "NAME", "The bucket's region (default $AWS_REGION, else us-east-1)",
                      archive.bucket.region),
      parameter::Location("--archive-credentials", "FILE",
                          "A file of AWS credentials, in place of the variables", archive.bucket.credentials),
  };
}

Parameters ParametersOf(ArchiveOptions& archive) {
  const Parameters own = {
      {"--archive", "URL", "Keep a backup of every commit in s3://BUCKET/PREFIX, or in a folder",
       [&url = archive.bucket.url](const std::string& value) { url = ArchiveUrl(value); }, false, true},
      parameter::Span("--archive-every", "How often new commits go there", archive.every, 10ms),
      parameter::Span("--archive-retain", "How far back a restore from there can reach", archive.retain, 1s),
      WebAddress("--archive-ping", "Fetch this each minute, but only while all is well", archive.ping),
  };
  return own + AccessParametersOf(archive);
}

void Complete(const ArchiveOptions& archive) {
  if (!archive.in_use() && archive != ArchiveOptions())
    throw Error(Fault::kUsage, "the --archive-* options need --archive");
  if (!archive.in_use() || !archive.key.empty()) return;
  throw Error(
      Fault::kUsage, "--archive needs --archive-key",
      "make a key with `redoubt keygen FILE --encryption` and keep a copy on another machine, or give "
      "--archive-key none to store the data unencrypted");
}

}  // namespace redoubt
