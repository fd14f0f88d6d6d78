#include "shared/cluster/password_file.h"

#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace redoubt {

std::string ReadPasswordFile(const Path& path) {
  constexpr std::size_t kFileBytesMax = 4 * kKiB;
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf", kNotInALine("\r\n\0", 3);
  const auto mistake = [&](const char* what) {
    return Error(Fault::kUsage, fmt::format("the password file {} {}", path.native(), what),
                 "put the password alone in it, on one line");
  };
  std::string text;
  try {
    text = ReadBytes(*RealFileSystem().Open(path, OpenMode::kRead), 0, kFileBytesMax + 1);
  } catch (const Error& error) {
    throw Error(Fault::kUsage, error.what());
  }
  if (text.size() > kFileBytesMax) throw mistake("is too long");
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    const auto utf8 = FromUtf16(text, text[0] == '\xff' ? std::endian::little : std::endian::big);
    if (!utf8) throw mistake("is not text");
    text = *utf8;
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  text.erase(text.find_last_not_of("\r\n") + 1);
  if (text.empty()) throw mistake("is empty");
  if (text.find_first_of(kNotInALine) != std::string::npos) throw mistake("is not one line of text");
  return text;
}

}  // namespace redoubt
