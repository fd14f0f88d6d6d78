// Where and how Say's messages appear.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "shared/base/clock.h"
#include "shared/base/logging.h"

namespace redoubt {

enum class LogFormat {
  kAuto,     // The journal's form under systemd, else text.
  kText,     // With times, and with colours on a terminal.
  kJournal,  // With syslog priorities and no times.
  kJson,     // An object a line.
};

// Thread-safe. Until it is called, messages from kInfo up appear as kAuto.
void ConfigureLogging(Level least, LogFormat format);

// Lets a repeating message through at growing intervals. Messages that differ only in digits count as one,
// after a few. Not thread-safe.
class RepeatFilter {
 public:
  static constexpr int kBurst = 5;
  static constexpr Duration kFirstPause = 5s, kLongestPause = 5min;

  // How many like it were held back since the last one shown; nothing if this one is held back too.
  std::optional<std::uint64_t> Admit(std::string_view database, std::string_view message, Instant now);

 private:
  struct History {
    Instant last_seen, quiet_until;
    Duration pause = kFirstPause;
    std::size_t last_text = 0;
    std::uint64_t shown = 0, held = 0;
  };

  std::map<std::size_t, History> kinds_;
};

}  // namespace redoubt
