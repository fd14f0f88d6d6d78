#pragma once

#include <utility>
#include "applier/rows/codec.h"

namespace redoubt {

// Whole commits as bytes, for the way to a table replica.
//
//   entry := 1 epoch lsa chain:u64 time kind:u8 replaces_all:u8 encoding:u8 | 2 payload | 3 renames

inline constexpr char kChangesMethod[] = "/redoubt.v1.Changes/Stream";
inline constexpr char kReplicateMethod[] = "/redoubt.v1.Changes/Replicate";

class CommitStreamWriter final : public CommitSink {
 public:
  // `full` runs when the bytes should be taken.
  explicit CommitStreamWriter(std::function<void()> full);

  void Begin(const CommitMark& commit) override;
  void Schema(const SchemaChange& change) override { encoder_.Schema(change); }
  void Table(const TableLayout& table) override { encoder_.Table(table); }
  void Row(const RowChange& change) override { encoder_.Row(change); }
  void Remember(const Renames& renamed) override { renamed_ = renamed; }
  void Commit() override;

  std::string Take() { return std::exchange(bytes_, {}); }

 private:
  std::function<void()> full_;
  std::string bytes_;
  Renames renamed_;
  ChangeEncoder encoder_;
};

class CommitStreamReader {
 public:
  // Takes what one call to the writer's Take gave. Throws Fault::kDamaged.
  void Feed(std::string_view bytes, CommitSink& sink);

  bool inside_commit() const { return inside_commit_; }

 private:
  ChangeParser parser_;
  bool inside_commit_ = false;
};

}  // namespace redoubt
