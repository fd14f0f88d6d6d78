#include "shared/base/units.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <absl/time/time.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>

#include <ctime>
#include "shared/base/error.h"

namespace redoubt {
namespace {

struct Unit {
  std::string_view name;
  double scale;
};

constexpr double kSecond = 1e6, kMinute = 60 * kSecond, kHour = 60 * kMinute, kDay = 24 * kHour;
constexpr Unit kDurationUnits[] = {
    {"us", 1},           {"ms", 1e3},          {"s", kSecond}, {"sec", kSecond},   {"secs", kSecond},
    {"second", kSecond}, {"seconds", kSecond}, {"m", kMinute}, {"min", kMinute},   {"mins", kMinute},
    {"minute", kMinute}, {"minutes", kMinute}, {"h", kHour},   {"hour", kHour},    {"hours", kHour},
    {"d", kDay},         {"day", kDay},        {"days", kDay}, {"week", 7 * kDay}, {"weeks", 7 * kDay},
    {"w", 7 * kDay}};
constexpr Unit kSizeUnits[] = {{"", 1},       {"b", 1},          {"kib", kKiB}, {"mib", kMiB},
                               {"gib", kGiB}, {"kb", 1e3},       {"mb", 1e6},   {"tib", 1024 * kGiB},
                               {"gb", 1e9},   {"tb", 1e12},      {"k", kKiB},   {"m", kMiB},
                               {"g", kGiB},   {"t", 1024 * kGiB}};

// Far enough below the types' limits that sums of these values cannot overflow.
constexpr double kMicrosecondsMax = 36500 * kDay, kBytesMax = 0x1p60;

absl::string_view Trimmed(std::string_view text) {
  return absl::StripAsciiWhitespace({text.data(), text.size()});
}

// Takes a number and its unit, such as "1.5 h", off the front of `rest`.
std::optional<double> TakeQuantity(absl::string_view& rest, std::span<const Unit> units) {
  if (rest.empty() || !absl::ascii_isdigit(rest.front())) return {};
  double number = 0;
  const auto parsed = std::from_chars(rest.begin(), rest.end(), number, std::chars_format::fixed);
  if (parsed.ec != std::errc()) return {};
  rest = absl::StripLeadingAsciiWhitespace(rest.substr(parsed.ptr - rest.begin()));
  const std::size_t letters = std::find_if_not(rest.begin(), rest.end(), absl::ascii_isalpha) - rest.begin();
  const std::string name = absl::AsciiStrToLower(rest.substr(0, letters));
  rest = absl::StripLeadingAsciiWhitespace(rest.substr(letters));
  const auto unit = std::ranges::find(units, name, &Unit::name);
  if (unit == units.end()) return {};
  return number * unit->scale;
}

// The moment at which the clocks of `zone` showed the date and time that `text` spells.
std::optional<absl::Time> ParseCalendarTime(absl::string_view text, const absl::TimeZone& zone) {
  absl::Time time;
  for (const char* clock : {" %H:%M:%E*S", " %H:%M", "%ET%H:%M:%E*S", "%ET%H:%M", ""}) {
    const std::string format = std::string("%Y-%m-%d") + clock;
    if (*clock != '\0' && absl::ParseTime(format + " %Ez", text, &time, nullptr)) return time;
    if (!absl::ParseTime(format, text, &time, nullptr)) continue;
    const absl::TimeZone::CivilInfo shown = absl::UTCTimeZone().At(time);
    const absl::TimeZone::TimeInfo moment = zone.At(shown.cs);
    if (moment.kind == absl::TimeZone::TimeInfo::UNIQUE) return moment.pre + shown.subsecond;
    throw Error(Fault::kUsage,
                fmt::format("clocks {} '{}' when daylight saving time changed",
                            moment.kind == absl::TimeZone::TimeInfo::SKIPPED ? "skipped" : "twice showed",
                            std::string(text)),
                "add the offset from UTC, such as +01:00");
  }
  return {};
}

// Abseil takes a TZ that is a rule, such as JST-9, for UTC. The C library knows its offset around that time.
absl::TimeZone LocalZone(absl::string_view calendar) {
  const absl::TimeZone zone = absl::LocalTimeZone();
  const std::optional<absl::Time> roughly = ParseCalendarTime(calendar, absl::UTCTimeZone());
  if (zone != absl::UTCTimeZone() || !roughly) return zone;
  std::tm local = absl::ToTM(*roughly, zone);
  local.tm_isdst = -1;
  std::mktime(&local);
  return absl::FixedTimeZone(static_cast<int>(local.tm_gmtoff));
}

}  // namespace

Duration ParseDuration(std::string_view text) {
  absl::string_view rest = Trimmed(text);
  if (rest == "0") return {};
  double total = 0;
  do {
    const std::optional<double> part = TakeQuantity(rest, kDurationUnits);
    if (!part) {
      throw Error(Fault::kUsage, fmt::format("'{}' is not a duration", text),
                  "write a number and a unit, such as 250ms, 30s, 1h30m or 7d");
    }
    total += *part;
  } while (!rest.empty());
  if (total > kMicrosecondsMax) {
    throw Error(Fault::kUsage, fmt::format("'{}' is too long", text), "the limit is 36500d");
  }
  return Duration(std::llround(total));
}

std::uint64_t ParseSize(std::string_view text) {
  absl::string_view rest = Trimmed(text);
  const std::optional<double> bytes = TakeQuantity(rest, kSizeUnits);
  if (!bytes || !rest.empty() || *bytes > kBytesMax) {
    throw Error(Fault::kUsage, fmt::format("'{}' is not a size", text),
                "write a number and a unit, such as 64KiB, 500MB or 10GiB");
  }
  return std::llround(*bytes);
}

WallTime ParseTime(std::string_view text, WallTime now) {
  const std::string lower = absl::AsciiStrToLower(Trimmed(text));
  if (lower == "now") return now;
  if (lower.ends_with(" ago")) return now - ParseDuration(lower.substr(0, lower.size() - 4));

  absl::string_view calendar = Trimmed(text);
  absl::TimeZone zone = LocalZone(calendar);
  const std::size_t space = calendar.rfind(' ');
  if (space != absl::string_view::npos) {
    // Other abbreviations are refused: CST and IST each name several zones.
    const std::string last(calendar.substr(space + 1));
    const bool utc = lower.ends_with(" utc") || lower.ends_with(" gmt");
    const bool region = absl::ascii_isalpha(last.front()) && last.contains('/');
    absl::TimeZone named;
    if (utc || (region && absl::LoadTimeZone(last, &named))) {
      zone = named;
      calendar = calendar.substr(0, space);
    }
  }
  const std::optional<absl::Time> time = ParseCalendarTime(calendar, zone);
  const absl::civil_year_t year = time ? absl::ToCivilYear(*time, zone).year() : 0;
  if (year < 1000 || year > 9999) {
    throw Error(Fault::kUsage, fmt::format("'{}' is not a time", text),
                "write it as 2026-03-01T14:05:00Z, as '2026-03-01 14:05' (local, or followed by +01:00, UTC "
                "or Europe/Paris), or as '15m ago'");
  }
  return WallTime(Duration(absl::ToUnixMicros(*time)));
}

std::string FormatTime(WallTime time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", absl::FromUnixMicros(time.time_since_epoch().count()),
                          absl::UTCTimeZone());
}

std::string FormatDuration(Duration duration) {
  constexpr Unit kSteps[] = {{"d", kDay}, {"h", kHour}, {"min", kMinute}, {"s", kSecond}};
  const auto count = static_cast<double>(duration.count());
  const auto* step = std::ranges::find_if(kSteps, [&](const Unit& unit) { return count >= unit.scale; });
  const Unit unit = step == std::end(kSteps) ? Unit{"ms", 1e3} : *step;
  const double value = count / unit.scale;
  return fmt::format("{:g} {}", value < 10 ? std::round(value * 10) / 10 : std::round(value), unit.name);
}

std::string FormatSize(std::uint64_t bytes) {
  constexpr std::array kNames = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto value = static_cast<double>(bytes);
  std::size_t step = 0;
  for (; value >= 1024 && step + 1 < kNames.size(); ++step) value /= 1024;
  return fmt::format("{:.{}f} {}", value, step > 0 && value < 100 ? 1 : 0, kNames[step]);
}

}  // namespace redoubt
