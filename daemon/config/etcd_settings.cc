#include "daemon/config/etcd_settings.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <fmt/format.h>

#include "shared/base/error.h"

namespace redoubt {
namespace {

constexpr int kEtcdPort = 2379;

// Takes an endpoint as etcdctl does, with or without a scheme and a port.
std::string EtcdAddress(std::string text, bool tls) {
  for (const std::string scheme : {"http://", "https://"}) {
    if (!absl::StartsWithIgnoreCase(text, scheme)) continue;
    if (tls != (scheme == "https://")) {
      throw Error(
          Fault::kUsage, fmt::format("the etcd endpoint {} is {}", text, tls ? "not encrypted" : "encrypted"),
          tls ? "write https://, or leave out --etcd-ca" : "give its authority's certificate with --etcd-ca");
    }
    text.erase(0, scheme.size());
  }
  if (text.ends_with('/')) text.pop_back();
  HostAndPort address = HostAndPort::Parse(text);
  if (!text.contains(':') || text.ends_with(']')) address.port = kEtcdPort;
  return address.ToString();
}

}  // namespace

Parameters ParametersOf(EtcdOptions& etcd) {
  const auto set_endpoints = [&etcd](const std::string& value) {
    etcd.endpoints = absl::StrSplit(value, absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty());
    if (etcd.endpoints.empty())
      throw Error(Fault::kUsage, "it names no endpoint", "write HOST:PORT,HOST:PORT");
  };
  return {
      {"--etcd", "HOST:PORT,...", "Fail over automatically, through this etcd; implies --sync",
       set_endpoints},
      parameter::Name("--etcd-prefix", "KEY", "Where in etcd the keys go (default /redoubt)", etcd.prefix),
      parameter::Location("--etcd-ca", "FILE", "Use TLS to etcd, trusting this authority", etcd.authority),
      parameter::Location("--etcd-cert", "FILE", "The certificate to show to etcd", etcd.certificate),
      parameter::Location("--etcd-key", "FILE", "That certificate's private key", etcd.private_key),
      parameter::Name("--etcd-user", "NAME", "Log in to etcd as this user", etcd.user),
      parameter::Location("--etcd-password-file", "FILE", "The file that holds that user's password",
                          etcd.password_file),
      parameter::Span("--lease-ttl", "How long a silent primary keeps its place", etcd.lease_ttl),
      parameter::Count("--priority", "Of standbys with equal logs, the highest takes over", etcd.priority, 0,
                       1000),
  };
}

void Complete(EtcdOptions& etcd) {
  if (etcd.endpoints.empty() && etcd != EtcdOptions()) {
    throw Error(Fault::kUsage, "--lease-ttl, --priority and the --etcd-* options need --etcd");
  }
  const double ttl = Seconds(etcd.lease_ttl);
  if (ttl < kLeaseSecondsMin || ttl > kLeaseSecondsMax || etcd.lease_ttl % 1s != 0s) {
    throw Error(Fault::kUsage, fmt::format("--lease-ttl is {}", FormatDuration(etcd.lease_ttl)),
                fmt::format("give whole seconds from {} to {}", kLeaseSecondsMin, kLeaseSecondsMax));
  }
  if (etcd.certificate.empty() != etcd.private_key.empty() ||
      (!etcd.certificate.empty() && etcd.authority.empty())) {
    throw Error(Fault::kUsage, "--etcd-cert and --etcd-key go together, and need --etcd-ca");
  }
  // etcdctl takes NAME:PASSWORD, which messages would then show.
  if (etcd.user.contains(':')) {
    throw Error(Fault::kUsage, "--etcd-user takes a name alone", "put the password in --etcd-password-file");
  }
  if (etcd.user.empty() != etcd.password_file.empty())
    throw Error(Fault::kUsage, "--etcd-user and --etcd-password-file go together");
  while (etcd.prefix.ends_with('/')) etcd.prefix.pop_back();
  for (std::string& endpoint : etcd.endpoints) endpoint = EtcdAddress(endpoint, !etcd.authority.empty());
}

}  // namespace redoubt
