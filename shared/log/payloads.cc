#include "shared/log/payloads.h"

#include "shared/base/printed_command.h"

#include <algorithm>

namespace redoubt {
namespace {

template <typename Enum>
Enum TakeEnum(ByteReader& reader, Enum last) {
  const auto value = reader.Fixed<std::uint8_t>();
  if (value > static_cast<std::uint8_t>(last)) throw Error(Fault::kDamaged, "a record is of an unknown kind");
  return static_cast<Enum>(value);
}

// The first byte of a membership. Those with "Has" say that a field follows the members.
constexpr std::uint8_t kSync = 1, kElects = 2, kHasMinInSync = 4, kHasGroup = 8, kByBucket = 16,
                       kArchived = 32;

void PutGrouping(std::string& out, const Grouping& group) {
  PutFixed(out, group.id);
  PutVarint(out, group.generation);
  PutCounted(out, group.name);
  PutVarint(out, group.size);
  PutFixed(out, group.digest);
  PutVarint(out, group.databases.size());
  for (const std::string& name : group.databases) PutCounted(out, name);
}

Grouping TakeGrouping(ByteReader& reader) {
  Grouping group{.id = reader.Fixed<std::uint64_t>(),
                 .generation = reader.Varint(),
                 .name = std::string(reader.Counted()),
                 .size = reader.Varint(),
                 .digest = reader.Fixed<std::uint64_t>()};
  const std::uint64_t names = reader.Varint();
  if (names > Grouping::kNamesKept) throw Error(Fault::kDamaged, "a group has too many names");
  group.databases.resize(names);
  for (std::string& name : group.databases) name = reader.Counted();
  return group;
}

}  // namespace

void PutPosition(std::string& out, EpochLsa position) {
  PutVarint(out, position.epoch);
  PutVarint(out, position.lsa.byte);
}

EpochLsa TakePosition(ByteReader& reader) { return {reader.Varint<std::uint32_t>(), {reader.Varint()}}; }

void PutTime(std::string& out, WallTime time) {
  PutVarint(out, std::max(time, WallTime()).time_since_epoch().count());
}

WallTime TakeTime(ByteReader& reader) {
  const std::uint64_t microseconds = reader.Varint();
  if (microseconds >> 60 != 0) throw Error(Fault::kDamaged, "a time in a record is out of range");
  return WallTime(Duration(microseconds));
}

void PutCommit(std::string& out, const Commit& commit) {
  PutFixed(out, static_cast<std::uint8_t>(commit.kind));
  PutVarint(out, commit.epoch);
  PutTime(out, commit.time);
  PutVarint(out, commit.page_size);
  PutVarint(out, commit.page_count);
  PutFixed(out, commit.checksum);
  PutFixed(out, commit.wal_salts);
  PutVarint(out, commit.wal_frame);
}

Commit TakeCommit(ByteReader& reader, Lsa lsa) {
  Commit commit{.lsa = lsa};
  commit.kind = TakeEnum(reader, CommitKind::kRebased);
  commit.epoch = reader.Varint<std::uint32_t>();
  commit.time = TakeTime(reader);
  commit.page_size = reader.Varint<std::uint32_t>();
  commit.page_count = reader.Varint<PageNumber>();
  commit.checksum = reader.Fixed<std::uint64_t>();
  commit.wal_salts = reader.Fixed<std::uint64_t>();
  commit.wal_frame = reader.Varint<std::uint32_t>();
  if (!std::has_single_bit(commit.page_size) || commit.page_size < kPageSizeMin ||
      commit.page_size > kPageSizeMax) {
    throw Error(Fault::kDamaged, fmt::format("a commit has the impossible page size {}", commit.page_size));
  }
  return commit;
}

Commit DecodeCommit(const Record& record) {
  ByteReader reader(record.payload);
  return TakeCommit(reader, record.end.lsa);
}

std::string EncodeHeartbeat(const Heartbeat& heartbeat) {
  std::string out;
  PutFixed(out, static_cast<std::uint8_t>(heartbeat.beat));
  PutTime(out, heartbeat.time);
  PutVarint(out, heartbeat.epoch);
  PutFixed(out, heartbeat.epoch_id);
  PutCounted(out, heartbeat.node);
  PutCounted(out, heartbeat.address);
  PutCounted(out, heartbeat.successor);
  return out;
}

Heartbeat DecodeHeartbeat(const Record& record) {
  ByteReader reader(record.payload);
  Heartbeat heartbeat;
  heartbeat.beat = TakeEnum(reader, Beat::kStepDown);
  heartbeat.time = TakeTime(reader);
  heartbeat.epoch = reader.Varint<std::uint32_t>();
  heartbeat.epoch_id = reader.Fixed<std::uint64_t>();
  heartbeat.node = reader.Counted();
  heartbeat.address = reader.Counted();
  heartbeat.successor = reader.Counted();
  return heartbeat;
}

const Member* Membership::Find(std::string_view name) const {
  const auto found = std::ranges::find(members, name, &Member::name);
  return found == members.end() ? nullptr : &*found;
}

void Membership::Set(const Member& member) {
  const auto found = std::ranges::find(members, member.name, &Member::name);
  if (found != members.end()) {
    *found = member;
  } else if (members.size() < kMembersMax) {
    members.push_back(member);
  } else {
    throw Error(Fault::kRefused, fmt::format("the database already has {} members", kMembersMax),
                fmt::format("forget those that are gone, which {} lists", StatusCommandFor()));
  }
}

void PutMembership(std::string& out, const Membership& membership) {
  PutFixed<std::uint8_t>(
      out, (membership.sync ? kSync : 0) | (membership.elects ? kElects : 0) |
               (membership.min_in_sync ? kHasMinInSync : 0) | (membership.group.id != 0 ? kHasGroup : 0) |
               (membership.by_bucket ? kByBucket : 0) | (membership.archived ? kArchived : 0));
  PutVarint(out, membership.members.size());
  for (const Member& member : membership.members) {
    PutCounted(out, member.name);
    PutCounted(out, member.address);
    PutFixed(out, member.incarnation);
    PutFixed<std::uint8_t>(out, member.in_sync);
  }
  if (membership.min_in_sync) PutVarint(out, *membership.min_in_sync);
  if (membership.group.id != 0) PutGrouping(out, membership.group);
}

Membership TakeMembership(ByteReader& reader) {
  const auto modes = reader.Fixed<std::uint8_t>();
  Membership membership{.sync = (modes & kSync) != 0,
                        .elects = (modes & kElects) != 0,
                        .by_bucket = (modes & kByBucket) != 0,
                        .archived = (modes & kArchived) != 0};
  const std::uint64_t count = reader.Varint();
  if (count > kMembersMax) throw Error(Fault::kDamaged, "a membership record has too many members");
  membership.members.resize(count);
  for (Member& member : membership.members) {
    member.name = reader.Counted();
    member.address = reader.Counted();
    member.incarnation = reader.Fixed<std::uint64_t>();
    member.in_sync = reader.Fixed<std::uint8_t>() != 0;
  }
  if ((modes & kHasMinInSync) != 0) membership.min_in_sync = reader.Varint<unsigned>();
  if ((modes & kHasGroup) != 0) membership.group = TakeGrouping(reader);
  return membership;
}

}  // namespace redoubt
