// The only file that includes CLI11.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <span>

#include "daemon/cli/command.h"
#include "daemon/config/suggestion.h"
#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/base/version.h"

namespace redoubt {
namespace {

constexpr int kExitFailed = 1, kExitUsage = 2;

// Shows each option as its Parameter describes it, without CLI11's notes on types and counts.
class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() {
    column_width(32);
    label("SUBCOMMAND", "COMMAND");
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_name().empty() || option->get_positional() ? "" : " " + option->get_type_name();
  }
};

std::string ExamplesText(const std::vector<std::string>& examples) {
  std::string text = "Examples:";
  for (const std::string& example : examples) text += "\n  " + example;
  return text;
}

void Declare(CLI::App& parser, const Parameter& parameter) {
  const auto set = [&parameter](const std::string& value) {
    try {
      parameter.set(value);
    } catch (const Error& error) {
      throw Error(Fault::kUsage, fmt::format("{}: {}", parameter.name, error.what()));
    }
  };
  if (parameter.hint.empty()) {
    parser.add_flag_callback(parameter.name, [set] { set("true"); }, parameter.help)->type_name("");
    return;
  }
  CLI::Option* option = parser.add_option(
      parameter.name,
      [set](const CLI::results_t& values) {
        for (const std::string& value : values) set(value);
        return true;
      },
      parameter.help);
  option->type_name(parameter.hint)->required(parameter.positional() && !parameter.optional);
  if (parameter.repeats) option->take_all();
}

// Another program's words bypass CLI11, which would split one in [brackets] at its commas. They are those
// after
// --, or all if no option comes first. Returns how many words are left before them.
std::size_t TakeForeignWords(const Command& command, std::span<char*> words) {
  const Parameter& taker = command.parameters.front();
  if (!taker.positional() || !taker.repeats || words.empty()) return words.size();
  const bool has_options = *words.front() == '-';
  const auto mark = has_options ? std::ranges::find(words, std::string_view("--")) : words.begin();
  if (mark != words.end()) std::for_each(mark + (has_options ? 1 : 0), words.end(), taker.set);
  return mark - words.begin();
}

// For the first word that it did not know.
std::optional<std::string> SuggestionFor(const CLI::App& parser) {
  const bool has_command = !parser.get_subcommands().empty();
  const std::vector<std::string> unknown = parser.remaining(true);
  if (unknown.empty() || (has_command && !unknown.front().starts_with('-'))) return std::nullopt;
  std::vector<std::string> names;
  for (const CLI::Option* option : (has_command ? *parser.get_subcommands().front() : parser).get_options()) {
    if (!option->get_lnames().empty()) names.push_back("--" + option->get_lnames().front());
  }
  if (!has_command) {
    for (const CLI::App* command : parser.get_subcommands(nullptr)) names.push_back(command->get_name());
  }
  return Suggest(unknown.front().substr(0, unknown.front().find('=')), names);
}

int ParseAndRun(int argc, char** argv) {
  const std::vector<Command> commands = AllCommands();
  for (const Command& command : commands) {
    if (argc > 1 && command.name == argv[1])
      argc = 2 + static_cast<int>(TakeForeignWords(command, {argv + 2, argv + argc}));
  }
  CLI::App parser("Live standbys, failover and point-in-time restore for an ordinary SQLite database.",
                  "redoubt");
  parser.formatter(std::make_shared<HelpFormatter>());
  parser.set_help_flag("-h,--help", "Show this help");
  parser.set_version_flag("--version", fmt::format("redoubt {}", kVersion), "Show the version")
      ->type_name("");
  bool manual = false;
  parser.add_flag("--manual", manual)->group("");
  parser.require_subcommand(0, 1);
  parser.footer(ExamplesText({"redoubt demo", "redoubt serve app.db --listen 0.0.0.0:7420",
                              "redoubt serve copy.db --follow db1:7420 --listen 0.0.0.0:7420",
                              "redoubt status", "redoubt COMMAND --help"}));
  for (const Command& command : commands) {
    CLI::App& own = *parser.add_subcommand(command.name, command.summary);
    own.group("Commands")->footer(ExamplesText(command.examples));
    for (const Parameter& parameter : command.parameters) Declare(own, parameter);
  }
  const auto chosen = [&] {
    return parser.get_subcommands().empty() ? "" : parser.get_subcommands()[0]->get_name();
  };
  try {
    parser.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return parser.exit(request);
  } catch (const CLI::ParseError& error) {
    throw Error(Fault::kUsage, error.what(),
                SuggestionFor(parser).value_or(
                    fmt::format("see `redoubt {}--help`", chosen().empty() ? "" : chosen() + " ")));
  }
  if (manual) return PrintResult(ManualPage(commands)), 0;
  for (const Command& command : commands) {
    if (command.name == chosen()) return command.run();
  }
  fmt::print(stderr, "{}", parser.help());
  return kExitUsage;
}

}  // namespace

int RunCommandLine(int argc, char** argv) {
  const auto complain = [](const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "redoubt: %s\n", Printable(error.what()).c_str());
  };
  try {
    const int status = ParseAndRun(argc, argv);
    PrintResult("");
    return status;
  } catch (const Error& error) {
    complain(error);
    return error.fault() == Fault::kUsage ? kExitUsage : kExitFailed;
  } catch (const std::exception& error) {
    complain(error);
    return kExitFailed;
  }
}

}  // namespace redoubt
