#include "shared/fs/secret_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include "shared/base/error.h"
#include "shared/base/random.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace redoubt {

std::string ReadSecretFile(const Path& path, std::string_view what) {
  constexpr std::size_t kFileBytesMax = 64 * kKiB;
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const auto mistake = [&](const char* how) {
    return Error(Fault::kUsage, fmt::format("{} {} {}", what, path.native(), how),
                 "check that it is the right one");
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
  return text;
}

std::vector<std::string> ReadSecretLines(const Path& path, std::string_view what) {
  std::vector<std::string> lines = absl::StrSplit(ReadSecretFile(path, what), absl::ByAnyChar("\r\n"));
  for (std::string& line : lines) absl::StripAsciiWhitespace(&line);
  std::erase_if(lines, [](const std::string& line) { return line.empty() || line.starts_with('#'); });
  return lines;
}

bool CreateSecretFile(const Path& path, std::string_view text) {
  FileSystem& fs = RealFileSystem();
  if (fs.Exists(path)) return false;
  fs.MakeFolder(path.parent_path());
  PendingFile draft(fs, fmt::format("{}.{:x}", path.native(), RandomId()));
  draft.Append(text);
  draft.file().Sync();
  // Unlike a rename, a link cannot replace what another process has just made.
  if (::link(draft.partial_path().c_str(), path.c_str()) != 0) {
    if (errno == EEXIST) return false;
    throw SystemError("create", path.native());
  }
  fs.SyncFolder(path.parent_path());
  return true;
}

}  // namespace redoubt
