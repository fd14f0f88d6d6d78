#pragma once

#include "applier/history/history_view.h"
#include "applier/rows/codec.h"
#include "applier/rows/decoder/row_decoder.h"

namespace redoubt {

// Derives the rows of commits from a log's page changes. It opens a view at the first, which is costly, and
// keeps it for as long as each commit follows the last. For one thread at a time.
class CommitDecoder {
 public:
  // Sees the database before and after a commit, ahead of its changes. The views last until those end.
  using Preview = std::function<void(PageView& before, PageView& after)>;

  // Emits the changes of the commit that `reader` has in hand. Throws Fault::kNotKept before it emits any,
  // if no snapshot leads there. Pages that make no sense are no error: their table is reloaded.
  void Decode(const History& history, TransactionReader& reader, const Commit& commit, Detail detail,
              const EmitPayload& emit, const Preview& preview = {});

  // The database as of `commit`. Valid until the next call.
  PageView& DatabaseAt(const History& history, const Commit& commit);

  // Call it now and then, so that it lets go of an old snapshot and of the scratch space over it.
  void Tend(const History& history);

  bool is_open() const { return view_ != nullptr; }
  // Whether it has the state before the commit that `reader` has in hand.
  bool Precedes(const TransactionReader& reader) const {
    return view_ && view_->commit().lsa == reader.previous();
  }
  void Close();

 private:
  std::unique_ptr<HistoryView> view_;
  std::unique_ptr<RowDecoder> rows_;  // Null, or as of the view's commit.
  Instant next_tending_;
};

}  // namespace redoubt
