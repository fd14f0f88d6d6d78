#include "applier/changes/row_reader.h"

namespace redoubt {

RowReader::RowReader(RowCache& cache, const std::shared_ptr<Log>& log, Options options, Progress progress)
    : cache_(cache),
      history_(cache.HistoryOf(log, std::move(progress))),
      detail_(options.detail),
      cached_(cache, log, std::move(options)) {}

void RowReader::Seek(Lsa place) {
  commit_ = nullptr;
  reader_.emplace(history_.folder.log(), place);
}

const Commit* RowReader::Peek() {
  if (commit_ != nullptr) return commit_;
  decoder_.Tend(history_);
  position_ = reader_->position();
  commit_ = reader_->Next(flushed_.end.lsa);
  if (commit_ == nullptr) {
    flushed_ = history_.flushed();
    commit_ = reader_->Next(flushed_.end.lsa);
  }
  if (commit_ != nullptr) return commit_;
  met_abridged_ = false;
  cached_.CaughtUp(flushed_.commit, decoder_);
  return nullptr;
}

RowReader::Readiness RowReader::ReadinessAt(Lsa lsa) const {
  if (!history_.SnapshotsLeadingTo(lsa).empty()) return Readiness::kReady;
  return lsa >= history_.flushed().base ? Readiness::kLater : Readiness::kNever;
}

RowReader::Readiness RowReader::Prepare() {
  using enum RowCache::Reader::Found;
  from_cache_ = false;
  if (!reader_->begin() || (met_abridged_ && decoder_.Precedes(*reader_))) return Readiness::kReady;
  const auto found = cached_.Find(reader_->previous(), commit_->lsa);
  if (found == kHere || found == kComing) decoder_.Close();
  if (found == kComing) return Readiness::kLater;
  from_cache_ = found == kHere;
  met_abridged_ = met_abridged_ || found == kAbridged;
  return from_cache_ || decoder_.Precedes(*reader_) ? Readiness::kReady : ReadinessAt(commit_->lsa);
}

void RowReader::Take(const EmitPayload& emit) {
  if (from_cache_) {
    cached_.Emit(emit);
  } else {
    Duration emitting{};
    const Instant start = Now();
    decoder_.Decode(history_, *reader_, *commit_, detail_, [&](RecordType type, std::string_view payload) {
      const Instant before = Now();
      emit(type, payload);
      emitting += Now() - before;
    });
    if (reader_->begin()) cache_.AddDecodeTime(Now() - start - emitting);
  }
  commit_ = nullptr;
}

}  // namespace redoubt
