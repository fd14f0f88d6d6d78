#include "daemon/config/config_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fcntl.h>
#include <toml++/toml.h>

#include <algorithm>

#include "daemon/config/archive_settings.h"
#include "daemon/config/expansion.h"
#include "daemon/config/suggestion.h"
#include "shared/fs/posix_file.h"

namespace redoubt {
namespace {

// "--max-log-size" and "Max-Log-Size" both give "max_log_size".
std::string TomlKey(std::string_view name) {
  std::string key = absl::AsciiStrToLower(std::string(name.starts_with("--") ? name.substr(2) : name));
  std::ranges::replace(key, '-', '_');
  return key;
}

const Parameter* FindKey(const Parameters& parameters, std::string_view key) {
  const std::string wanted = TomlKey(key);
  const auto found =
      std::ranges::find_if(parameters, [&](const auto& p) { return TomlKey(p.name) == wanted; });
  return found == parameters.end() ? nullptr : &*found;
}

class ConfigReader {
 public:
  explicit ConfigReader(Path file) : file_(std::move(file)) {}

  ServeOptions Read() {
    const toml::table root = Parse();
    DatabaseOptions defaults;
    const Parameters top = ParametersOf(options_.node) + ParametersOf(defaults);
    for (const auto& [key, value] : root) {
      if (key != "database") At(key.source(), [&, &key = key, &value = value] { Set(top, key, value); });
    }
    if (const toml::node* databases = root.get("database")) {
      if (!databases->is_array_of_tables())
        Fail(databases->source(), "start each database with [[database]]");
      for (const toml::node& table : *databases->as_array()) AddDatabase(*table.as_table(), defaults);
    }
    // An editor may have left it half written, and a reload would stop every database.
    if (options_.databases.empty())
      throw Error(Fault::kUsage, fmt::format("{} names no database", file_.native()),
                  "add a [[database]] with a path");
    return std::move(options_);
  }

  // The rest may name files and variables that only the daemon has.
  NodeOptions ReadContact() {
    const Parameters of_node = ParametersOf(options_.node), of_keys = ParametersOf(options_.node.keys);
    for (const auto& [key, value] : Parse()) {
      if (key == "listen" || key == "advertise" || FindKey(of_keys, key) != nullptr)
        At(key.source(), [&] { Set(of_node, key, value); });
    }
    return options_.node;
  }

 private:
  toml::table Parse() const {
    PosixFile opened(file_, O_RDONLY);
    const std::string text = ReadBytes(opened, 0, std::min(opened.Size(), kConfigBytesMax) + 1);
    if (text.size() > kConfigBytesMax) {
      throw Error(Fault::kUsage,
                  fmt::format("{} is larger than {}", file_.native(), FormatSize(kConfigBytesMax)),
                  "check that it is the configuration file");
    }
    if (text.contains('\0')) {
      throw Error(Fault::kUsage, fmt::format("{} is UTF-16, or not text", file_.native()),
                  "save it as UTF-8");
    }
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      Fail(error.source(),
           fmt::format("{}; the file must be TOML in UTF-8, with text in \"quotes\"", error.description()));
    }
  }

  void AddDatabase(const toml::table& table, DatabaseOptions database) {
    if (table.contains("include") ||
        table.contains("include_file")) {  // Added to the default, it would choose more.
      database.filter_options.include.clear();
      database.filter_options.include_files.clear();
    }
    const Parameters own = Parameters{parameter::Location("--path", "FILE", "", database.path),
                                      parameter::Name("--name", "NAME", "", database.name)} +
                           ParametersOf(database);
    for (const auto& [key, value] : table)
      At(key.source(), [&, &key = key, &value = value] { Set(own, key, value); });
    At(table.source(), [&] {
      if (database.path.empty())
        throw Error(Fault::kUsage, "this database has no path", "add path = \"app.db\"");
      if (options_.databases.size() == kDatabasesMax) {
        throw Error(Fault::kUsage, fmt::format("one daemon serves at most {} databases", kDatabasesMax));
      }
      Complete(database);
      for (const DatabaseOptions& other : options_.databases) CheckApart(database, other);
    });
    options_.databases.push_back(std::move(database));
  }

  void Set(const Parameters& parameters, std::string_view key, const toml::node& value) {
    const Parameter* parameter = FindKey(parameters, key);
    if (parameter == nullptr) {
      const bool of_node = FindKey(ParametersOf(options_.node), key) != nullptr;
      std::vector<std::string> keys = {"database"};
      for (const Parameter& each : parameters) keys.push_back(TomlKey(each.name));
      throw Error(Fault::kUsage, fmt::format("unknown key '{}'", key),
                  of_node         ? "it is the node's, so move it above the first [[database]]"
                  : key == "path" ? "put it under a [[database]] line"
                                  : Suggest(key, keys).value_or(
                                        "the keys are the options in `redoubt serve --help`, with _ for -"));
    }
    if (key != TomlKey(key)) {
      throw Error(Fault::kUsage, fmt::format("unknown key '{}'", key), fmt::format("write {}", TomlKey(key)));
    }
    try {
      if (!parameter->repeats || !value.is_array()) return SetOne(*parameter, value);
      if (value.as_array()->empty())
        throw Error(Fault::kUsage, "the list is empty", "fill it, or leave the key out");
      for (const toml::node& element : *value.as_array()) SetOne(*parameter, element);
    } catch (const Error& error) {
      throw Error(Fault::kUsage, fmt::format("{}: {}", key, error.what()));
    }
  }

  void SetOne(const Parameter& parameter, const toml::node& value) const {
    if (auto text = value.value_exact<std::string>()) {
      // A command's shell has variables of its own, and keeps their values from becoming code.
      if (parameter.hint != "COMMAND") text = Expand(*text, file_.parent_path());
      const bool is_word = parameter.hint.ends_with("|none") && absl::EqualsIgnoreCase(*text, "none");
      const bool is_path = parameter.is_path && !text->empty() && !is_word && !IsUrl(*text);
      return parameter.set(is_path ? (file_.parent_path() / *text).native() : *text);
    }
    if (const auto flag = value.value_exact<bool>();
        flag && (parameter.hint.empty() || parameter.hint.ends_with("|off"))) {
      return parameter.set(*flag ? "true" : "false");
    }
    if (const auto number = value.value_exact<std::int64_t>(); number && !parameter.is_path) {
      return parameter.set(std::to_string(*number));
    }
    throw Error(Fault::kUsage, "the value is of the wrong type",
                parameter.hint.empty()  ? "write true or false"
                : parameter.hint == "N" ? "write a whole number"
                                        : fmt::format("write one \"{}\"", parameter.hint));
  }

  void At(const toml::source_region& place, const Callback& step) const {
    try {
      step();
    } catch (const Error& error) {
      Fail(place, error.what());
    }
  }

  [[noreturn]] void Fail(const toml::source_region& place, std::string_view text) const {
    throw Error(Fault::kUsage, fmt::format("{}, line {}: {}", file_.native(), place.begin.line, text));
  }

  const Path file_;
  ServeOptions options_;
};

}  // namespace

ServeOptions ReadConfigFile(const Path& file) { return ConfigReader(file).Read(); }

NodeOptions ReadNodeContact(const Path& file) { return ConfigReader(file).ReadContact(); }

}  // namespace redoubt
