#include "shared/log/transaction_reader.h"

#include <algorithm>

namespace redoubt {
namespace {

constexpr std::size_t kHeldBytesMax = 2 * kMiB;

}  // namespace

TransactionReader::TransactionReader(LogFolder folder, Lsa from)
    : folder_(std::move(folder)), reader_(folder_, from), position_(from), previous_(from) {}

void TransactionReader::Forget() {
  begin_.reset();
  commit_.reset();
  held_.clear();
  held_bytes_ = 0;
  headless_ = false;
}

const Commit* TransactionReader::Next(Lsa limit) {
  if (commit_) {
    previous_ = commit_->lsa;
    Forget();
  }
  for (PackedRecord record; reader_.Next(limit, record);) {
    switch (record.type()) {
      case RecordType::kSegmentStart:
        if (!begin_ && DecodeLogState(Unpack(record).payload).in_transaction) {
          begin_ = record.lsa;
          headless_ = true;
        }
        break;
      case RecordType::kCommit:
        if (!headless_) {
          commit_ = DecodeCommit(Unpack(record));
          position_ = commit_->lsa;
          return &*commit_;
        }
        previous_ = record.end.lsa;
        [[fallthrough]];
      case RecordType::kAbort:
        Forget();
        break;
      case RecordType::kPageChange:
      case RecordType::kRowChange:
      case RecordType::kSchemaChange:
        if (!begin_) begin_ = record.lsa;
        held_bytes_ += sizeof record + record.bytes.size();
        if (held_bytes_ <= kHeldBytesMax) held_.push_back(std::move(record));
        record = {};
        break;
      default:
        break;
    }
    if (!begin_) position_ = reader_.position().lsa;
  }
  return nullptr;
}

void TransactionReader::ForEachRecord(std::initializer_list<RecordType> types,
                                      const std::function<void(const Record&)>& visit) {
  REDOUBT_CHECK(commit_.has_value());
  const auto offer = [&](const PackedRecord& record) {
    if (std::ranges::contains(types, record.type())) visit(Unpack(record));
  };
  if (held_bytes_ <= kHeldBytesMax) {
    for (const PackedRecord& record : held_) offer(record);
    return;
  }
  LogReader again(folder_, *begin_);
  for (PackedRecord record; again.Next(commit_->lsa, record);) offer(record);
}

void TransactionReader::ForEachChange(const ChangeVisitor& visit, const std::function<void(Lsa)>& reached) {
  ForEachRecord({RecordType::kPageChange}, [&](const Record& record) {
    if (reached) reached(record.lsa);
    ForEachChangeIn(record, commit_->lsa, visit);
  });
}

void ForEachChange(const LogFolder& log, Lsa from, Lsa to, std::string_view what, const Progress& progress,
                   const ChangeVisitor& visit) {
  if (from >= to) return;
  const std::function<void(Lsa)> report = [&](Lsa at) {
    progress(what, BytesBetween(from, at), BytesBetween(from, to));
  };
  for (TransactionReader reader(log, from); reader.Next(to) != nullptr;) reader.ForEachChange(visit, report);
}

std::optional<Commit> CommitAt(const LogFolder& folder, Lsa lsa) {
  const auto record = LogReader(folder, folder.SegmentOf(lsa)).Seek(lsa);
  if (!record || record->type() != RecordType::kCommit) return std::nullopt;
  return DecodeCommit(Unpack(*record));
}

}  // namespace redoubt
