// A group's record as an arbiter stores it. Identities are hexadecimal text, since readers of JSON round
// large numbers.
//
//   {"version": 7, "epoch": 2, "leader": MEMBER, "in_sync": [MEMBER, ...], "databases": [SEAT, ...]}
//   MEMBER: {"node": "a", "address": "a:7420", "incarnation": ID}
//   SEAT:   {"id": ID, "epoch": 2, "incarnation": ID of the leader's copy, "in_sync": [MEMBER, ...]}
//
// "databases" is left out if the group is one database with the group's id. Otherwise the rest only sums it
// up. A seat, or a record without "databases", has "archived": LSA while the archive is its second copy.
#pragma once

#include "shared/decision/record.h"

namespace redoubt {

std::string IdText(std::uint64_t id);

std::string EncodeLeaderRecord(std::uint64_t group_id, const LeaderRecord& record);
// Nothing if it is malformed.
std::optional<LeaderRecord> DecodeLeaderRecord(std::uint64_t group_id, const std::string& text);

}  // namespace redoubt
