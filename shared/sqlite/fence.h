// What a standby's first page has that the log's does not.
//
//   18: the write version, kFenced
//   40: the schema cookie, which may lead the log's
//   72: "redoubt\1" and 80: that lead as a big-endian u32, in bytes that SQLite reserves; zeros for no lead
//
// A connection reads the schema again only when the cookie differs from the one that it last saw, however
// long ago. So a file must never show one cookie with two schemas, and where the log's cookie goes back, as
// in a rewind, the file's goes on. The lead is written with the page, so no crash can part them.
#pragma once

#include "shared/sqlite/page.h"

namespace redoubt {

// 0 unless the header is fenced.
std::uint32_t CookieLeadIn(std::string_view header);

// Turns a first page as the log has it into the standby's. Returns the lead that it has, which is 0 if
// something else uses the reserved bytes.
std::uint32_t ShowFence(std::span<char> first_page, std::uint32_t cookie_lead);
// The way back. Any other page, and a first one without the fence, stays as it is.
void HideFence(PageNumber page, std::span<char> image);

}  // namespace redoubt
