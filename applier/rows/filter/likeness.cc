#include "applier/rows/filter/likeness.h"

#include <algorithm>
#include <cctype>

#include "applier/rows/text.h"
#include "shared/base/compression.h"

namespace redoubt {

Signature::Key Signature::KeyOf(std::string_view column) {
  return static_cast<Key>(Checksum(FoldName(column)));
}

Signature Signature::Of(const TableOutline& table) {
  Signature signature;
  for (const ColumnOutline& column : table.columns) {
    signature.all.insert(signature.order.emplace_back(KeyOf(column.name)));
    if (!column.Is(ColumnOutline::kCommonplace)) signature.telling.insert(KeyOf(column.name));
  }
  if (signature.telling.empty()) {
    signature.telling = signature.all;
    signature.telling.erase(KeyOf("id"));
  }
  return signature;
}

std::size_t Signature::SharedWith(const Signature& other) const {
  return std::ranges::count_if(telling, [&](Key key) { return other.all.contains(key); });
}

void Signature::Put(std::string& out) const {
  PutVarint(out, order.size());
  for (const Key key : order) {
    PutFixed(out, key);
    PutFixed<std::uint8_t>(out, telling.contains(key));
  }
}

Signature Signature::Take(ByteReader& reader) {
  Signature signature;
  for (std::uint64_t count = reader.Varint(); count > 0; --count) {
    const auto key = signature.order.emplace_back(reader.Fixed<Key>());
    signature.all.insert(key);
    if (reader.Fixed<std::uint8_t>() != 0) signature.telling.insert(key);
  }
  return signature;
}

bool HasNameWithin(std::string_view name, std::string_view part) {
  const auto is_letter = [&](std::size_t at) {
    return at < name.size() && std::isalpha(static_cast<unsigned char>(name[at])) != 0;
  };
  for (std::size_t at = 0; !part.empty() && (at = name.find(part, at)) != std::string_view::npos; ++at) {
    if (part.size() > 2 || (!is_letter(at - 1) && !is_letter(at + part.size()))) return true;
  }
  return false;
}

}  // namespace redoubt
