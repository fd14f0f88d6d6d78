#include "applier/history/commit_decoder.h"

#include <absl/cleanup/cleanup.h>

namespace redoubt {

void CommitDecoder::Close() {
  view_ = nullptr;
  rows_ = nullptr;
}

PageView& CommitDecoder::DatabaseAt(const History& history, const Commit& commit) {
  if (!view_ || view_->commit().lsa != commit.lsa) {
    Close();
    view_ = HistoryView::Open(history, commit);
  }
  return *view_;
}

void CommitDecoder::Decode(const History& history, TransactionReader& reader, const Commit& commit,
                           Detail detail, const EmitPayload& emit, const Preview& preview) {
  const bool follows = Precedes(reader) && commit.kind != CommitKind::kRebased;
  if (!follows && !reader.begin()) return Close();
  absl::Cleanup failure = [this] { Close(); };
  if (!follows) DatabaseAt(history, history.CommitBy(*reader.begin()));
  view_->Step(reader, commit, history.progress, [&](PageView& before, std::span<const PageNumber> changed) {
    if (changed.empty()) return;
    if (preview) preview(before, *view_);
    if (!rows_) rows_ = std::make_unique<RowDecoder>(history.scratch);
    rows_->Decode(before, *view_, changed, emit, detail);
  });
  std::move(failure).Cancel();
}

void CommitDecoder::Tend(const History& history) {
  if (!view_ || Now() < next_tending_) return;
  const Instant start = Now();
  const Commit commit = view_->commit();
  if (view_->HasNewerSnapshot(history, commit.lsa)) {
    absl::Cleanup failure = [this] { Close(); };
    view_ = nullptr;
    view_ = HistoryView::Open(history, commit);
    std::move(failure).Cancel();
  }
  // A damaged snapshot is tried again and again, which must take only a small share of the time.
  next_tending_ = Now() + 1s + 10 * (Now() - start);
}

}  // namespace redoubt
