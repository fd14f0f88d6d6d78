#include "shared/rpc/cluster_key.h"

#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <cstdlib>

#include "shared/base/random.h"
#include "shared/base/units.h"
#include "shared/fs/posix_file.h"
#include "shared/fs/secret_file.h"

namespace redoubt {
namespace {

template <typename T>
using OpenSslPtr = std::unique_ptr<T, void (*)(T*)>;

std::string ReadPem(const Path& path) {
  PosixFile file(path, O_RDONLY);
  return ReadBytes(file, 0, std::min(file.Size(), kMiB));
}

std::string ReadCertificates(const Path& path) {
  std::string pem = ReadPem(path);
  if (HoldsCertificates(pem)) return pem;
  throw Error(Fault::kRefused,
              fmt::format("{} holds no certificate, or one that is not whole", path.native()),
              "give it in PEM form");
}

}  // namespace

Path DefaultClusterKeyPath() {
  Path machine = "/etc/redoubt/cluster.key";
  const char* config = std::getenv("XDG_CONFIG_HOME");
  const char* home = std::getenv("HOME");
  const bool has_config = config != nullptr && *config != '\0';
  if (!has_config && home == nullptr) return machine;
  const Path user = (has_config ? Path(config) : Path(home) / ".config") / "redoubt/cluster.key";
  return ::access(user.c_str(), F_OK) != 0 && ::access(machine.c_str(), F_OK) == 0 ? machine : user;
}

Credentials GenerateClusterKey() {
  const OpenSslPtr<EVP_PKEY> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const OpenSslPtr<X509> owned(X509_new(), X509_free);
  const OpenSslPtr<BIO> out(BIO_new(BIO_s_mem()), BIO_free_all);
  const OpenSslPtr<X509_EXTENSION> alias(X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name,
                                                             fmt::format("DNS:{}", kClusterKeyName).c_str()),
                                         X509_EXTENSION_free);
  X509* const certificate = owned.get();
  X509_NAME* const name = X509_get_subject_name(certificate);
  // It is valid for all time, so that no clock can cut a cluster apart.
  const bool made =
      key && X509_set_version(certificate, X509_VERSION_3) &&
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), RandomId()) &&
      ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z") &&
      ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") &&
      X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(kClusterKeyName), -1, -1, 0) &&
      X509_set_issuer_name(certificate, name) && X509_set_pubkey(certificate, key.get()) &&
      X509_add_ext(certificate, alias.get(), -1) && X509_sign(certificate, key.get(), EVP_sha256()) &&
      PEM_write_bio_PrivateKey(out.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) &&
      PEM_write_bio_X509(out.get(), certificate);
  if (!made) throw Error(Fault::kFailed, "OpenSSL cannot generate a P-256 key", "check its configuration");
  char* bytes = nullptr;
  const auto size = static_cast<std::size_t>(BIO_get_mem_data(out.get(), &bytes));
  const std::string pem(bytes, size);
  return {pem, pem, pem, kClusterKeyName};
}

bool CreateClusterKey(const Path& file) { return CreateSecretFile(file, GenerateClusterKey().private_key); }

Credentials LoadClusterKey(const Path& file) {
  constexpr const char* kRemedy =
      "copy cluster.key from the primary, which made it at its first start, or name it with --key";
  if (!RealFileSystem().Exists(file)) {
    throw Error(Fault::kRefused, fmt::format("there is no cluster key at {}", file.native()), kRemedy);
  }
  const std::string pem = ReadPem(file);
  Credentials credentials{pem, pem, pem, kClusterKeyName};
  if (!HoldsCertificates(pem) || !KeyFitsCertificate(credentials)) {
    throw Error(Fault::kRefused, fmt::format("{} is not a cluster key, or not a whole one", file.native()),
                kRemedy);
  }
  return credentials;
}

Credentials LoadCertificates(const Path& authority, const Path& certificate, const Path& private_key) {
  Credentials credentials{
      ReadCertificates(authority), ReadCertificates(certificate), ReadPem(private_key), {}};
  if (!KeyFitsCertificate(credentials)) {
    throw Error(Fault::kRefused,
                fmt::format("{} is not the private key of {}", private_key.native(), certificate.native()),
                "give both in PEM form, the key without a passphrase");
  }
  return credentials;
}

Credentials LoadAuthority(const Path& authority) { return {.roots = ReadCertificates(authority)}; }

void RequireCurrent(const Credentials& credentials, const Path& certificate) {
  const std::string lapse = ValidityOf(credentials).LapseAt(WallNow());
  if (lapse.empty()) return;
  throw Error(Fault::kRefused, fmt::format("{}, or its authority, {}", certificate.native(), lapse),
              "renew it, or correct the clock");
}

}  // namespace redoubt
