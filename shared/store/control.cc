// The file is two identical halves, so that it outlives a damaged byte. Each is a u64 XXH3 of the rest,
// "redoubtC", a u32 version, and the fields in the order below.
#include "shared/store/control.h"

#include "shared/base/bytes.h"
#include "shared/base/compression.h"

namespace redoubt {
namespace {

constexpr std::string_view kControlMagic = "redoubtC";
constexpr std::uint32_t kControlVersion = 3;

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
                    &control.pledge.version};
}

auto WordsOfVersion3(auto& control) {
  return std::array{&control.page_cache, &control.doubted_epoch, &control.unsure_after.byte,
                    &control.settled.byte, &control.restored_epoch};
}

Control DecodeFields(std::string_view fields) {
  ByteReader reader(fields);
  const auto version = reader.Fixed<std::uint32_t>();
  if (version == 0 || version > kControlVersion) {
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
  if (version == 1) return control;
  control.pledge.epoch = reader.Fixed<std::uint32_t>();
  control.home = {reader.Fixed<std::uint64_t>(), reader.Fixed<std::uint64_t>()};
  if (version == 2) return control;
  for (std::uint64_t* word : WordsOfVersion3(control)) *word = reader.Fixed<std::uint64_t>();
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
  PutFixed(body, control.pledge.epoch);
  PutFixed(body, control.home.folder);
  PutFixed(body, control.home.place);
  for (const std::uint64_t* word : WordsOfVersion3(control)) PutFixed(body, *word);
  std::string half;
  PutFixed(half, Checksum(body));
  half += body;
  return half + half;
}

std::optional<Control> DecodeControl(std::string_view bytes) {
  for (const std::string_view half : {bytes.substr(0, bytes.size() / 2), bytes.substr(bytes.size() / 2)}) {
    if (half.size() > sizeof(std::uint64_t) + kControlMagic.size() &&
        Load<std::uint64_t>(half.data()) == Checksum(half.substr(sizeof(std::uint64_t))) &&
        half.substr(sizeof(std::uint64_t)).starts_with(kControlMagic))
      return DecodeFields(half.substr(sizeof(std::uint64_t) + kControlMagic.size()));
  }
  return std::nullopt;
}

}  // namespace redoubt
