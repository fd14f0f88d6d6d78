#pragma once

#include <memory>

#include "shared/base/guarded.h"
#include "shared/rpc/certificates.h"

namespace redoubt {

// The credentials in force. Servers and channels use a replacement for each connection from then on, and
// leave the calls that are open alone. Thread-safe.
class Keyring {
 public:
  struct Keys {
    Credentials credentials;
    Validity validity;
  };

  explicit Keyring(const Credentials& credentials) { Replace(credentials); }

  // The pointer stays the same until they are replaced.
  std::shared_ptr<const Keys> Get() const { return keys_.Get(); }

  // False if these are in force already.
  bool Replace(const Credentials& credentials) {
    if (const auto keys = Get(); keys && keys->credentials == credentials) return false;
    keys_.Exchange(std::make_shared<const Keys>(Keys{credentials, ValidityOf(credentials)}));
    return true;
  }

 private:
  Guarded<std::shared_ptr<const Keys>> keys_;
};

}  // namespace redoubt
