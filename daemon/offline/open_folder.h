#pragma once

#include "shared/store/data_folder.h"

namespace redoubt {

// A log that a command reads, whether or not its daemon runs. Retention leaves it alone meanwhile.
class OpenFolder {
 public:
  // Throws if the folder has no log.
  explicit OpenFolder(const Path& path);

  const DataFolder& folder() const { return folder_; }
  const LogState& state() const { return state_; }     // At the log's last sound record.
  const Control& control() const { return control_; }  // Empty if it is missing or damaged.

  // What is wrong, if flushed log lies past `state`.
  std::optional<Error> DamageAtEnd() const;
  // Throws that.
  void CheckEnd() const;

 private:
  DataFolder folder_;
  std::unique_ptr<File> lock_;
  Control control_;
  LogState state_;
};

}  // namespace redoubt
