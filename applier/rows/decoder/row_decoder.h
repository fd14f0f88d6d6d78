// Derives a commit's net row and schema changes from its pages.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "applier/rows/change.h"
#include "shared/fs/scratch_space.h"
#include "shared/log/record.h"
#include "shared/sqlite/page.h"

namespace redoubt {

// Its work follows the size of the transaction. It keeps five bytes for each page of the database, and what
// it must remember of a large transaction goes to nameless files in `scratch`.
class RowDecoder {
 public:
  explicit RowDecoder(Scratch scratch);
  ~RowDecoder();

  // Call it for every commit, in order. `changed` is ascending: pages whose bytes differ, or that were added
  // or cut off. Only what the views, `emit` and the scratch folder throw comes out; a table that cannot be
  // decoded is reloaded. After a throw, and at first, it starts afresh from `before`.
  void Decode(PageView& before, PageView& after, std::span<const PageNumber> changed,
              const std::function<void(RecordType, std::string_view payload)>& emit,
              Detail detail = Detail::kWhole);

 private:
  class State;

  Scratch scratch_;
  std::unique_ptr<State> state_;
};

}  // namespace redoubt
