#include "shared/rpc/certificates.h"

#include <absl/strings/str_split.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <ctime>
#include <memory>
#include <vector>

#include "shared/base/units.h"

namespace redoubt {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free_all)>;
using Certificate = std::shared_ptr<X509>;
using Certificates = std::vector<Certificate>;

Bio TextReader(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free_all};
}

Certificates CertificatesIn(const std::string& pem) {
  Certificates certificates;
  const Bio reader = TextReader(pem);
  while (X509* const next = PEM_read_bio_X509(reader.get(), nullptr, nullptr, nullptr))
    certificates.emplace_back(next, X509_free);
  ERR_clear_error();  // gRPC would take the end of the text for an error of its own.
  return certificates;
}

WallTime TimeOf(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return WallTime(std::chrono::seconds(::timegm(&parts)));
}

WallTime ExpiryOf(const Certificate& certificate) { return TimeOf(X509_get0_notAfter(certificate.get())); }

// Of those that signed `subject`, the one that lasts longest; null if none did.
Certificate SignerOf(const Certificate& subject, const Certificates& candidates) {
  Certificate signer;
  for (const Certificate& candidate : candidates) {
    if (X509_verify(subject.get(), X509_get0_pubkey(candidate.get())) != 1) continue;
    if (!signer || ExpiryOf(candidate) > ExpiryOf(signer)) signer = candidate;
  }
  ERR_clear_error();
  return signer;
}

struct TrustPath {
  Certificates certificates;
  bool reaches_root = false;
};

// From the first of `chain` upwards. Others in either file may have expired without harm.
TrustPath PathOf(const Certificates& chain, const Certificates& roots) {
  TrustPath path;
  for (Certificate next = chain.empty() ? nullptr : chain[0];
       next && path.certificates.size() < chain.size();) {
    path.certificates.push_back(next);
    if (const Certificate root = SignerOf(next, roots)) {
      path.certificates.push_back(root);
      path.reaches_root = true;
      break;
    }
    next = SignerOf(next, chain);
  }
  return path;
}

Validity CommonValidity(const Certificates& certificates) {
  Validity validity;
  for (const Certificate& certificate : certificates) {
    validity.from = std::max(validity.from, TimeOf(X509_get0_notBefore(certificate.get())));
    validity.until = std::min(validity.until, ExpiryOf(certificate));
  }
  return validity;
}

// Keeps what the server presented, and breaks the handshake off.
int KeepChain(X509_STORE_CTX* check, void* kept) {
  const STACK_OF(X509)* const chain = X509_STORE_CTX_get0_untrusted(check);
  for (int i = 0; i < sk_X509_num(chain); ++i)
    static_cast<Certificates*>(kept)->emplace_back(X509_dup(sk_X509_value(chain, i)), X509_free);
  return 0;
}

Certificates ChainOfServer(const std::string& address) {
  constexpr int kPatienceSeconds = 2, kNapMilliseconds = 20;
  Certificates chain;
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  if (!context) return chain;
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_cert_verify_callback(context.get(), KeepChain, &chain);
  if (const Bio connection(BIO_new_ssl_connect(context.get()), BIO_free_all); connection) {
    BIO_set_conn_hostname(connection.get(), address.c_str());
    BIO_set_nbio(connection.get(), 1);
    const std::time_t deadline = std::time(nullptr) + kPatienceSeconds;
    while (BIO_do_handshake(connection.get()) <= 0 && chain.empty() && BIO_should_retry(connection.get()) &&
           BIO_wait(connection.get(), deadline, kNapMilliseconds) > 0) {
    }
  }
  ERR_clear_error();
  return chain;
}

}  // namespace

std::string Validity::LapseAt(WallTime time) const {
  if (time > until) return "expired at " + FormatTime(until);
  return time < from ? "is not valid until " + FormatTime(from) : "";
}

std::string Validity::ExpiryText() const {
  constexpr std::chrono::sys_days kNever = std::chrono::year(9999) / 1 / 1;
  return until < kNever ? FormatTime(until) : "";
}

bool HoldsCertificates(const std::string& pem) {
  const auto count = [&](const char* text) {
    const std::vector<std::string> pieces = absl::StrSplit(pem, text);
    return pieces.size() - 1;
  };
  const std::size_t whole = CertificatesIn(pem).size();
  return whole > 0 && whole == count("-----BEGIN CERTIFICATE") && count("-----BEGIN ") == count("-----END ");
}

bool KeyFitsCertificate(const Credentials& credentials) {
  const auto no_passphrase = [](char*, int, int, void*) { return 0; };
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(TextReader(credentials.private_key).get(), nullptr, no_passphrase, nullptr),
      EVP_PKEY_free);
  const Certificates chain = CertificatesIn(credentials.certificate);
  const bool fits = key && !chain.empty() && X509_check_private_key(chain[0].get(), key.get()) == 1;
  ERR_clear_error();
  return fits;
}

bool IsSignedByRoots(const Credentials& credentials) {
  return PathOf(CertificatesIn(credentials.certificate), CertificatesIn(credentials.roots)).reaches_root;
}

Validity ValidityOf(const Credentials& credentials) {
  const Certificates chain = CertificatesIn(credentials.certificate),
                     roots = CertificatesIn(credentials.roots);
  if (chain.empty() && !roots.empty()) return CommonValidity({std::ranges::max(roots, {}, ExpiryOf)});
  return CommonValidity(PathOf(chain, roots).certificates);
}

std::optional<Validity> ValidityOfServer(const std::string& address, const std::string& roots) {
  const TrustPath path = PathOf(ChainOfServer(address), CertificatesIn(roots));
  return path.reaches_root ? std::optional(CommonValidity(path.certificates)) : std::nullopt;
}

}  // namespace redoubt
