// Certificates and private keys, and what can be told from them.
#pragma once

#include <optional>
#include <string>

#include "shared/base/clock.h"

namespace redoubt {

// PEM text. Both ends of a connection present a certificate that the other's roots must vouch for.
struct Credentials {
  std::string roots, certificate, private_key;
  std::string peer_name;  // The name expected in a server's certificate; if empty, the host dialled.

  friend bool operator==(const Credentials&, const Credentials&) = default;
};

// When a certificate and all those above it are valid.
struct Validity {
  // "expired at ..." or "is not valid until ..."; empty if it is valid then.
  std::string LapseAt(WallTime time) const;
  // RFC 3339; empty if it never expires, as a cluster key does not.
  std::string ExpiryText() const;

  WallTime from = WallTime::min(), until = WallTime::max();
};

// Whether there is a certificate, and none is cut short or malformed.
bool HoldsCertificates(const std::string& pem);
bool KeyFitsCertificate(const Credentials& credentials);
// Whether the certificate leads up to one of the roots.
bool IsSignedByRoots(const Credentials& credentials);
// Without a certificate, that of the root which lasts longest.
Validity ValidityOf(const Credentials& credentials);

// Starts a handshake with a server only to see its certificate, since gRPC does not say why it refused one.
// Nothing unless that leads up to one of `roots`. It waits for the network.
std::optional<Validity> ValidityOfServer(const std::string& address, const std::string& roots);

}  // namespace redoubt
