#include "daemon/cli/client.h"

#include <unistd.h>

#include "daemon/cli/command.h"
#include "daemon/config/config_file.h"
#include "redoubt/v1/admin.pb.h"
#include "shared/base/text.h"
#include "shared/rpc/cluster_key.h"
#include "shared/shipping/node_context.h"

namespace redoubt {

Parameters Client::parameters() {
  Parameter address = parameter::Address("--node", "The daemon to ask", node);
  address.set = [this, set = address.set](const std::string& value) {
    set(value);
    has_node_ = true;
  };
  return Parameters{
             address,
             parameter::Location("--config", "FILE",
                                 "Take the node and the key from the daemon's file (default $REDOUBT_CONFIG, "
                                 "else /etc/redoubt/redoubt.toml)",
                                 config_),
             parameter::Name("--database", "NAME", "Which database, where it serves several", database)} +
         ParametersOf(keys);
}

void Client::ReadConfiguration() {
  const char* const variable = std::getenv("REDOUBT_CONFIG");
  const Path named = config_.empty() && variable != nullptr ? variable : config_;
  const Path file = named.empty() ? "/etc/redoubt/redoubt.toml" : named;
  const bool has_keys = keys != KeyOptions();
  has_node_ = has_node_ || node != Client().node;
  if (has_node_ && has_keys) return;
  // A file that no one has named says nothing of another node, for whoever has a key of their own.
  if (named.empty() &&
      (::access(file.c_str(), R_OK) != 0 || (has_node_ && RealFileSystem().Exists(DefaultClusterKeyPath()))))
    return;

  const NodeOptions own = ReadNodeContact(std::filesystem::absolute(file));
  if (!has_keys) keys = own.keys;
  if (has_node_) return;
  HostAndPort address = HostAndPort::Parse(own.listen);
  // A certificate names the host that the other nodes dial.
  const bool is_named = !keys.authority.empty();
  if (address.wildcard()) address.host = is_named ? HostName() : "127.0.0.1";
  node = is_named && !own.advertise.empty() ? own.advertise : address.ToString();
}

Channel& Client::channel() {
  if (channel_) return *channel_;
  ReadConfiguration();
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
