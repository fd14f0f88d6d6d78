// One description of an option serves the command line, the configuration file and the manual page.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "shared/base/clock.h"
#include "shared/fs/file_system.h"

namespace redoubt {

struct Parameter {
  // "--max-log-size", which is max_log_size in TOML; or "DB", a positional argument.
  std::string name;
  std::string hint;  // What stands for its value in help. Empty for a flag, whose value is "true" or "false".
  std::string help;
  std::function<void(const std::string& value)> set;  // Throws Fault::kUsage.
  bool repeats = false;                               // `set` runs for each value; an array in TOML.
  bool is_path = false;   // In a configuration file, it is relative to the file's folder.
  bool optional = false;  // Of a positional argument.

  bool positional() const { return name.front() != '-'; }

  Parameter Repeating() && { return repeats = true, std::move(*this); }
  Parameter Optional() && { return optional = true, std::move(*this); }
};

using Parameters = std::vector<Parameter>;
Parameters operator+(Parameters first, const Parameters& second);

// Each of these writes to `target`, and shows its present value as the default.
namespace parameter {

Parameter Flag(std::string name, std::string help, bool& target);
Parameter Text(std::string name, std::string hint, std::string help, std::string& target);
// A node's or a database's name.
Parameter Name(std::string name, std::string hint, std::string help, std::string& target);
Parameter Address(std::string name, std::string help, std::string& target);
// Makes the path absolute.
Parameter Location(std::string name, std::string hint, std::string help, Path& target);
Parameter Locations(std::string name, std::string help, std::vector<Path>& target);
Parameter Count(std::string name, const std::string& help, unsigned& target, unsigned least, unsigned most);
Parameter Span(std::string name, const std::string& help, Duration& target, Duration least = {});
Parameter Size(std::string name, const std::string& help, std::uint64_t& target, std::uint64_t least,
               std::uint64_t most = UINT64_MAX);
// `set` hears the index of the word, in any letter case. The first is the default.
Parameter Choice(std::string name, const std::string& help, const std::vector<std::string>& words,
                 const std::function<void(std::size_t index)>& set);

}  // namespace parameter

inline constexpr std::size_t kNameBytesMax = 128;
// Throws Fault::kUsage unless it is short, UTF-8, and free of control characters.
void CheckName(const std::string& name);

inline constexpr int kDefaultPort = 7420;

struct HostAndPort {
  std::string host;  // An IPv6 address has no brackets here.
  int port = kDefaultPort;

  // "db1:7420", "db1", "[::1]:7420" or ":7420". Throws Fault::kUsage.
  static HostAndPort Parse(const std::string& text);
  std::string ToString() const;
  bool wildcard() const { return host == "0.0.0.0" || host == "::"; }
};

}  // namespace redoubt
