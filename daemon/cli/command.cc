#include "daemon/cli/command.h"

#include <absl/strings/str_replace.h>

#include <cstdio>

#include "shared/base/error.h"
#include "shared/base/version.h"

namespace redoubt {
namespace {

std::string Roff(const std::string& text) {
  return absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}});
}

constexpr const char* kManualStart = R"(.SH NAME
redoubt \- live standbys, failover and point-in-time restore for SQLite
.SH SYNOPSIS
.B redoubt
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
redoubt runs beside an ordinary SQLite database, logs every commit, and keeps live copies on other machines.
The application needs no change.
.SH COMMANDS
)";

constexpr const char* kManualEnd = R"(.SH SIGNALS
SIGTERM and SIGINT stop a daemon once it has shipped what is committed.
SIGHUP rereads the keys, the certificates and the password for etcd.
It then rereads the file of \-\-config or, without one, is passed on to the command of \-\-exec.
SIGUSR1 restarts the command of \-\-exec.
.SH EXIT STATUS
0 when done, 1 on failure, 2 on bad usage.
.SH FILES
.TP
.IR $XDG_CONFIG_HOME/redoubt/cluster.key ", " /etc/redoubt/cluster.key
The cluster key. Its holder has every right.
.TP
.I /etc/redoubt/redoubt.toml
The configuration of redoubt@USER.service.
.TP
.I DB\-redoubt/
The data directory: the log and the snapshots.
.SH SEE ALSO
.BR sqlite3 (1),
and the manual in
.IR /usr/share/doc/redoubt .
)";

}  // namespace

std::vector<Command> AllCommands() {
  std::vector<Command> all = {ServeCommand()};
  for (const auto& group : {AdminCommands(), OfflineCommands()})
    all.insert(all.end(), group.begin(), group.end());
  all.push_back(RunCommand());
  all.push_back(DemoCommand());
  return all;
}

std::string ManualPage(const std::vector<Command>& commands) {
  std::string page = fmt::format(".TH REDOUBT 1 \"\" \"redoubt {}\"\n{}", kVersion, kManualStart);
  for (const Command& command : commands) {
    page += fmt::format(".SS {}\n{}.\n", Roff("redoubt " + command.name), Roff(command.summary));
    for (const Parameter& parameter : command.parameters) {
      page += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}.\n", Roff(parameter.name),
                          parameter.positional() ? "" : Roff(parameter.hint), Roff(parameter.help));
    }
    page += ".PP\n.EX\n";
    for (const std::string& example : command.examples) page += Roff(example) + '\n';
    page += ".EE\n";
  }
  return page + kManualEnd;
}

}  // namespace redoubt
