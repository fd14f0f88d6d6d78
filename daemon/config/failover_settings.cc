#include "daemon/config/failover_settings.h"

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

Parameters FailoverParametersOf(DatabaseOptions& database) {
  FailoverOptions& failover = database.failover;
  EtcdOptions& etcd = failover.etcd;
  const auto set_failover = [&database](const std::string& value) {
    database.failover.by_bucket = absl::EqualsIgnoreCase(value, "archive");
    database.no_failover = database.no_failover || !database.failover.by_bucket;
    if (!database.failover.by_bucket && !absl::EqualsIgnoreCase(value, "off") && value != "false")
      throw Error(Fault::kUsage, fmt::format("'{}' is neither archive nor off", value),
                  "for etcd, give --etcd alone");
  };
  const auto set_endpoints = [&etcd](const std::string& value) {
    etcd.endpoints = absl::StrSplit(value, absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty());
    if (etcd.endpoints.empty())
      throw Error(Fault::kUsage, "it names no endpoint", "write HOST:PORT,HOST:PORT");
  };
  return {
      {"--failover", "archive|off",
       "Fail over automatically, through the bucket of --archive; implies --sync", set_failover},
      parameter::Flag(
          "--no-etcd",
          "End automatic failover, as --failover off does; give it to every member, standbys first",
          database.no_failover),
      {"--etcd", "HOST:PORT,...", "Fail over automatically, through this etcd; implies --sync",
       set_endpoints},
      parameter::Name("--etcd-prefix", "KEY", "Where in etcd the keys go (default /redoubt)", etcd.prefix),
      parameter::Location("--etcd-ca", "FILE", "Use TLS to etcd, trusting this authority", etcd.authority),
      parameter::Location("--etcd-cert", "FILE", "The certificate to show to etcd", etcd.certificate),
      parameter::Location("--etcd-key", "FILE", "That certificate's private key", etcd.private_key),
      parameter::Name("--etcd-user", "NAME", "Log in to etcd as this user", etcd.user),
      parameter::Location("--etcd-password-file", "FILE", "The file that holds that user's password",
                          etcd.password_file),
      parameter::Span("--lease-ttl", "How long a silent primary keeps its place", failover.lease_ttl),
      parameter::Count("--priority", "Of standbys with equal logs, the highest takes over", failover.priority,
                       0, 1000),
  };
}

void CompleteFailover(DatabaseOptions& database) {
  FailoverOptions& failover = database.failover;
  EtcdOptions& etcd = failover.etcd;
  if (!etcd.in_use() && etcd != EtcdOptions()) throw Error(Fault::kUsage, "the --etcd-* options need --etcd");
  if (!failover.in_use() && failover != FailoverOptions())
    throw Error(Fault::kUsage, "--lease-ttl and --priority need --etcd or --failover archive");
  if (failover.by_bucket && etcd.in_use())
    throw Error(Fault::kUsage, "give --etcd or --failover archive, not both");
  if (failover.in_use() && database.no_failover) {
    throw Error(Fault::kUsage, failover.by_bucket
                                   ? "give --failover archive or --no-etcd, not both"
                                   : "give --etcd, or else --no-etcd or --failover off, not both");
  }
  if (failover.by_bucket && !database.archive.in_use())
    throw Error(Fault::kUsage, "--failover archive needs --archive");
  if (failover.by_bucket) failover.archive = {database.archive.bucket, database.archive.key};
  const double ttl = Seconds(failover.lease_ttl);
  if (ttl < kLeaseSecondsMin || ttl > kLeaseSecondsMax || failover.lease_ttl % 1s != 0s) {
    throw Error(Fault::kUsage, fmt::format("--lease-ttl is {}", FormatDuration(failover.lease_ttl)),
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
