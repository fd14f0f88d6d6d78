#include "daemon/cli/client.h"

#include "daemon/cli/command.h"
#include "redoubt/v1/admin.pb.h"
#include "shared/base/text.h"

namespace redoubt {

Parameters Client::parameters() {
  return Parameters{
             parameter::Address("--node", "The daemon to ask", node),
             parameter::Name("--database", "NAME", "Which database, where it serves several", database)} +
         ParametersOf(keys);
}

Channel& Client::channel() {
  if (channel_) return *channel_;
  channel_ = Channel::To(node, std::make_shared<Keyring>(LoadCredentials(keys)));
  PrintCommandsWith(keys);
  return *channel_;
}

void Client::PrintReports(Call& call, Duration patience, const std::string& prefix) {
  for (v1::Report report; call.Read(report, patience);) {
    const std::string line = Printable(prefix + report.text()) + '\n';
    report.is_progress() ? fmt::print(stderr, "{}", line) : PrintResult(line);
  }
}

}  // namespace redoubt
