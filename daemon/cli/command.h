// To add a command, write a function that returns a Command, and list it in AllCommands.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/config/parameter.h"
#include "shared/base/text.h"

namespace redoubt {

struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  // They write to state that `run` owns.
  Parameters parameters;
  // Prints its results and throws its error. Returns the exit status.
  std::function<int()> run;
};

std::vector<Command> AllCommands();

Command ServeCommand();
Command DemoCommand();
Command ChangesCommand();
Command RunCommand();
// Those that talk to a daemon, and those that need none.
std::vector<Command> AdminCommands();
std::vector<Command> OfflineCommands();

// Parses, runs, prints any error, and returns the exit status.
int RunCommandLine(int argc, char** argv);

// redoubt(1), in roff.
std::string ManualPage(const std::vector<Command>& commands);

}  // namespace redoubt
