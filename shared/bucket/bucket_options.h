#pragma once

#include <string>

#include "shared/fs/file_system.h"

namespace redoubt {

inline constexpr std::string_view kS3Scheme = "s3://";

struct BucketOptions {
  std::string url;  // "s3://BUCKET/PREFIX" or an absolute path, with no slash at the end.
  // Where these are empty, the AWS_* variables count.
  std::string endpoint, region;
  Path credentials;

  bool is_s3() const { return url.starts_with(kS3Scheme); }
  friend bool operator==(const BucketOptions&, const BucketOptions&) = default;
};

}  // namespace redoubt
