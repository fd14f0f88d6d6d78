#pragma once

#include "shared/archive/downloads.h"
#include "shared/store/data_folder.h"

namespace redoubt {

// Shows a stretch of an archive as a data directory that can only be read, so that whatever reads one of
// those reads an archive too. An object is fetched when it is first read, and those after it meanwhile.
// Thread-safe.
class ArchiveView final : public FileSystem {
 public:
  // `stretch` begins with a segment, and belongs to `lineage`.
  ArchiveView(std::shared_ptr<const Archive> archive, Lineage lineage, const Stretch& stretch);

  DataFolder folder() { return {this, root_}; }
  // At its end.
  LogState State();
  // The mode of the database's file. It needs a snapshot.
  std::uint64_t FileMode();
  std::map<std::string, std::string> damaged() const { return downloads_.damaged(); }

  std::unique_ptr<File> Open(const Path& file, OpenMode mode) override;
  bool Exists(const Path& path) override { return files_.contains(path) || path == TablesPath(); }
  std::vector<std::string> List(const Path& folder) override;
  void MakeFolder(const Path&) override { throw ReadOnly(); }
  void Rename(const Path&, const Path&) override { throw ReadOnly(); }
  void Remove(const Path&) override { throw ReadOnly(); }
  void SyncFolder(const Path&) override { throw ReadOnly(); }
  std::unique_ptr<File> TryLock(const Path&, LockMode) override { throw ReadOnly(); }

 private:
  class ViewedFile;
  // The bytes from `from` to `to` of the log, or of a snapshot's file. The object's content ends at `end`.
  struct Piece {
    std::string object;
    std::uint64_t from = 0, to = 0, end = 0;
  };
  using Pieces = std::shared_ptr<const std::vector<Piece>>;
  struct Extent {
    std::uint64_t from = 0, to = 0;
    std::optional<ArchivedSnapshot> snapshot;  // Nothing for a segment.
  };

  static Error ReadOnly() { return {Fault::kFailed, "an archive cannot be changed through its view"}; }
  static Pieces PiecesOf(const ArchivedSnapshot& snapshot);
  static Pieces PiecesOf(std::span<const Stretch> stretches);
  Path TablesPath() const { return newest_ ? DataFolder{nullptr, root_}.tables_file() : Path(); }
  SnapshotCover Cover();
  // Copies from one piece, and returns how much. 0 if its object is missing.
  std::size_t ReadPiece(const std::vector<Piece>& pieces, std::uint64_t at, std::span<char> out);
  std::size_t ReadLog(std::uint64_t at, std::span<char> out);
  Error Missing(const std::string& what) const;

  const std::shared_ptr<const Archive> archive_;
  const Lineage lineage_;
  const Path root_;
  std::map<Path, Extent> files_;
  std::optional<ArchivedSnapshot> newest_;
  Lsa end_;
  Guarded<Pieces> log_;
  Downloads downloads_;
};

}  // namespace redoubt
