// Every option of `serve`: its row in a table, its default and its checks.
#pragma once

#include "daemon/config/options.h"
#include "daemon/config/parameter.h"
#include "shared/base/log_output.h"
#include "shared/rpc/rpc.h"

namespace redoubt {

// How a daemon or a command proves itself: with the cluster key, or with all three of the others.
struct KeyOptions {
  Path key;
  Path authority, certificate, private_key;

  friend bool operator==(const KeyOptions&, const KeyOptions&) = default;
};

struct NodeOptions {
  std::string name;  // Empty for the default, which depends on the port.
  std::string listen = "127.0.0.1:7420";
  std::string advertise;
  std::string http = "127.0.0.1:7421";  // Empty when off.
  KeyOptions keys;
  Level log_level = Level::kInfo;
  LogFormat log_format = LogFormat::kAuto;
  ApplicationOptions application;
  ProxyOptions proxy;

  friend bool operator==(const NodeOptions&, const NodeOptions&) = default;
};

struct ServeOptions {
  NodeOptions node;
  std::vector<DatabaseOptions> databases;
};

inline constexpr std::size_t kDatabasesMax = 4096;

Parameters ParametersOf(KeyOptions& keys);
Parameters ParametersOf(NodeOptions& node);
// All but its path and its name, which a command line and a file spell differently.
Parameters ParametersOf(FilterOptions& filter);
Parameters ParametersOf(DatabaseOptions& database);

// Fills in what defaults to another option, and checks the options against each other. Throws Fault::kUsage.
void Complete(NodeOptions& node);
void Complete(DatabaseOptions& database);
// The node, and what it means for databases that are complete.
void Complete(ServeOptions& options);
// Throws Fault::kUsage if the two would share a name, a file or a data directory.
void CheckApart(const DatabaseOptions& one, const DatabaseOptions& other);

// Makes the commands in this process's messages name these files.
void PrintCommandsWith(const KeyOptions& keys);

// With links resolved, also one whose target is yet to be made.
Path ResolvePath(Path path);

Credentials LoadCredentials(const KeyOptions& keys, bool may_create = false);

}  // namespace redoubt
