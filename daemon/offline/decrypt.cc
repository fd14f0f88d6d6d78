#include "daemon/offline/offline.h"
#include "shared/base/text.h"

namespace redoubt {

void DecryptCommand(const Path& file, const Path& output, const Path& log_key) {
  SealedDisk disk(RealFileSystem(), KeyRing::IfGiven(log_key), [](const Path&) { return true; });
  const auto source = disk.Open(file, OpenMode::kRead);
  if (!ReadSealHeader(*RealFileSystem().Open(file, OpenMode::kRead), file))
    throw Error(Fault::kRefused, fmt::format("{} is not encrypted, or its start is damaged", file.native()),
                "use it as it is");
  if (RealFileSystem().Exists(output))
    throw Error(Fault::kRefused, fmt::format("{} already exists", output.native()), "choose another output");
  PendingFile copy(RealFileSystem(), output);
  CopyContents(*source, copy);
  copy.Commit();
  if (disk.failures() != 0) {
    throw Error(
        Fault::kDamaged,
        fmt::format("{} is damaged, so {} has wrong bytes in some places", file.native(), output.native()),
        "use another copy, or check this one with SQLite");
  }
  PrintResult(Printable(fmt::format("{} is a plain copy of {}", output.native(), file.native())) + '\n');
}

}  // namespace redoubt
