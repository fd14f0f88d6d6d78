#pragma once

#include <map>
#include <mutex>

#include "shared/store/data_folder.h"

namespace redoubt {

// How far each named consumer has acknowledged. A hold on the log cannot tell that: a rewind moves it back,
// and retention may drop it, and the consumer must hear of either. Thread-safe.
//
//   file := checksum:u64 (name epoch lsa)*
class ConsumerPositions {
 public:
  explicit ConsumerPositions(DataFolder folder) : folder_(std::move(folder)) {}

  // Throws Fault::kRefused if the file is damaged.
  std::optional<EpochLsa> Find(const std::string& name);
  void Set(const std::string& name, EpochLsa position);
  // False if there was none.
  bool Forget(const std::string& name);
  // Stores what has changed, unless it did so less than `spacing` ago.
  void Save(Duration spacing);

 private:
  void Load();

  const DataFolder folder_;
  std::mutex mutex_;
  std::map<std::string, EpochLsa> positions_;
  bool loaded_ = false, damaged_ = false, unsaved_ = false;
  Instant saved_at_;
};

}  // namespace redoubt
