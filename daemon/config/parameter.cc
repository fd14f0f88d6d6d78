#include "daemon/config/parameter.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>

#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

std::string WithDefault(const std::string& help, const std::string& value) {
  return value.empty() ? help : fmt::format("{} (default {})", help, value);
}

std::string Unspaced(std::string text) {
  std::erase(text, ' ');
  if (const std::size_t zero = text.find(".0"); zero != std::string::npos) text.erase(zero, 2);
  return text;
}

Path AbsolutePath(const std::string& text) {
  if (text.empty() || text.contains('\0')) {
    throw Error(Fault::kUsage, fmt::format("'{}' is not a path", text.c_str()));
  }
  return std::filesystem::absolute(text);
}

}  // namespace

Parameters operator+(Parameters first, const Parameters& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

namespace parameter {

Parameter Flag(std::string name, std::string help, bool& target) {
  return {std::move(name), "", std::move(help), [&target](const std::string& value) {
            if (!absl::SimpleAtob(value, &target)) {
              throw Error(Fault::kUsage, fmt::format("'{}' is neither true nor false", value));
            }
          }};
}

Parameter Text(std::string name, std::string hint, std::string help, std::string& target) {
  return {std::move(name), std::move(hint), std::move(help),
          [&target](const std::string& value) { target = value; }};
}

Parameter Name(std::string name, std::string hint, std::string help, std::string& target) {
  return {std::move(name), std::move(hint), std::move(help), [&target](const std::string& value) {
            CheckName(value);
            target = value;
          }};
}

Parameter Address(std::string name, std::string help, std::string& target) {
  return {std::move(name), "HOST:PORT", target.empty() ? std::move(help) : WithDefault(help, target),
          [&target](const std::string& value) { target = HostAndPort::Parse(value).ToString(); }};
}

Parameter Location(std::string name, std::string hint, std::string help, Path& target) {
  return {std::move(name), std::move(hint),
          std::move(help), [&target](const std::string& value) { target = AbsolutePath(value); },
          false,           true};
}

Parameter Locations(std::string name, std::string help, std::vector<Path>& target) {
  return {std::move(name),
          "FILE",
          std::move(help),
          [&target](const std::string& value) { target.push_back(AbsolutePath(value)); },
          true,
          true};
}

Parameter Count(std::string name, const std::string& help, unsigned& target, unsigned least, unsigned most) {
  return {std::move(name), "N", WithDefault(help, std::to_string(target)),
          [=, &target](const std::string& value) {
            if (absl::SimpleAtoi(value, &target) && target >= least && target <= most) return;
            throw Error(Fault::kUsage,
                        fmt::format("'{}' is not a whole number from {} to {}", value, least, most));
          }};
}

Parameter Span(std::string name, const std::string& help, Duration& target, Duration least) {
  return {std::move(name), "DURATION",
          WithDefault(help, target == 0s ? "" : Unspaced(FormatDuration(target))),
          [least, &target](const std::string& value) {
            target = ParseDuration(value);
            if (target >= least) return;
            throw Error(Fault::kUsage, fmt::format("'{}' is too short", value),
                        fmt::format("the least is {}", FormatDuration(least)));
          }};
}

Parameter Size(std::string name, const std::string& help, std::uint64_t& target, std::uint64_t least,
               std::uint64_t most) {
  return {std::move(name), "SIZE", WithDefault(help, target == 0 ? "" : Unspaced(FormatSize(target))),
          [=, &target](const std::string& value) {
            target = ParseSize(value);
            if (target >= least && target <= most) return;
            throw Error(Fault::kUsage,
                        fmt::format("'{}' is too {}", value, target < least ? "small" : "large"),
                        fmt::format("the limit is {}", FormatSize(std::clamp(target, least, most))));
          }};
}

Parameter Choice(std::string name, const std::string& help, const std::vector<std::string>& words,
                 const std::function<void(std::size_t)>& set) {
  return {std::move(name), fmt::format("{}", fmt::join(words, "|")), WithDefault(help, words.front()),
          [=](const std::string& value) {
            const auto word = std::ranges::find(words, absl::AsciiStrToLower(value));
            if (word != words.end()) return set(word - words.begin());
            throw Error(Fault::kUsage, fmt::format("'{}' is not one of {}", value, fmt::join(words, ", ")));
          }};
}

}  // namespace parameter

void CheckName(const std::string& name) {
  if (name.empty() || name.size() > kNameBytesMax || std::ranges::any_of(name, IsControl) || !IsUtf8(name)) {
    throw Error(Fault::kUsage, fmt::format("'{}' cannot be a name", name.substr(0, kNameBytesMax).c_str()),
                fmt::format("use 1 to {} bytes of UTF-8, with no control characters", kNameBytesMax));
  }
}

HostAndPort HostAndPort::Parse(const std::string& text) {
  constexpr std::size_t kHostBytesMax = 253;
  HostAndPort address{std::string(absl::StripAsciiWhitespace(text))};
  std::string& host = address.host;
  bool good = !host.empty();
  if (const std::size_t colon = host.rfind(':'); colon != std::string::npos && !host.ends_with(']')) {
    good =
        absl::SimpleAtoi(host.substr(colon + 1), &address.port) && address.port >= 0 && address.port < 65536;
    host.resize(colon);
  }
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (host.empty()) host = "0.0.0.0";
  const auto allowed = [&](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' || (bracketed && c == ':');
  };
  // Digits alone are a port without its colon.
  if (!good || host.size() > kHostBytesMax || !std::ranges::all_of(host, allowed) ||
      std::ranges::all_of(host, absl::ascii_isdigit)) {
    throw Error(Fault::kUsage, fmt::format("'{}' is not an address", text.substr(0, kHostBytesMax).c_str()),
                "write HOST:PORT, such as db1:7420, 10.0.0.1:7420 or [::1]:7420");
  }
  return address;
}

std::string HostAndPort::ToString() const {
  return !host.contains(':') ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

}  // namespace redoubt
