#include "shared/cluster/password_file.h"

#include "shared/base/error.h"
#include "shared/base/units.h"
#include "shared/fs/secret_file.h"

namespace redoubt {

std::string ReadPasswordFile(const Path& path) {
  constexpr std::size_t kPasswordBytesMax = 4 * kKiB;
  constexpr std::string_view kNotInALine("\r\n\0", 3);
  const auto mistake = [&](const char* what) {
    return Error(Fault::kUsage, fmt::format("the password file {} {}", path.native(), what),
                 "put the password alone in it, on one line");
  };
  std::string text = ReadSecretFile(path, "the password file");
  if (text.size() > kPasswordBytesMax) throw mistake("is too long");
  text.erase(text.find_last_not_of("\r\n") + 1);
  if (text.empty()) throw mistake("is empty");
  if (text.find_first_of(kNotInALine) != std::string::npos) throw mistake("is not one line of text");
  return text;
}

}  // namespace redoubt
