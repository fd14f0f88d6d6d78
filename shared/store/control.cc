// The file is two identical halves, so that it outlives a damaged byte. Each is a u64 XXH3 of the rest,
// "redoubtC", a u32 version, and the fields in the order below.
#include "shared/store/control.h"

#include "shared/base/bytes.h"
#include "shared/base/compression.h"

namespace redoubt {
namespace {

constexpr std::string_view kControlMagic = "redoubtC";
constexpr std::uint32_t kControlVersion = 1;

// The fixed-size fields, in their stored order.
auto Words(auto& control) {
  return std::array{&control.database_id,
                    &control.incarnation,
                    &control.owned_epoch,
                    &control.former_epoch,
                    &control.file_mode,
                    &control.file.inode,
                    &control.file.birth_nanoseconds,
                    &control.flushed.lsa.byte,
                    &control.flushed.chain,
                    &control.applied.byte,
                    &control.log_start.lsa.byte,
                    &control.log_start.chain,
                    &control.install_from.byte,
                    &control.rewind_to.byte,
                    &control.stood_on};
}

Control DecodeHalf(std::string_view half) {
  ByteReader reader(half);
  const auto checksum = reader.Fixed<std::uint64_t>();
  if (checksum != Checksum(reader.rest()) || reader.Take(kControlMagic.size()) != kControlMagic) {
    throw Error(Fault::kDamaged, "it fails its checksum");
  }
  if (const auto version = reader.Fixed<std::uint32_t>(); version != kControlVersion) {
    throw Error(Fault::kRefused, fmt::format("the data directory has the unknown format {}", version),
                "upgrade redoubt");
  }
  Control control;
  for (std::uint64_t* word : Words(control)) *word = reader.Fixed<std::uint64_t>();
  control.cascading = reader.Fixed<std::uint8_t>() != 0;
  control.upstream = reader.Counted();
  control.log_state = reader.Counted();
  for (std::uint64_t count = reader.Varint(); count > 0; --count) {
    const std::string name(reader.Counted());
    control.holds[name] = {reader.Varint()};
  }
  return control;
}

}  // namespace

std::string EncodeControl(const Control& control) {
  std::string body(kControlMagic);
  PutFixed(body, kControlVersion);
  for (const std::uint64_t* word : Words(control)) PutFixed(body, *word);
  PutFixed<std::uint8_t>(body, control.cascading);
  PutCounted(body, control.upstream);
  PutCounted(body, control.log_state);
  PutVarint(body, control.holds.size());
  for (const auto& [name, lsa] : control.holds) {
    PutCounted(body, name);
    PutVarint(body, lsa.byte);
  }
  std::string half;
  PutFixed(half, Checksum(body));
  half += body;
  return half + half;
}

Control DecodeControl(std::string_view bytes) {
  try {
    return DecodeHalf(bytes.substr(0, bytes.size() / 2));
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged) throw;
    return DecodeHalf(bytes.substr(bytes.size() / 2));
  }
}

}  // namespace redoubt
