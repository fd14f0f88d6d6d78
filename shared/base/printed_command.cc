#include "shared/base/printed_command.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>

#include "shared/base/guarded.h"
#include "shared/base/text.h"

namespace redoubt {
namespace {

struct OwnAccess {
  std::string address, key_arguments;
};

// Never destroyed, since the pool's threads may make messages until the process ends.
Guarded<OwnAccess>& TheOwnAccess() {
  static auto* const access = new Guarded<OwnAccess>;
  return *access;
}

bool IsPlainInShell(char each) {
  return absl::ascii_isalnum(each) || std::string_view("/._-+:@,").contains(each);
}

// Of the ways to spell any byte, only printf works in every shell.
std::string SpelledByPrintf(std::string_view text) {
  std::string format;
  for (const char each : text) {
    const bool plain = each == ' ' || (IsPlainInShell(each) && !(format.empty() && each == '-'));
    format += plain ? std::string(1, each) : fmt::format("\\{:03o}", static_cast<unsigned char>(each));
  }
  return fmt::format("\"$(printf '{}')\"", format);
}

bool LooksLikeOption(std::string_view word) { return word.starts_with('-') || word.starts_with('+'); }

std::string OptionWithValue(std::string_view option, std::string_view value) {
  return fmt::format(" {}{}{}", option, LooksLikeOption(value) ? '=' : ' ', ShellWord(value));
}

}  // namespace

std::string ShellWord(std::string_view text) {
  if (!text.empty() && std::ranges::all_of(text, IsPlainInShell)) return std::string(text);
  if (!IsUtf8(text) || std::ranges::any_of(text, [](char each) { return each == '`' || IsControl(each); }))
    return SpelledByPrintf(text);
  return "'" + absl::StrReplaceAll(std::string(text), {{"'", "'\\''"}}) + "'";
}

std::string Mention(std::string_view text) { return absl::StrReplaceAll(OnOneLine(text), {{"`", "\\x60"}}); }

void SetOwnAddress(std::string address) {
  TheOwnAccess().Update([&](OwnAccess& access) { access.address = std::move(address); });
}

std::string OwnAddress() { return TheOwnAccess().Get().address; }

void SetKeyArguments(std::string arguments) {
  TheOwnAccess().Update([&](OwnAccess& access) { access.key_arguments = std::move(arguments); });
}

std::string DaemonCommand(std::string_view action, std::string_view address, std::string_view database,
                          std::string_view operand) {
  std::string options = address.empty() ? "" : OptionWithValue("--node", address);
  if (!database.empty()) options += OptionWithValue("--database", database);
  options += TheOwnAccess().Get().key_arguments;
  if (LooksLikeOption(operand))
    return fmt::format("`redoubt {}{} -- {}`", action, options, ShellWord(operand));
  return fmt::format("`redoubt {}{}{}`", action, operand.empty() ? "" : " " + ShellWord(operand), options);
}

std::string StatusCommandFor(std::string_view address) { return DaemonCommand("status", address); }

}  // namespace redoubt
