#include "shared/cluster/record_json.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace redoubt {
namespace {

using nlohmann::json;

std::uint64_t IdValue(const std::string& text) { return std::strtoull(text.c_str(), nullptr, 16); }

json MemberJson(const Member& member) {
  return {{"node", member.name}, {"address", member.address}, {"incarnation", IdText(member.incarnation)}};
}

Member MemberFrom(const json& member) {
  return {.name = member.at("node"),
          .address = member.at("address"),
          .incarnation = IdValue(member.at("incarnation"))};
}

json MembersJson(const Members& members) {
  json list = json::array();
  for (const Member& member : members) list.push_back(MemberJson(member));
  return list;
}

Members MembersFrom(const json& list) {
  Members members;
  for (const json& member : list) members.push_back(MemberFrom(member));
  return members;
}

void PutArchived(const Seat& seat, json& text) {
  if (seat.archived != Lsa()) text["archived"] = IdText(seat.archived.byte);
}

Lsa ArchivedFrom(const json& text) { return {IdValue(text.value("archived", ""))}; }

}  // namespace

std::string IdText(std::uint64_t id) { return fmt::format("{:016x}", id); }

std::string EncodeLeaderRecord(std::uint64_t group_id, const LeaderRecord& record) {
  const Seat& first = record.seats.front();
  json text{{"version", record.version},
            {"epoch", record.epoch()},
            {"leader", MemberJson({record.leader, record.address, first.leader_incarnation})},
            {"in_sync", MembersJson(record.InSync())}};
  if (record.seats.size() == 1 && first.database_id == group_id) {
    PutArchived(first, text);
    return text.dump();
  }
  for (const Seat& seat : record.seats) {
    text["databases"].push_back({{"id", IdText(seat.database_id)},
                                 {"epoch", seat.epoch},
                                 {"incarnation", IdText(seat.leader_incarnation)},
                                 {"in_sync", MembersJson(seat.in_sync)}});
    PutArchived(seat, text["databases"].back());
  }
  return text.dump();
}

std::optional<LeaderRecord> DecodeLeaderRecord(std::uint64_t group_id, const std::string& text) {
  try {
    const json stored = json::parse(text);
    const Member leader = MemberFrom(stored.at("leader"));
    LeaderRecord record{stored.at("version"), leader.name, leader.address};
    for (const json& seat : stored.value("databases", json::array())) {
      record.seats.push_back({IdValue(seat.at("id")), seat.at("epoch"), IdValue(seat.at("incarnation")),
                              MembersFrom(seat.at("in_sync")), ArchivedFrom(seat)});
    }
    if (record.seats.empty())
      record.seats = {{group_id, stored.at("epoch"), leader.incarnation, MembersFrom(stored.at("in_sync")),
                       ArchivedFrom(stored)}};
    std::ranges::sort(record.seats, {}, &Seat::database_id);
    return record;
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

}  // namespace redoubt
