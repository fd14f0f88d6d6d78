#include "daemon/cli/source_arguments.h"

#include "daemon/config/archive_settings.h"
#include "daemon/config/settings.h"

namespace redoubt {

Parameter LogKeyParameter(Path& target) {
  return parameter::Location("--log-key", "FILE", "The keys of an encrypted data directory", target);
}

Parameter SourceArguments::source(std::string help) {
  return {"SOURCE", "PATH|URL", std::move(help), [this](const std::string& value) {
            if (value.empty()) throw Error(Fault::kUsage, "'' is not a path");
            text_ = value;
          }};
}

Parameters SourceArguments::options() {
  return Parameters{LogKeyParameter(chosen_.log_key)} + AccessParametersOf(chosen_.archive) +
         Parameters{parameter::Name("--branch", "ID",
                                    "Read another of the archive's histories, as `verify` lists them",
                                    chosen_.branch)};
}

Parameter SourceArguments::database_option() {
  return parameter::Name("--database", "NAME", "Which database, if the archive has several",
                         chosen_.database);
}

bool SourceArguments::HasArchiveOptions() const {
  return chosen_.archive != ArchiveOptions() || !chosen_.branch.empty() || !chosen_.database.empty();
}

Path SourceArguments::RequirePath() const {
  if (!IsUrl(text_) && !HasArchiveOptions())
    return given() ? ResolvePath(std::filesystem::absolute(text_)) : Path();
  throw Error(Fault::kUsage, given() ? "--in-place restores from the data directory, and not from an archive"
                                     : "the options for an archive need its URL");
}

LogSource SourceArguments::Resolve(const std::string& database) const {
  LogSource source = chosen_;
  if (!IsUrl(text_)) {
    Path path = ResolvePath(std::filesystem::absolute(text_));
    std::error_code unknown;
    if (std::filesystem::is_regular_file(path, unknown)) {
      if (!std::filesystem::is_directory(DefaultDataDir(path), unknown)) {
        throw Error(Fault::kFailed,
                    fmt::format("{} is a file, and has no data directory beside it", path.native()),
                    "name the data directory, or an archive");
      }
      path = DefaultDataDir(path);
    }
    const bool has_log = std::filesystem::exists(DataFolder{nullptr, path}.log().path, unknown);
    if (has_log || !std::filesystem::is_directory(path, unknown) ||
        ListPlaces(*OpenFolderBucket(path)).empty()) {
      if (!has_log && HasArchiveOptions())
        throw Error(Fault::kFailed, fmt::format("{} holds no archive", ArchiveUrl(text_)),
                    "give what --archive was given");
      return {.data_dir = path, .log_key = chosen_.log_key};
    }
  }
  source.archive.bucket.url = ArchiveUrl(text_);
  // An encrypted archive then asks for its key.
  if (source.archive.key.empty()) source.archive.key = ArchiveOptions::kNoKey;
  if (!database.empty()) source.database = database;
  return source;
}

}  // namespace redoubt
