// Checking and cleaning text that may be any bytes: users' values, files' names and what peers send.
#pragma once

#include <bit>
#include <optional>
#include <string>
#include <string_view>

namespace redoubt {

constexpr bool IsControl(char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7f'; }

bool IsUtf8(std::string_view text);
// Nothing if it is not valid.
std::optional<std::string> FromUtf16(std::string_view bytes, std::endian order);

// Valid UTF-8, with \xNN for each byte that is not.
std::string EscapeInvalid(std::string_view text);
// Valid UTF-8 of the same length, with a question mark for each byte that is not.
std::string ReplaceInvalid(std::string_view text);
// Like EscapeInvalid, with a space for each control character.
std::string OnOneLine(std::string_view text);
// Text that cannot move a terminal's cursor or start a new line: control characters are written as \xNN.
std::string Printable(std::string_view text);

// Writes to standard output at once. Throws if it cannot.
void PrintResult(std::string_view text);

}  // namespace redoubt
