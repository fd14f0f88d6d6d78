// The dashboard's files, which are compiled into the program.
#pragma once

#include <string_view>

namespace redoubt {

struct Asset {
  std::string_view path;
  const char* content_type;
  std::string_view content;
};

// By the path of its URL. Null if there is none.
const Asset* FindAsset(std::string_view path);

}  // namespace redoubt
