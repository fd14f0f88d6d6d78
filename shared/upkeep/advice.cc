#include "shared/upkeep/advice.h"

#include "shared/store/data_folder.h"

namespace redoubt {

std::string DatabaseArguments(const Path& database, const Path& data_dir) {
  return ShellWord(database.native()) +
         (data_dir == DefaultDataDir(database) ? "" : " --data-dir " + ShellWord(data_dir.native()));
}

}  // namespace redoubt
