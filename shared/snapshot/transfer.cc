#include "shared/snapshot/transfer.h"

#include "shared/base/compression.h"

namespace redoubt {
namespace {

constexpr std::size_t kPieceBytes = 256 * kKiB, kUnpackedBehindBytes = 8 * kMiB;

// Which pages of the run travel, by their places in it. A page of zeros has the same checksum at any page
// size, so that proves nothing.
std::vector<std::size_t> UnknownIn(const RunHeader& run, const PageChecksums& known) {
  std::vector<std::size_t> places;
  for (std::size_t at = 0; at < run.checksums.size(); ++at) {
    if (run.first + at >= known.size() || known[run.first + at] != run.checksums[at] ||
        run.checksums[at] == 0)
      places.push_back(at);
  }
  return places;
}

Error DamagedOnTheWay() { return {Fault::kDamaged, "the snapshot that was received is damaged"}; }

}  // namespace

void SendSnapshot(SnapshotReader& reader, const PageChecksums& known,
                  const std::function<void(std::string piece)>& send) {
  const std::size_t page_size = reader.snapshot().end.page_size;
  std::string piece = EncodeSnapshotHeader(reader.snapshot());
  for (bool more = true; more;) {
    more = reader.NextRun();
    const RunHeader& run = reader.run();
    const std::vector<std::size_t> unknown = UnknownIn(run, known);
    const bool whole = unknown.size() == run.checksums.size();
    std::string thinned;
    if (!whole && !unknown.empty()) {
      const std::string_view images = reader.Images();
      std::string pages;
      for (const std::size_t at : unknown) pages += images.substr(at * page_size, page_size);
      Compress(pages, thinned);
    }
    PutRun(piece, run.first, run.as_of, run.checksums, whole ? reader.CheckRun() : thinned);
    if (!more || piece.size() >= kPieceBytes) send(std::exchange(piece, {}));
  }
}

void SnapshotUnpacker::Take(std::string_view piece) {
  if (!std::exchange(started_, true)) {
    const std::optional<Snapshot> snapshot = DecodeSnapshotHeader(piece, "that was received");
    if (!snapshot) throw DamagedOnTheWay();
    snapshot_ = *snapshot;
    run_.as_of = snapshot_.start;
    piece.remove_prefix(kSnapshotHeaderBytes);
  }
  while (!piece.empty()) {
    if (finished_ || !run_.Advance(piece) || run_.checksums.size() * snapshot_.end.page_size > kRunBytes)
      throw DamagedOnTheWay();
    const std::string_view stored = piece.substr(run_.bytes(), run_.stored_bytes);
    if (stored.size() != run_.stored_bytes || Checksum(stored) != run_.stored_checksum)
      throw DamagedOnTheWay();
    TakeRun(stored);
    piece.remove_prefix(run_.bytes() + stored.size());
  }
}

void SnapshotUnpacker::TakeRun(std::string_view stored) {
  const std::size_t page_size = snapshot_.end.page_size;
  const std::vector<std::size_t> unknown = UnknownIn(run_, checksums_);
  images_.resize(unknown.size() * page_size);
  if (!unknown.empty()) Decompress(stored, images_);
  for (std::size_t from = 0, to = 1; to <= unknown.size(); ++to) {
    if (to < unknown.size() && unknown[to] == unknown[to - 1] + 1) continue;
    output_.WriteAt(bytes_done() + unknown[from] * page_size,
                    std::string_view(images_).substr(from * page_size, (to - from) * page_size));
    from = to;
  }
  unsynced_bytes_ = (unsynced_bytes_ + images_.size()) % kUnpackedBehindBytes;
  if (unsynced_bytes_ < images_.size()) output_.StartSync();

  map_.Add(run_.first, run_.as_of);
  checksums_.resize(std::max(checksums_.size(), run_.first + run_.checksums.size()));
  std::ranges::copy(run_.checksums, checksums_.begin() + run_.first);
  if (!run_.checksums.empty()) return;
  if (run_.as_of != snapshot_.end.lsa) throw DamagedOnTheWay();
  checksums_.resize(run_.first);
  output_.Truncate(bytes_done());
  finished_ = true;
}

}  // namespace redoubt
