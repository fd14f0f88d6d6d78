#pragma once

#include <optional>
#include <utility>

#include "applier/rows/codec.h"

namespace redoubt {

// Whole commits as bytes, for the way to a table replica.
//
//   entry := 1 epoch lsa chain:u64 time kind:u8 replaces_all:u8 encoding:u8 | 2 payload | 3 (the end)
//          | 4 memory

// See ChangesRequest.exclude_columns.
inline constexpr char kColumnsNeedNewerDaemon[] = "(columns need a newer daemon)";

class CommitStreamWriter final : public CommitSink {
 public:
  // `full` runs when the bytes should be taken.
  explicit CommitStreamWriter(std::function<void()> full);

  void Begin(const CommitMark& commit) override;
  void Schema(const SchemaChange& change) override { encoder_.Schema(change); }
  void Table(const TableLayout& table) override { encoder_.Table(table); }
  void Row(const RowChange& change) override { encoder_.Row(change, Detail::kAbridged); }
  void Remember(const std::string& memory) override;
  void Commit() override;

  std::string Take() { return std::exchange(bytes_, {}); }

 private:
  void PutEntry(char entry, std::string_view bytes);

  std::function<void()> full_;
  std::string bytes_;
  std::optional<std::string> memory_;  // As last sent.
  ChangeEncoder encoder_;
};

class CommitStreamReader {
 public:
  // Takes what one call to the writer's Take gave. Throws Fault::kDamaged.
  void Feed(std::string_view bytes, CommitSink& sink);

  bool inside_commit() const { return inside_commit_; }

 private:
  ChangeParser parser_;
  std::optional<std::string> memory_;  // The pieces so far.
  bool inside_commit_ = false;
};

}  // namespace redoubt
