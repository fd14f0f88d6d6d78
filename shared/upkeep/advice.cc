#include "shared/upkeep/advice.h"

#include "shared/store/data_folder.h"

namespace redoubt {

std::string LogKeyArgument(const Path& log_key) {
  return log_key.empty() ? "" : " --log-key " + ShellWord(log_key.native());
}

std::string DatabaseArguments(const Path& database, const Path& data_dir, const Path& log_key) {
  return ShellWord(database.native()) +
         (data_dir == DefaultDataDir(database) ? "" : " --data-dir " + ShellWord(data_dir.native())) +
         LogKeyArgument(log_key);
}

}  // namespace redoubt
