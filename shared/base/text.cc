#include "shared/base/text.h"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>

#include "shared/base/bytes.h"

#include "shared/base/error.h"

namespace redoubt {
namespace {

// How many bytes at the start are valid UTF-8. Most text is ASCII, which is skipped a word at a time.
std::size_t ValidPrefix(std::string_view text) {
  constexpr std::uint64_t kHighBits = 0x8080808080808080;
  constexpr std::size_t kWordBytes = sizeof kHighBits, kStretchBytes = 64;
  for (std::size_t at = 0;;) {
    while (at + kWordBytes <= text.size() && (Load<std::uint64_t>(&text[at]) & kHighBits) == 0)
      at += kWordBytes;
    while (at < text.size() && (text[at] & 0x80) == 0) ++at;
    if (at == text.size()) return at;
    // A character that the stretch cuts short starts the next one.
    const std::string_view stretch = text.substr(at, kStretchBytes);
    const std::size_t valid = utf8::find_invalid(stretch.begin(), stretch.end()) - stretch.begin();
    if (valid == 0) return at;
    at += valid;
  }
}

std::string HexEscape(char byte) { return fmt::format("\\x{:02x}", static_cast<unsigned char>(byte)); }

std::string MendInvalid(std::string_view text, const auto& substitute) {
  std::string valid;
  for (;;) {
    const std::size_t good = ValidPrefix(text);
    valid.append(text.substr(0, good));
    if (good == text.size()) return valid;
    valid += substitute(text[good]);
    text.remove_prefix(good + 1);
  }
}

}  // namespace

bool IsUtf8(std::string_view text) { return ValidPrefix(text) == text.size(); }

std::optional<std::string> FromUtf16(std::string_view bytes, std::endian order) {
  if (bytes.size() % 2 != 0) return std::nullopt;
  const std::size_t high = order == std::endian::big ? 0 : 1;
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(bytes[at]); };
  std::u16string units(bytes.size() / 2, 0);
  for (std::size_t i = 0; i < units.size(); ++i) units[i] = byte(2 * i + high) << 8 | byte(2 * i + 1 - high);
  std::string text(3 * units.size(), 0);
  try {
    text.resize(utf8::utf16to8(units.begin(), units.end(), text.data()) - text.data());
  } catch (const utf8::exception&) {
    return std::nullopt;
  }
  return text;
}

std::string EscapeInvalid(std::string_view text) { return MendInvalid(text, HexEscape); }

std::string ReplaceInvalid(std::string_view text) {
  return MendInvalid(text, [](char) { return '?'; });
}

std::string OnOneLine(std::string_view text) {
  std::string line = EscapeInvalid(text);
  std::ranges::replace_if(line, IsControl, ' ');
  return line;
}

std::string Printable(std::string_view text) {
  std::string shown;
  for (const char c : text) IsControl(c) ? shown += HexEscape(c) : shown += c;
  return shown;
}

void PrintResult(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw SystemError("write to", "standard output");
}

}  // namespace redoubt
