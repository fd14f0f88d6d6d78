#include <csignal>
#include <cstdlib>

#include "daemon/cli/command.h"

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A write past the limit then fails like any other.
  // The pool's and gRPC's threads never end, so static objects must not be destroyed under them.
  std::quick_exit(redoubt::RunCommandLine(argc, argv));
}
