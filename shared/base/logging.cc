#include "shared/base/logging.h"

#include <fmt/core.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cctype>
#include <cstdlib>
#include <mutex>
#include <nlohmann/json.hpp>
#include <utility>

#include "shared/base/log_output.h"
#include "shared/base/printed_command.h"
#include "shared/base/text.h"

namespace redoubt {
namespace {

// Children inherit the variable, so it counts only if it names our own standard error.
bool WritesToJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat own{};
  return stream != nullptr && ::fstat(STDERR_FILENO, &own) == 0 &&
         fmt::format("{}:{}", own.st_dev, own.st_ino) == stream;
}

std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

class LogWriter {
 public:
  // Never destroyed, since the pool's threads may speak until the process ends.
  static LogWriter& Get() {
    static auto* const writer = new LogWriter;
    return *writer;
  }

  void Configure(Level least, LogFormat format) {
    const std::lock_guard lock(mutex_);
    least_ = least;
    format_ = format != LogFormat::kAuto ? format
              : WritesToJournal()        ? LogFormat::kJournal
                                         : LogFormat::kText;
    const char* pattern = format_ == LogFormat::kJournal ? "%v"
                          : format_ == LogFormat::kJson  ? R"({"time":"%Y-%m-%dT%T.%fZ","level":"%l",%v})"
                                                         : "%Y-%m-%dT%T.%eZ %^%-7l%$ %v";
    logger_.set_pattern(pattern, spdlog::pattern_time_type::utc);
  }

  void Write(Level level, std::string_view database, std::string_view message) {
    constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                     spdlog::level::warn, spdlog::level::err};
    const std::lock_guard lock(mutex_);
    if (level < least_) return;
    const auto held = level < Level::kWarning ? 0 : repeats_.Admit(database, message, Now());
    if (!held) return;
    const std::string line = Compose(level, database, message, *held);
    logger_.log(kLevels[static_cast<int>(level)], spdlog::string_view_t(line));
  }

 private:
  LogWriter() : logger_("redoubt", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_st>()) {
    logger_.set_level(spdlog::level::debug);
    Configure(Level::kInfo, LogFormat::kAuto);
  }

  std::string Compose(Level level, std::string_view database, std::string_view message,
                      std::uint64_t held) const {
    if (format_ == LogFormat::kJson) {
      return fmt::format(R"("database":{},"message":{},"repeats":{})", JsonString(database),
                         JsonString(message), held);
    }
    constexpr const char* kPriorities[] = {"<7>", "<6>", "<4>", "<3>"};
    std::string line = format_ == LogFormat::kJournal ? kPriorities[static_cast<int>(level)] : "";
    if (!database.empty()) line += Mention(database) + ": ";
    line += Printable(message);
    if (held > 0) line += fmt::format(" (and {} more like it)", held);
    return line;
  }

  std::mutex mutex_;
  spdlog::logger logger_;
  Level least_ = Level::kInfo;
  LogFormat format_ = LogFormat::kText;
  RepeatFilter repeats_;
};

}  // namespace

void Say(Level level, std::string_view database, std::string_view message) {
  LogWriter::Get().Write(level, database, message);
}

void ConfigureLogging(Level least, LogFormat format) { LogWriter::Get().Configure(least, format); }

std::optional<std::uint64_t> RepeatFilter::Admit(std::string_view database, std::string_view message,
                                                 Instant now) {
  constexpr std::size_t kKindsMax = 4096;
  std::string wording(message);
  std::erase_if(wording, [](unsigned char c) { return std::isdigit(c) != 0; });
  if (kinds_.size() >= kKindsMax) kinds_.clear();
  History& history = kinds_[std::hash<std::string>()(std::string(database) + '\n' + wording)];
  if (now - history.last_seen > kLongestPause) history = {.held = history.held};
  history.last_seen = now;

  const std::size_t text = std::hash<std::string_view>()(message);
  const bool news = text != history.last_text && history.shown < kBurst;
  if (!news && now < history.quiet_until) {
    ++history.held;
    return {};
  }
  ++history.shown;
  history.last_text = text;
  history.quiet_until = now + history.pause;
  if (!news) history.pause = std::min(2 * history.pause, kLongestPause);
  return std::exchange(history.held, 0);
}

}  // namespace redoubt
