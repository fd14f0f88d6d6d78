#pragma once

#include <mutex>

#include "shared/base/cancellation.h"
#include "shared/base/clock.h"
#include "shared/bucket/bucket_options.h"

namespace redoubt {

struct S3Credentials {
  std::string access_key, secret_key, token;
};

// The first of these variables that is set, without the spaces and line ends around it.
std::string FirstVariable(std::initializer_list<const char*> names);

// Gives the credentials of the first source that is configured: the file of the options, the variables, their
// file, a web identity, or the instance's role. It tries nothing else. Thread-safe.
class CredentialSource {
 public:
  // Throws Fault::kUsage if there is none, or its file is unsound.
  CredentialSource(Path file, std::string region);

  S3Credentials Get(const Cancellation& cancellation);
  // The store has turned them down.
  void Discard();

 private:
  S3Credentials Fetch(const Cancellation& cancellation) const;

  Path file_;
  const std::string region_;
  std::mutex mutex_;
  S3Credentials current_;
  BootTime renew_at_{};
};

}  // namespace redoubt
