#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace redoubt {

// What a caller may do about an error. The kind survives a trip over gRPC.
enum class Fault {
  kFailed,       // The world failed; trying again later may work.
  kUsage,        // The command line, the configuration or a request is wrong.
  kRefused,      // Going on could lose data; an operator must decide.
  kDamaged,      // Stored or received bytes fail their checks.
  kUnreachable,  // A peer does not answer.
  kNotKept,      // The log no longer reaches back that far.
  kCancelled,    // The work was told to stop.
};

// The world's faults are thrown as this; our own bugs hit REDOUBT_CHECK.
class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& cause, const std::string& remedy = {})
      : std::runtime_error(remedy.empty() ? cause : cause + "; " + remedy), fault_(fault) {}

  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

// Describes errno as "cannot <action> <subject>: <reason>", with a remedy for the common reasons.
Error SystemError(std::string_view action, std::string_view subject);

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

}  // namespace redoubt

// Aborts, in release builds too.
#define REDOUBT_CHECK(condition) \
  ((condition) ? static_cast<void>(0) : ::redoubt::CheckFailed(#condition, __FILE__, __LINE__))
