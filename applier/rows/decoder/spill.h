// What a transaction's decoding must remember: in memory while it is little, then in a file without a name.
#pragma once

#include <optional>
#include <unordered_map>

#include "applier/rows/codec.h"
#include "shared/fs/scratch_space.h"
#include "shared/sqlite/page.h"

namespace redoubt {

// Rows that must wait until their table's deletes are out.
class DeferredRows {
 public:
  explicit DeferredRows(Scratch scratch);

  ChangeEncoder& encoder() { return encoder_; }
  // `emit` is where `out` sends its payloads.
  void MoveTo(ChangeEncoder& out, const EmitPayload& emit);
  void Discard();

 private:
  void Keep(std::string_view payload);

  Scratch scratch_;
  std::unique_ptr<File> file_;
  std::vector<std::uint32_t> sizes_;
  std::uint64_t end_ = 0;
  ChangeEncoder encoder_;
};

struct CellPlace {
  PageNumber page = 0;
  unsigned index = 0;
};

// Where the row with each key is.
class KeyIndex {
 public:
  explicit KeyIndex(Scratch scratch);
  ~KeyIndex();

  bool empty() const { return size_ == 0; }
  void Add(const std::string& key, CellPlace place);
  std::optional<CellPlace> Take(const std::string& key);

 private:
  struct OnDisk;

  Scratch scratch_;
  std::unordered_map<std::string, CellPlace> in_memory_;
  std::size_t memory_bytes_ = 0, size_ = 0;
  std::unique_ptr<OnDisk> on_disk_;
};

}  // namespace redoubt
