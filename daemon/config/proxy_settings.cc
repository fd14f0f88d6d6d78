#include "daemon/config/proxy_settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <arpa/inet.h>

#include "shared/base/units.h"

namespace redoubt {
namespace {

// With the application's 10 s to stop, this stays within the time that a promotion waits.
constexpr Duration kDrainMax = 20s;

// The node's own port would be a poor guess.
Parameter AddressWithPort(const char* name, const char* help, std::string& target) {
  return {name, "HOST:PORT", help, [&target](const std::string& value) {
            if (value.contains("://"))
              throw Error(Fault::kUsage, fmt::format("'{}' is a URL", value), "write only HOST:PORT");
            if (!value.contains(':') || value.ends_with(']') || HostAndPort::Parse(value).port == 0)
              throw Error(Fault::kUsage, fmt::format("'{}' is not a host and a port", value),
                          "write it as 127.0.0.1:8000");
            target = HostAndPort::Parse(value).ToString();
          }};
}

Network ParseNetwork(std::string_view text) {
  constexpr unsigned kMappedBits = 96;
  const std::size_t slash = text.find('/');
  const std::string host(text.substr(0, slash));
  const unsigned offset = host.contains(':') ? 0 : kMappedBits;
  Network network{.bits = 128 - offset};
  if (::inet_pton(AF_INET6, ((offset == 0 ? "" : "::ffff:") + host).c_str(), network.address.data()) != 1 ||
      (slash != text.npos && !absl::SimpleAtoi(std::string(text.substr(slash + 1)), &network.bits)) ||
      network.bits > 128 - offset) {
    throw Error(Fault::kUsage, fmt::format("'{}' is not an IP address or a network", text.substr(0, 80)),
                "write it as 127.0.0.1, 10.0.0.0/8 or fd00::/8");
  }
  network.bits += offset;
  return network;
}

void RequireApart(const char* first_name, const std::string& first, const char* second_name,
                  const std::string& second) {
  if (first.empty()) return;
  const HostAndPort one = HostAndPort::Parse(first), other = HostAndPort::Parse(second);
  const auto is_loopback = [](const HostAndPort& address) {
    return address.wildcard() || address.host == "localhost" || address.host == "127.0.0.1";
  };
  if (one.port == other.port && (one.host == other.host || (is_loopback(one) && is_loopback(other)))) {
    throw Error(Fault::kUsage, fmt::format("{} and {} are the same address", first_name, second_name),
                "give each its own port");
  }
}

}  // namespace

Parameters ProxyParametersOf(ProxyOptions& proxy, ApplicationOptions& application) {
  using namespace parameter;
  const auto trust = [&proxy](const std::string& value) {
    for (const absl::string_view each : absl::StrSplit(value, ',', absl::SkipWhitespace()))
      proxy.trusted.push_back(ParseNetwork(std::string(absl::StripAsciiWhitespace(each))));
  };
  return {
      AddressWithPort("--proxy", "Take the application's HTTP requests here, on whichever node",
                      proxy.listen),
      AddressWithPort("--app", "With --proxy: where the application listens", proxy.application),
      Choice("--proxy-reads", "Where a standby's GET and HEAD requests are served", {"primary", "local"},
             [&proxy](std::size_t index) { proxy.reads_locally = index == 1; }),
      Span("--proxy-timeout", "The longest wait for a primary, an acknowledgement or a stalled client",
           proxy.timeout, 100ms),
      Span("--proxy-drain", "How long requests get to finish before the application is stopped",
           application.drain),
      Parameter{"--proxy-trust", "NETWORK", "Believe the X-Forwarded-* headers of clients from there", trust}
          .Repeating(),
  };
}

void CompleteProxy(NodeOptions& node) {
  const ProxyOptions& proxy = node.proxy;
  ApplicationOptions& application = node.application;
  if (!proxy.in_use()) {
    if (proxy == ProxyOptions() && application.drain == ApplicationOptions().drain) return;
    throw Error(Fault::kUsage, "--app and the --proxy-* options need --proxy",
                "add --proxy HOST:PORT, where clients are to connect");
  }
  if (proxy.application.empty())
    throw Error(Fault::kUsage, "--proxy needs --app", "give the HOST:PORT on which the application listens");
  RequireApart("--proxy", proxy.listen, "--app", proxy.application);
  for (const auto& [name, address] : {std::pair{"--listen", node.listen}, {"--http", node.http}}) {
    RequireApart(name, address, "--proxy", proxy.listen);
    RequireApart(name, address, "--app", proxy.application);
  }
  if (proxy.reads_locally && !application.exec.empty() && !application.exec_always)
    throw Error(Fault::kUsage, "--proxy-reads local needs the application on standbys",
                "add --exec-on always");
  if (application.drain > kDrainMax)
    throw Error(Fault::kUsage, fmt::format("--proxy-drain may be at most {}", FormatDuration(kDrainMax)));
  // Or one slow request would make all that are held run out of time.
  application.drain = std::min(application.drain, proxy.timeout * 2 / 3);
}

}  // namespace redoubt
