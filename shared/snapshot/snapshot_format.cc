#include "shared/snapshot/snapshot_format.h"

#include "shared/base/compression.h"

namespace redoubt {
namespace {

constexpr std::string_view kSnapshotMagic = "redoubtS";
constexpr std::uint32_t kSnapshotVersion = 1;
constexpr std::size_t kSumBytes = 8;

bool EndsInOwnChecksum(std::string_view bytes) {
  const std::size_t body = bytes.size() - kSumBytes;
  return Checksum(bytes.substr(0, body)) == Load<std::uint64_t>(&bytes[body]);
}

}  // namespace

std::string EncodeSnapshotHeader(const Snapshot& snapshot) {
  std::string header(kSnapshotMagic);
  PutFixed(header, kSnapshotVersion);
  PutFixed(header, snapshot.database_id);
  PutFixed(header, snapshot.file_bytes);
  PutFixed(header, snapshot.start.byte);
  PutFixed(header, snapshot.end.lsa.byte);
  PutCommit(header, snapshot.end);
  header.resize(kSnapshotHeaderBytes - kSumBytes);
  PutFixed(header, Checksum(header));
  return header;
}

std::optional<Snapshot> DecodeSnapshotHeader(std::string_view bytes, const Path& path) {
  const std::string_view header = bytes.substr(0, kSnapshotHeaderBytes);
  if (header.size() < kSnapshotHeaderBytes || !header.starts_with(kSnapshotMagic) ||
      !EndsInOwnChecksum(header))
    return std::nullopt;
  ByteReader reader(header.substr(kSnapshotMagic.size()));
  if (const auto version = reader.Fixed<std::uint32_t>(); version != kSnapshotVersion) {
    throw Error(Fault::kRefused,
                fmt::format("the snapshot {} has the unknown format {}", path.native(), version),
                "upgrade redoubt");
  }
  Snapshot snapshot{path, reader.Fixed<std::uint64_t>(), reader.Fixed<std::uint64_t>(),
                    Lsa{reader.Fixed<std::uint64_t>()}};
  const Lsa end{reader.Fixed<std::uint64_t>()};
  snapshot.end = TakeCommit(reader, end);
  return snapshot;
}

bool RunHeader::Advance(std::string_view bytes) {
  if (bytes.size() < BytesFor(0)) return false;
  ByteReader reader(bytes);
  const auto next_first = reader.Fixed<PageNumber>();
  const auto count = reader.Fixed<std::uint32_t>();
  const Lsa next_as_of{reader.Fixed<std::uint64_t>()};
  stored_bytes = reader.Fixed<std::uint32_t>();
  stored_checksum = reader.Fixed<std::uint64_t>();
  if (BytesFor(count) > bytes.size() || !EndsInOwnChecksum(bytes.substr(0, BytesFor(count))) ||
      next_first != first + checksums.size() || next_as_of < as_of || stored_bytes > 2 * kRunBytes)
    return false;
  first = next_first;
  as_of = next_as_of;
  checksums.resize(count);
  for (std::uint64_t& checksum : checksums) checksum = reader.Fixed<std::uint64_t>();
  return true;
}

void PutRun(std::string& out, PageNumber first, Lsa as_of, std::span<const std::uint64_t> checksums,
            std::string_view stored) {
  const std::size_t start = out.size();
  PutFixed(out, first);
  PutFixed<std::uint32_t>(out, checksums.size());
  PutFixed(out, as_of.byte);
  PutFixed<std::uint32_t>(out, stored.size());
  PutFixed(out, Checksum(stored));
  for (const std::uint64_t checksum : checksums) PutFixed(out, checksum);
  PutFixed(out, Checksum(std::string_view(out).substr(start)));
  out += stored;
}

}  // namespace redoubt
