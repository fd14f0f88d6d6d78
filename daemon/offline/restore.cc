#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "applier/redo/rebuild.h"
#include "daemon/cli/command.h"
#include "daemon/offline/offline.h"
#include "daemon/offline/open_folder.h"
#include "shared/log/transaction_reader.h"
#include "shared/sqlite/database_file.h"

namespace redoubt {
namespace {

void CheckOutputIsFree(const Path& output) {
  for (const char* suffix : {"", "-wal", "-shm", "-journal", ".partial"}) {
    const Path path = output.native() + suffix;
    if (std::error_code code; !std::filesystem::exists(std::filesystem::symlink_status(path, code))) continue;
    throw Error(Fault::kRefused, fmt::format("{} already exists", path.native()),
                "move it away, or choose another output");
  }
}

}  // namespace

void RestoreCommand(const Path& data_dir, const Path& output, const Moment& moment) {
  const OpenFolder source(data_dir);
  CheckOutputIsFree(output);
  if (moment.choices() == 0) source.CheckEnd();
  const Chosen chosen = ChooseCommit(source, moment);

  ProgressMeter meter([](const std::string& line) { fmt::print(stderr, "{}\n", line); });
  PendingFile file(RealFileSystem(), output);
  Rebuild(source.folder(), chosen.commit, file.file(),
          {.progress = std::bind_front(&ProgressMeter::Report, &meter)});
  AdoptPermissions(file.partial_path(), output, source.control().file_mode);
  if (IdentifyFile(output))
    throw Error(Fault::kRefused, fmt::format("{} has been made meanwhile", output.native()),
                "choose another output");
  file.Commit();
  PrintResult(fmt::format("restored commit {} of {}: {}, checksum verified\n{}",
                          ToString(chosen.commit.position()), FormatTime(chosen.commit.time),
                          FormatSize(chosen.commit.database_bytes()), chosen.remark));
}

}  // namespace redoubt
