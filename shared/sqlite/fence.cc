#include "shared/sqlite/fence.h"

#include <algorithm>

#include "shared/sqlite/header.h"

namespace redoubt {
namespace {

constexpr std::string_view kLeadMark = "redoubt\1";
constexpr std::size_t kLeadMarkOffset = 72, kLeadOffset = 80, kLeadFieldBytes = 12;

void AddToCookie(std::span<char> header, std::uint32_t amount) {
  StoreBig32(&header[kSchemaCookieOffset], LoadBig32(&header[kSchemaCookieOffset]) + amount);
}

}  // namespace

std::uint32_t CookieLeadIn(std::string_view header) {
  const bool leads = header.size() >= kDatabaseHeaderBytes && header[kFenceOffset] == kFenced &&
                     header.substr(kLeadMarkOffset).starts_with(kLeadMark);
  return leads ? LoadBig32(&header[kLeadOffset]) : 0;
}

std::uint32_t ShowFence(std::span<char> first_page, std::uint32_t cookie_lead) {
  first_page[kFenceOffset] = kFenced;
  if (cookie_lead == 0 || !AllZeros({&first_page[kLeadMarkOffset], kLeadFieldBytes})) return 0;
  std::ranges::copy(kLeadMark, &first_page[kLeadMarkOffset]);
  StoreBig32(&first_page[kLeadOffset], cookie_lead);
  AddToCookie(first_page, cookie_lead);
  return cookie_lead;
}

void HideFence(PageNumber page, std::span<char> image) {
  if (page != 1 || image[kFenceOffset] != kFenced) return;
  if (const std::uint32_t lead = CookieLeadIn({image.data(), image.size()}); lead != 0) {
    AddToCookie(image, -lead);
    std::fill_n(&image[kLeadMarkOffset], kLeadFieldBytes, '\0');
  }
  image[kFenceOffset] = kUnfenced;
}

}  // namespace redoubt
