#include "shared/archive/archive_view.h"

namespace redoubt {
namespace {

constexpr std::uint64_t kFetchedAheadBytes = 32 * kMiB;
constexpr std::ptrdiff_t kFetchedAheadObjects = 32;

}  // namespace

class ArchiveView::ViewedFile final : public File {
 public:
  // Fills some of `out` from that offset, and returns how much.
  using Reader = std::function<std::size_t(std::uint64_t offset, std::span<char> out)>;

  ViewedFile(std::uint64_t size, Reader read) : size_(size), read_(std::move(read)) {}

  std::size_t ReadAt(std::uint64_t offset, std::span<char> out) override {
    out = out.first(std::min<std::uint64_t>(out.size(), size_ - std::min(offset, size_)));
    for (std::size_t done = 0; done < out.size();) done += read_(offset + done, out.subspan(done));
    return out.size();
  }
  std::uint64_t Size() override { return size_; }
  void WriteAt(std::uint64_t, std::string_view) override { throw ReadOnly(); }
  void Truncate(std::uint64_t) override { throw ReadOnly(); }
  void Sync() override { throw ReadOnly(); }

 private:
  const std::uint64_t size_;
  const Reader read_;
};

ArchiveView::ArchiveView(std::shared_ptr<const Archive> archive, Lineage lineage, const Stretch& stretch)
    : archive_(std::move(archive)),
      lineage_(std::move(lineage)),
      root_(archive_->url()),
      end_(stretch.to()),
      log_(PiecesOf({&stretch, 1})),
      downloads_(archive_) {
  for (const Stretch::Span& span : stretch.spans)
    files_[folder().log().SegmentPath(span.object.segment)] = {span.object.segment.byte, span.to.byte};
  for (const ArchivedSnapshot& snapshot : stretch.snapshots) {
    files_[folder().snapshots().PathFor(snapshot.end)] = {0, snapshot.bytes, snapshot};
    newest_ = snapshot;
  }
}

ArchiveView::Pieces ArchiveView::PiecesOf(const ArchivedSnapshot& snapshot) {
  std::vector<Piece> pieces = {{snapshot.PartName(0), 0, kSnapshotHeaderBytes, kSnapshotHeaderBytes}};
  for (std::uint64_t part = 1; part < snapshot.parts(); ++part) {
    const std::uint64_t to = std::min(part * kArchivedPieceBytes, snapshot.bytes);
    pieces.push_back({snapshot.PartName(part), pieces.back().to, to, to});
  }
  return std::make_shared<const std::vector<Piece>>(std::move(pieces));
}

ArchiveView::Pieces ArchiveView::PiecesOf(std::span<const Stretch> stretches) {
  std::vector<Piece> pieces;
  for (const Stretch& stretch : stretches) {
    for (const Stretch::Span& span : stretch.spans)
      pieces.push_back({span.object.Name(), span.from.byte, span.to.byte, span.object.to.lsa.byte});
  }
  return std::make_shared<const std::vector<Piece>>(std::move(pieces));
}

LogState ArchiveView::State() {
  const std::optional<LogState> state = AnalyzeLog(folder().log());
  if (state && state->end.lsa == end_ && state->lineage->database_id == archive_->database_id())
    return *state;
  throw Error(
      Fault::kDamaged,
      fmt::format("the objects of {} before LSA {} do not make one log", root_.native(), ToString(end_)),
      "restore an earlier moment");
}

SnapshotCover ArchiveView::Cover() {
  const Downloads::Content content = downloads_.Get(newest_.value().PartName(0), kSnapshotHeaderBytes);
  if (!content) throw Missing("a part of its snapshot at " + ToString(newest_->end));
  return SnapshotCover::Decode(*content);
}

std::uint64_t ArchiveView::FileMode() { return Cover().file_mode & 0777; }

std::vector<std::string> ArchiveView::List(const Path& folder) {
  std::vector<std::string> names;
  for (auto file = files_.upper_bound(folder); file != files_.end() && file->first.parent_path() == folder;
       ++file)
    names.push_back(file->first.filename());
  return names;
}

std::unique_ptr<File> ArchiveView::Open(const Path& file, OpenMode mode) {
  if (mode != OpenMode::kRead) throw ReadOnly();
  if (file == TablesPath()) {
    const std::string tables = Cover().tables;
    return std::make_unique<ViewedFile>(tables.size(), [tables](std::uint64_t offset, std::span<char> out) {
      return tables.copy(out.data(), out.size(), offset);
    });
  }
  const auto found = files_.find(file);
  if (found == files_.end()) throw Missing(file.filename());
  const Extent& extent = found->second;
  if (!extent.snapshot) {
    return std::make_unique<ViewedFile>(extent.to - extent.from,
                                        [this, &extent](std::uint64_t offset, std::span<char> out) {
                                          return ReadLog(extent.from + offset, out);
                                        });
  }
  return std::make_unique<ViewedFile>(extent.to, [this, &extent, pieces = PiecesOf(*extent.snapshot)](
                                                     std::uint64_t offset, std::span<char> out) {
    if (const std::size_t count = ReadPiece(*pieces, offset, out)) return count;
    throw Missing("a part of its snapshot at " + ToString(extent.snapshot->end));
  });
}

std::size_t ArchiveView::ReadPiece(const std::vector<Piece>& pieces, std::uint64_t at, std::span<char> out) {
  const auto piece = std::ranges::upper_bound(pieces, at, {}, &Piece::to);
  if (piece == pieces.end() || piece->from > at) return 0;
  // Only a reader that goes from one piece on to the next is worth running ahead of.
  if (at == piece->from && piece != pieces.begin() && downloads_.Has((piece - 1)->object)) {
    for (auto next = piece;
         next != pieces.end() && next - piece < kFetchedAheadObjects && next->from < at + kFetchedAheadBytes;
         ++next)
      downloads_.Start(next->object, next->end - next->from);
  }
  const Downloads::Content content = downloads_.Get(piece->object, piece->end - piece->from);
  if (!content || content->size() < piece->end - at) return 0;
  return content->copy(out.data(), std::min<std::uint64_t>(out.size(), piece->to - at),
                       content->size() - (piece->end - at));
}

// The writer may have joined that object with others since it was listed, and then again.
std::size_t ArchiveView::ReadLog(std::uint64_t at, std::span<char> out) {
  for (int listings = 0; listings < 4; ++listings) {
    if (listings > 0) log_.Exchange(PiecesOf(Trace(archive_->List(), lineage_)));
    if (const std::size_t count = ReadPiece(*log_.Get(), at, out)) return count;
  }
  throw Missing("its log at LSA " + ToString(Lsa{at}));
}

Error ArchiveView::Missing(const std::string& what) const {
  return {Fault::kDamaged, fmt::format("{} has lost {}", root_.native(), what),
          "see whether a rule of the bucket removes objects"};
}

}  // namespace redoubt
