// The cluster key: one PEM file with a private key and its self-signed certificate. Every node and client
// presents it and trusts nothing else. Of several keys in one file, the first is presented and all are
// trusted.
#pragma once

#include "shared/fs/file_system.h"
#include "shared/rpc/rpc.h"

namespace redoubt {

// The name in its certificate, which clients expect in place of the host's.
inline constexpr const char* kClusterKeyName = "redoubt";

// The user's key if there is one, else the machine's if there is one, else where the user's would be.
Path DefaultClusterKeyPath();

// A new key, in memory.
Credentials GenerateClusterKey();
// Writes a new key with mode 0600, whole or not at all. False if the file exists.
bool CreateClusterKey(const Path& file);
Credentials LoadClusterKey(const Path& file);

// An operator's own authority, with a certificate that it signed.
Credentials LoadCertificates(const Path& authority, const Path& certificate, const Path& private_key);
// For a client that shows no certificate.
Credentials LoadAuthority(const Path& authority);

// Throws unless they are valid now. `certificate` is the file to name.
void RequireCurrent(const Credentials& credentials, const Path& certificate);

}  // namespace redoubt
