#include "shared/base/text.h"

#include <gtest/gtest.h>

#include <chrono>

namespace redoubt {
namespace {

using std::chrono_literals::operator""s;
using std::string_literals::operator""s;

TEST(Text, InvalidBytesAreFoundAtAnyOffset) {
  const struct {
    const char* rule;
    std::string text, escaped, replaced;
  } cases[] = {
      {"nothing is valid", "", "", ""},
      {"characters of every length stay", "aé€😀", "aé€😀", "aé€😀"},
      {"a zero is a character", "\0"s, "\0"s, "\0"s},
      {"so is a noncharacter", "\xef\xbf\xbf", "\xef\xbf\xbf", "\xef\xbf\xbf"},
      {"Latin-1", "\xe9t\xe9", "\\xe9t\\xe9", "?t?"},
      {"a character that is cut short", "é\xe2\x82", "é\\xe2\\x82", "é??"},
      {"a continuation alone", "\x80é", "\\x80é", "?é"},
      {"an overlong form", "\xc0\xaf", "\\xc0\\xaf", "??"},
      {"a surrogate", "\xed\xa0\x80", "\\xed\\xa0\\x80", "???"},
      {"past U+10FFFF", "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80", "????"},
  };
  for (const auto& c : cases) {
    for (std::string before; before.size() < 140; before += before.size() == 17 ? "é" : "x") {
      for (const char* after : {"", "and then some ASCII, é"}) {
        SCOPED_TRACE(c.rule);
        const std::string text = before + c.text + after;
        EXPECT_EQ(IsUtf8(text), c.text == c.escaped);
        EXPECT_EQ(EscapeInvalid(text), before + c.escaped + after);
        EXPECT_EQ(ReplaceInvalid(text), before + c.replaced + after);
      }
    }
  }
}

TEST(Text, Utf16InBothOrders) {
  const struct {
    const char* rule;
    std::string big_endian;
    std::optional<std::string> text;
  } cases[] = {
      {"nothing", "", ""},
      {"characters of every length", "\0a\0\xe9\x20\xac\xd8\x3d\xde\0"s, "aé€😀"},
      {"a byte order mark is kept", "\xfe\xff", "\xef\xbb\xbf"},
      {"half a unit", "\0a\0"s, std::nullopt},
      {"a lead surrogate at the end", "\xd8\x3d", std::nullopt},
      {"a lead surrogate before a letter", "\xd8\x3d\0a"s, std::nullopt},
      {"a trail surrogate alone", "\xde\0"s, std::nullopt},
  };
  for (const auto& c : cases) {
    std::string swapped = c.big_endian;
    for (std::size_t at = 0; at + 1 < swapped.size(); at += 2) std::swap(swapped[at], swapped[at + 1]);
    EXPECT_EQ(FromUtf16(c.big_endian, std::endian::big), c.text) << c.rule;
    EXPECT_EQ(FromUtf16(swapped, std::endian::little), c.text) << c.rule;
  }
}

TEST(Text, ControlCharactersNeverReachALine) {
  EXPECT_EQ(Printable("é\n\x1b[2J\x7f"), "é\\x0a\\x1b[2J\\x7f");
  EXPECT_EQ(OnOneLine("é\r\n\xff"), "é  \\xff");
}

}  // namespace
}  // namespace redoubt
