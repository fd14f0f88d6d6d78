#include "daemon/config/settings.h"

#include <absl/strings/match.h>

#include "daemon/config/archive_settings.h"
#include "daemon/config/failover_settings.h"
#include "daemon/config/proxy_settings.h"
#include "shared/base/printed_command.h"
#include "shared/rpc/cluster_key.h"

namespace redoubt {

using namespace parameter;

Parameters ParametersOf(KeyOptions& keys) {
  return {
      Location(
          "--key", "FILE",
          "The cluster key (default $XDG_CONFIG_HOME/redoubt/cluster.key, else /etc/redoubt/cluster.key)",
          keys.key),
      Location("--tls-ca", "FILE", "In place of the cluster key: your own authority's certificate",
               keys.authority),
      Location("--tls-cert", "FILE", "With --tls-ca: a certificate that it signed", keys.certificate),
      Location("--tls-key", "FILE", "With --tls-ca: that certificate's private key", keys.private_key),
  };
}

Parameters ParametersOf(NodeOptions& node) {
  const auto set_http = [&node](const std::string& value) {
    const bool off = absl::EqualsIgnoreCase(value, "off") || value == "false";
    if (!off && !value.contains(':')) {
      throw Error(Fault::kUsage, fmt::format("'{}' has no port", value), "write HOST:PORT, or off");
    }
    node.http = off ? "" : HostAndPort::Parse(value).ToString();
  };
  const Parameters own = {
      Name("--name", "NODE", "This node's name (default the host's, with the port unless it is 7420)",
           node.name),
      Address("--listen", "Where other nodes and commands connect", node.listen),
      Address("--advertise",
              "Where others reach this node (default --listen, with the host's name for 0.0.0.0)",
              node.advertise),
      {"--http", "HOST:PORT|off", "The dashboard, metrics and health checks (default 127.0.0.1:7421)",
       set_http},
      Choice("--log-level", "The least that is worth a line", {"info", "debug", "warning", "error"},
             [&node](std::size_t index) {
               node.log_level =
                   std::array{Level::kInfo, Level::kDebug, Level::kWarning, Level::kError}[index];
             }),
      Choice("--log-format", "The form of those lines", {"auto", "text", "journal", "json"},
             [&node](std::size_t index) { node.log_format = static_cast<LogFormat>(index); }),
      Text("--exec", "COMMAND", "Run the application, guarded, while this node is the primary",
           node.application.exec),
      Choice("--exec-on", "When --exec runs; 'always' restarts it on a change of role", {"primary", "always"},
             [&node](std::size_t index) { node.application.exec_always = index == 1; }),
      Text("--on-role-change", "COMMAND", "Run this whenever a role is taken, with REDOUBT_ROLE set",
           node.application.on_role_change),
  };
  return own + ProxyParametersOf(node.proxy, node.application) + ParametersOf(node.keys);
}

Parameters ParametersOf(FilterOptions& filter) {
  const auto list = [](const char* name, const char* help, std::vector<std::string>& target) {
    return Parameter{name, "A,B*", help, [&target](const std::string& value) { target.push_back(value); }}
        .Repeating();
  };
  return {
      list("--include", "Take only these tables", filter.include),
      list("--exclude", "Leave out these tables, or columns given as TABLE.COLUMN", filter.exclude),
      list("--allow", "Let these through, though they may hold what is excluded", filter.allow),
      Locations("--include-file", "The same from a file, a name a line", filter.include_files),
      Locations("--exclude-file", "The same from a file, a name a line", filter.exclude_files),
  };
}

Parameters ParametersOf(DatabaseOptions& database) {
  const Parameters own = {
      Location("--data-dir", "DIR", "Where the log and snapshots are kept (default DB-redoubt)",
               database.data_dir),
      Location("--log-key", "FILE", "Encrypt the log, snapshots, history and scratch files with these keys",
               database.log_key),
      Flag("--create", "Start a new primary on an empty database if the file is missing", database.create),
      Address("--follow", "Start as a standby of this node", database.follow),
      Span("--delay", "As a standby, apply each commit this much later", database.delay),
      Count("--redo-workers", "Workers that apply the log", database.redo_workers, 1, 64),
      Span("--retain", "How far back a restore can reach", database.retain),
      Size("--max-log-size",
           "Cap the log, even within --retain (default no cap, and 10GiB for absent followers)",
           database.max_log_size, 64 * kKiB),
      Size("--segment-size", "The size of each file of the log", database.segment_size, 32 * kKiB, kGiB),
      Span("--verify-every", "How often everything is verified in the background", database.verify_every,
           100ms),
      Flag("--sync", "Guarded commits wait until the standbys have flushed them", database.sync),
      Flag("--no-sync", "End that mode, which otherwise stays on for the whole cluster", database.no_sync),
      Span("--sync-timeout", "Limit each wait of such a write (default 10s to begin, and none to commit)",
           database.sync_timeout, 1ms),
      {"--min-in-sync", "N",
       "Refuse guarded writes with fewer standbys in sync (default 1, or as last chosen)",
       [&chosen = database.min_in_sync](const std::string& value) {
         Count("", "", chosen.emplace(), 0, 64).set(value);
       }},
      Name("--group", "NAME",
           "Databases of one group change their primary together (default one for all, with --exec or "
           "--proxy)",
           database.group),
      Flag("--tables", "With --follow: keep chosen tables in a database of its own, which is never promoted",
           database.tables),
      Location("--audit-dir", "DIR", "Write every change there as SQL", database.audit.folder),
      Size("--audit-file-size", "Start a new audit file after this much", database.audit.file_bytes, kKiB),
      Count("--audit-files", "Delete all but this many audit files; 0 deletes none",
            database.audit.files_kept, 0, 1000000),
  };
  return own + ParametersOf(database.archive) + ParametersOf(database.filter_options) +
         FailoverParametersOf(database);
}

void Complete(NodeOptions& node) {
  if (!node.advertise.empty() && HostAndPort::Parse(node.advertise).wildcard()) {
    throw Error(Fault::kUsage, fmt::format("other nodes cannot dial {}", node.advertise),
                "give --advertise this machine's name or address");
  }
  if (node.application.exec_always && node.application.exec.empty()) {
    throw Error(Fault::kUsage, "--exec-on needs --exec");
  }
}

void Complete(DatabaseOptions& database) {
  if (database.name.empty()) {
    database.name = database.path.stem();
    try {
      CheckName(database.name);
    } catch (const Error&) {
      throw Error(Fault::kUsage,
                  fmt::format("{} gives no usable name for a database", database.path.native()),
                  "name a file, or choose a name with --database");
    }
  }
  // Audit files are named after it.
  if (database.name.contains('/')) {
    throw Error(Fault::kUsage, fmt::format("the database name '{}' has a slash", database.name),
                "leave it out");
  }
  database.path = ResolvePath(database.path);
  database.data_dir =
      database.data_dir.empty() ? DefaultDataDir(database.path) : ResolvePath(database.data_dir);
  if (database.create && !database.follow.empty()) {
    throw Error(Fault::kUsage, "--create starts a primary, and --follow a follower", "give only one of them");
  }
  CompleteFailover(database);
  database.sync = database.sync || database.failover.in_use();
  if (database.delay > 0s && database.follow.empty()) throw Error(Fault::kUsage, "--delay needs --follow");
  if (database.sync && database.no_sync)
    throw Error(Fault::kUsage, "--no-sync goes with neither --sync nor automatic failover");

  if (!database.tables && !database.filter_options.empty()) {
    throw Error(Fault::kUsage, "a filter needs --tables", "a standby always has the whole database");
  }
  if (database.tables && database.follow.empty()) throw Error(Fault::kUsage, "--tables needs --follow");
  if (database.tables && (database.delay > 0s || database.sync)) {
    throw Error(Fault::kUsage, "--delay, --sync, --etcd and --failover are for standbys, not table replicas");
  }
  Complete(database.archive);
  const std::string archive = database.archive.bucket.url + '/';
  if (database.archive.in_use() && archive.starts_with((database.data_dir / "").native()))
    throw Error(Fault::kUsage, "--archive is inside the data directory", "put it on another disk");
  if (database.tables && database.archive.in_use())
    throw Error(Fault::kUsage, "--archive is for primaries and standbys, not table replicas");
  if (database.tables) database.group.clear();  // It is never promoted.
  database.filter = TableFilter::Read(database.filter_options);
}

void Complete(ServeOptions& options) {
  Complete(options.node);
  const ApplicationOptions& application = options.node.application;
  const bool has_proxy = options.node.proxy.in_use();
  CompleteProxy(options.node);
  std::map<std::string, const DatabaseOptions*> first_of;
  for (DatabaseOptions& database : options.databases) {
    if (database.tables) continue;
    database.behind_proxy = has_proxy;
    database.exec_needs_all = has_proxy || (!application.exec.empty() && !application.exec_always);
    if (!database.group.empty()) {
      const DatabaseOptions& first = *first_of.emplace(database.group, &database).first->second;
      if (first.failover == database.failover) continue;
      throw Error(Fault::kUsage,
                  fmt::format("{} and {} are in the group '{}', but differ in their failover options",
                              first.name, database.name, database.group),
                  "set those above the first [[database]]");
    }
    if (application.exec.empty() && !has_proxy) continue;
    database.group = "application";
    database.group_is_needed = database.exec_needs_all;
  }
}

void CheckApart(const DatabaseOptions& one, const DatabaseOptions& other) {
  const auto shared = [](const char* what, const std::string& value) {
    return Error(Fault::kUsage, fmt::format("two databases have the {} '{}'", what, value),
                 "give each its own");
  };
  if (one.path.native() == other.path.native()) throw shared("path", one.path);
  if (one.name == other.name) throw shared("name", one.name);
  if (one.data_dir.native() == other.data_dir.native()) throw shared("data_dir", one.data_dir);
}

Path ResolvePath(Path path) {
  constexpr int kLinksMax = 40;
  std::error_code code;
  for (int hop = 0; hop < kLinksMax && std::filesystem::is_symlink(path, code); ++hop) {
    path = path.parent_path() / std::filesystem::read_symlink(path);
  }
  const Path resolved = std::filesystem::weakly_canonical(path, code);
  errno = code.value();
  if (code) throw SystemError("look for", path.native());
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

void PrintCommandsWith(const KeyOptions& keys) {
  std::string arguments;
  const auto add = [&](const char* option, const Path& file) {
    if (!file.empty()) arguments += fmt::format(" {} {}", option, ShellWord(file.native()));
  };
  add("--key", keys.key);
  add("--tls-ca", keys.authority);
  add("--tls-cert", keys.certificate);
  add("--tls-key", keys.private_key);
  SetKeyArguments(std::move(arguments));
}

Credentials LoadCredentials(const KeyOptions& keys, bool may_create) {
  const int own = !keys.authority.empty() + !keys.certificate.empty() + !keys.private_key.empty();
  if (own == 3 && keys.key.empty())
    return LoadCertificates(keys.authority, keys.certificate, keys.private_key);
  if (own > 0) throw Error(Fault::kUsage, "give either --key, or all of --tls-ca, --tls-cert and --tls-key");
  const Path file = keys.key.empty() ? DefaultClusterKeyPath() : keys.key;
  if (may_create && CreateClusterKey(file)) {
    Say(Level::kInfo, {},
        fmt::format("created the cluster key {}; copy it to the other machines, and keep it secret",
                    file.native()));
  }
  return LoadClusterKey(file);
}

}  // namespace redoubt
