#pragma once

#include "shared/rpc/rpc.h"

namespace redoubt {

// Gives one channel for each address, with the cluster's credentials.
using Connector = std::function<std::shared_ptr<Channel>(const std::string& address)>;

// What all the databases of one daemon share. It outlives them.
struct NodeContext {
  std::string name;
  std::string address;  // Where peers reach this daemon.
  Connector connect;
};

// New for each process, so it tells a node from a clone of it.
std::uint64_t ThisRun();

std::string HostName();

}  // namespace redoubt
