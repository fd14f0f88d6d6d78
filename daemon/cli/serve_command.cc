#include <algorithm>

#include "daemon/cli/command.h"
#include "daemon/config/config_file.h"
#include "daemon/process/daemon.h"
#include "shared/base/text.h"

namespace redoubt {
namespace {

Parameters ServeParametersOf(DatabaseOptions& database) {
  return Parameters{
             parameter::Location("DB", "FILE", "The SQLite database", database.path).Optional(),
             parameter::Name("--database", "NAME", "Its name (default the file's stem)", database.name)} +
         ParametersOf(database);
}

// Keeps what was typed, because the node's options are laid over each reading of the configuration file.
class ServeArguments {
 public:
  Parameters parameters() {
    Parameters all = ServeParametersOf(database_);
    for (Parameter& parameter : all) {
      parameter.set = [this, name = parameter.name, set = parameter.set](const std::string& value) {
        set(value);
        of_database_ = name;
      };
    }
    for (Parameter parameter : ParametersOf(node_)) {
      parameter.set = [this, name = parameter.name, set = parameter.set](const std::string& value) {
        set(value);
        of_node_.emplace_back(name, value);
      };
      all.push_back(std::move(parameter));
    }
    return all +
           Parameters{
               parameter::Location("--config", "FILE", "Serve the databases in this TOML file", config_),
               parameter::Flag("--check", "Only check the options, and the files that a start needs",
                               check_)};
  }

  int Run() const {
    if (!check_) return RunDaemon([this] { return Load(); }, !config_.empty());
    const ServeOptions options = Load();
    CheckStart(options);
    for (const DatabaseOptions& database : options.databases) {
      PrintResult(Printable(fmt::format("{}: {}{}", database.name, database.path.native(),
                                        database.follow.empty() ? "" : ", following " + database.follow)) +
                  '\n');
    }
    PrintResult("the configuration is valid\n");
    return 0;
  }

 private:
  ServeOptions Load() const {
    ServeOptions options;
    if (!config_.empty()) {
      if (!of_database_.empty()) {
        throw Error(Fault::kUsage, fmt::format("{} cannot go with --config", of_database_),
                    "put it in the file");
      }
      options = ReadConfigFile(config_);
    } else if (database_.path.empty()) {
      throw Error(Fault::kUsage, "no database was named", "use `redoubt serve app.db`, or --config FILE");
    } else {
      Complete(options.databases.emplace_back(database_));
    }
    const Parameters of_node = ParametersOf(options.node);
    for (const auto& [name, value] : of_node_) std::ranges::find(of_node, name, &Parameter::name)->set(value);
    Complete(options);
    for (const DatabaseOptions& database : options.databases) {
      if (database.follow != options.node.listen) continue;
      throw Error(Fault::kUsage,
                  fmt::format("this daemon would listen on {} and follow itself", database.follow),
                  "on the primary's own machine, give the follower other ports with --listen and --http");
    }
    return options;
  }

  NodeOptions node_;
  DatabaseOptions database_;
  Path config_;
  bool check_ = false;
  std::string of_database_;  // The last such option given.
  std::vector<std::pair<std::string, std::string>> of_node_;
};

}  // namespace

Command ServeCommand() {
  const auto arguments = std::make_shared<ServeArguments>();
  return {"serve",
          "Run the daemon, as a primary or a follower",
          {"redoubt serve app.db --listen 0.0.0.0:7420",
           "redoubt serve copy.db --listen 0.0.0.0:7420 --follow db1:7420",
           "redoubt serve copy.db --listen 127.0.0.1:7430 --http off --follow 127.0.0.1:7420",
           "redoubt serve --config /etc/redoubt/redoubt.toml --check"},
          arguments->parameters(),
          [arguments] { return arguments->Run(); }};
}

}  // namespace redoubt
