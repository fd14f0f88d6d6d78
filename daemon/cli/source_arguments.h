#pragma once

#include "daemon/config/parameter.h"
#include "daemon/offline/open_folder.h"

namespace redoubt {

// The option of the commands that read a data directory.
Parameter LogKeyParameter(Path& target);

// The arguments that name a data directory or an archive.
class SourceArguments {
 public:
  Parameter source(std::string help);
  // The keys, and the archive's credentials and branch.
  Parameters options();
  Parameter database_option();

  const Path& log_key() const { return chosen_.log_key; }
  bool given() const { return !text_.empty(); }
  // Throws Fault::kUsage if it was given options that only an archive takes.
  Path RequirePath() const;
  LogSource Resolve(const std::string& database = {}) const;

 private:
  bool HasArchiveOptions() const;

  std::string text_;
  LogSource chosen_;
};

}  // namespace redoubt
