// A store of named objects: a prefix in S3, or a folder.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shared/base/cancellation.h"
#include "shared/bucket/bucket_options.h"

namespace redoubt {

struct ListedObject {
  std::string name;
  std::uint64_t bytes = 0;
};

struct TaggedObject {
  std::string bytes;
  std::string tag;  // Stands for this version in a swap.
};

// Objects lie in folders, one level deep. Calls wait, and throw Fault::kFailed for what may pass and
// Fault::kRefused for what an operator must mend. Thread-safe.
class Bucket {
 public:
  static constexpr std::size_t kObjectBytesMax = 64 << 20;

  virtual ~Bucket() = default;

  // The folders whose names start so.
  virtual std::vector<std::string> Folders(const std::string& start) = 0;
  // In the order of their names. If an object is replaced meanwhile by one that sorts later, it has at least
  // one of the two.
  virtual std::vector<ListedObject> List(const std::string& folder) = 0;
  // Nothing if it is missing.
  virtual std::optional<std::string> Get(const std::string& folder, const std::string& name) = 0;
  // Whole and durable on return. After a failure it may be there or not.
  virtual void Put(const std::string& folder, const std::string& name, std::string_view bytes) = 0;
  virtual void Remove(const std::string& folder, std::span<const std::string> names) = 0;

  // An object that changes only by compare-and-swap. These try once, and give up within moments. A listing
  // may show it under a longer name.
  virtual std::optional<TaggedObject> GetLatest(const std::string& folder, const std::string& name) = 0;
  // An empty tag stands for a missing object. Returns the new tag, or nothing if another writer has come
  // before or since.
  virtual std::optional<std::string> Swap(const std::string& folder, const std::string& name,
                                          const std::string& tag, std::string_view bytes) = 0;
};

// Neither makes a request. Calls end soon after `cancellation`.
std::unique_ptr<Bucket> OpenS3Bucket(const BucketOptions& options,
                                     std::shared_ptr<Cancellation> cancellation);
std::unique_ptr<Bucket> OpenFolderBucket(const Path& root);

inline std::unique_ptr<Bucket> OpenBucket(const BucketOptions& options,
                                          std::shared_ptr<Cancellation> cancellation) {
  return options.is_s3() ? OpenS3Bucket(options, std::move(cancellation)) : OpenFolderBucket(options.url);
}

}  // namespace redoubt
