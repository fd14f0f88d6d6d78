// A connection between two proxies is a gRPC call, so it needs no port or key of its own.
#pragma once

#include "daemon/proxy/byte_stream.h"
#include "shared/rpc/rpc.h"

namespace redoubt::proxy {

std::unique_ptr<ByteStream> TunnelOn(const Executor& executor, std::shared_ptr<Call> accepted);
// It has yet to be opened.
std::unique_ptr<ByteStream> TunnelTo(const Executor& executor, Channel& channel);

}  // namespace redoubt::proxy
