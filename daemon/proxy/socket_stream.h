#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "daemon/proxy/byte_stream.h"

namespace redoubt::proxy {

using Tcp = asio::ip::tcp;
using Socket = Tcp::socket::rebind_executor<Executor>::other;

std::unique_ptr<ByteStream> StreamOn(Socket accepted);
// It has yet to be opened.
std::unique_ptr<ByteStream> StreamTo(const Executor& executor, const Tcp::endpoint& endpoint);

}  // namespace redoubt::proxy
