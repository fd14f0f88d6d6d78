#pragma once

#include <gtest/gtest.h>

#include <filesystem>

#include "shared/base/error.h"
#include "shared/fs/file_system.h"

namespace redoubt {

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = std::filesystem::canonical(testing::TempDir()) / "redoubt-XXXXXX";
    REDOUBT_CHECK(::mkdtemp(name.data()) != nullptr);
    path_ = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  Path operator/(std::string_view name) const { return path_ / name; }

 private:
  Path path_;
};

}  // namespace redoubt
