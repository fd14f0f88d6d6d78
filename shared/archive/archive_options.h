#pragma once

#include "shared/base/clock.h"
#include "shared/bucket/bucket_options.h"

namespace redoubt {

struct ArchiveOptions {
  static constexpr std::string_view kNoKey = "none";

  BucketOptions bucket;
  Path key;  // A file, or kNoKey.
  Duration every = 1s;
  Duration retain = 30 * 24h;
  std::string ping;

  bool in_use() const { return !bucket.url.empty(); }
  friend bool operator==(const ArchiveOptions&, const ArchiveOptions&) = default;
};

}  // namespace redoubt
