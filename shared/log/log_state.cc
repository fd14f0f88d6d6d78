#include "shared/log/log_state.h"

#include <algorithm>

namespace redoubt {
namespace {

void AdvanceByHeartbeat(LogState& state, const Record& record) {
  const Heartbeat heartbeat = DecodeHeartbeat(record);
  state.time = heartbeat.time;
  if (heartbeat.beat == Beat::kAlive) return;
  auto lineage = std::make_shared<Lineage>(*state.lineage);
  lineage->successor = heartbeat.successor;
  if (heartbeat.beat == Beat::kOpen) {
    if (lineage->epochs.size() == Lineage::kEpochsKept) lineage->epochs.erase(lineage->epochs.begin());
    lineage->epochs.push_back(
        {heartbeat.epoch, heartbeat.epoch_id, record.lsa, heartbeat.node, heartbeat.address});
  }
  state.lineage = std::move(lineage);
}

void AdvanceByCommit(LogState& state, const Commit& commit) {
  const Upheaval upheaval{state.commit.lsa, commit.lsa};
  const std::uint64_t bytes =
      state.in_transaction ? BytesBetween(std::max(state.transaction_start, state.commit.lsa), commit.lsa)
                           : 0;
  if (commit.kind != CommitKind::kCaptured) {
    state.upheavals[kGap] = upheaval;
  } else if (bytes >= std::clamp(state.commit.database_bytes() / 10, 256 * kKiB, kGiB)) {
    state.upheavals[kLargeChange] = upheaval;
  }
  state.commit = commit;
  state.time = commit.time;
  if (commit.kind == CommitKind::kRebased) state.base = commit.lsa;
  state.in_transaction = false;
}

void AdvanceBySegmentStart(LogState& state, const Record& record) {
  LogState stored = DecodeLogState(record.payload);
  stored.upheavals = state.upheavals;
  stored.transaction_start = state.transaction_start;
  state = std::move(stored);
}

void AdvanceByMembership(LogState& state, const Record& record) {
  ByteReader reader(record.payload);
  auto lineage = std::make_shared<Lineage>(*state.lineage);
  lineage->membership = TakeMembership(reader);
  state.lineage = std::move(lineage);
}

}  // namespace

const Epoch& Lineage::current() const {
  static const Epoch none;
  return epochs.empty() ? none : epochs.back();
}

EpochLsa Lineage::Position(Lsa lsa) const {
  const auto next = std::ranges::lower_bound(epochs, lsa, {}, &Epoch::start);
  return {epochs.empty() ? 0 : (next == epochs.begin() ? next : next - 1)->number, lsa};
}

std::optional<Lsa> Lineage::EndOfEpoch(std::uint32_t number) const {
  const auto found = std::ranges::find(epochs, number, &Epoch::number);
  if (found == epochs.end()) return std::nullopt;
  return found + 1 == epochs.end() ? Lsa::Max() : (found + 1)->start;
}

bool Lineage::Includes(EpochLsa position) const {
  const auto epoch = std::ranges::find(epochs, position.epoch, &Epoch::number);
  if (epoch == epochs.end()) return position.epoch > current().number;
  return epoch->start <= position.lsa && position.lsa <= *EndOfEpoch(position.epoch);
}

void LogState::Advance(const PackedRecord& record) {
  const RecordType type = record.type();
  if (sealed != (type == RecordType::kSegmentStart) ||
      (type == RecordType::kSeal && record.end.lsa.offset() != 0)) {
    throw Error(Fault::kDamaged, fmt::format("the log record at {} is out of place", ToString(record.lsa)));
  }
  switch (type) {
    case RecordType::kSegmentStart:
      AdvanceBySegmentStart(*this, Unpack(record));
      break;
    case RecordType::kSeal:
      break;
    case RecordType::kPageChange:
    case RecordType::kRowChange:
    case RecordType::kSchemaChange:
      if (!in_transaction) transaction_start = record.lsa;
      in_transaction = true;
      break;
    case RecordType::kCommit:
      AdvanceByCommit(*this, DecodeCommit(Unpack(record)));
      break;
    case RecordType::kAbort:
      in_transaction = false;
      break;
    case RecordType::kHeartbeat:
      AdvanceByHeartbeat(*this, Unpack(record));
      break;
    case RecordType::kMembership:
      AdvanceByMembership(*this, Unpack(record));
      break;
    default:
      throw Error(Fault::kRefused,
                  fmt::format("the log has a record of the unknown type {}", static_cast<int>(type)),
                  "a newer redoubt wrote it: upgrade this one");
  }
  sealed = type == RecordType::kSeal;
  end = record.end;
}

std::string EncodeLogState(const LogState& state) {
  std::string out;
  PutFixed(out, state.format);
  PutFixed(out, state.lineage->database_id);
  PutFixed<std::uint8_t>(out, state.in_transaction);
  PutTime(out, state.time);
  PutVarint(out, state.base.byte);
  PutVarint(out, state.commit.lsa.byte);
  if (state.commit.lsa != Lsa()) PutCommit(out, state.commit);
  PutVarint(out, state.lineage->epochs.size());
  for (const Epoch& epoch : state.lineage->epochs) {
    PutVarint(out, epoch.number);
    PutFixed(out, epoch.id);
    PutVarint(out, epoch.start.byte);
    PutCounted(out, epoch.primary);
    PutCounted(out, epoch.address);
  }
  PutCounted(out, state.lineage->successor);
  PutMembership(out, state.lineage->membership);
  return out;
}

LogState DecodeLogState(std::string_view bytes) {
  ByteReader reader(bytes);
  LogState state;
  state.format = reader.Fixed<std::uint32_t>();
  if (state.format == 0 || state.format > kLogFormatVersion) {
    throw Error(Fault::kRefused,
                fmt::format("the log has format {}, and this redoubt reads up to {}", state.format,
                            kLogFormatVersion),
                "upgrade redoubt");
  }
  auto lineage = std::make_shared<Lineage>();
  lineage->database_id = reader.Fixed<std::uint64_t>();
  state.in_transaction = reader.Fixed<std::uint8_t>() != 0;
  state.time = TakeTime(reader);
  state.base = {reader.Varint()};
  if (const Lsa lsa{reader.Varint()}; lsa != Lsa()) state.commit = TakeCommit(reader, lsa);
  const std::uint64_t count = reader.Varint();
  if (count > Lineage::kEpochsKept) throw Error(Fault::kDamaged, "a history has too many epochs");
  lineage->epochs.resize(count);
  for (Epoch& epoch : lineage->epochs) {
    epoch.number = reader.Varint<std::uint32_t>();
    epoch.id = reader.Fixed<std::uint64_t>();
    epoch.start = {reader.Varint()};
    epoch.primary = reader.Counted();
    epoch.address = reader.Counted();
  }
  lineage->successor = reader.Counted();
  lineage->membership = TakeMembership(reader);
  state.lineage = std::move(lineage);
  return state;
}

}  // namespace redoubt
