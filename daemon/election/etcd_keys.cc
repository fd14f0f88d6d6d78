#include "daemon/election/etcd_keys.h"

#include <nlohmann/json.hpp>

#include "etcd/etcd.pb.h"

namespace redoubt {
namespace {

// Identities are text, since readers of JSON round large numbers.
std::string IdText(std::uint64_t id) { return fmt::format("{:016x}", id); }
std::uint64_t IdValue(const std::string& text) { return std::strtoull(text.c_str(), nullptr, 16); }

nlohmann::json MemberJson(const Member& member) {
  return {{"node", member.name}, {"address", member.address}, {"incarnation", IdText(member.incarnation)}};
}

Member MemberFromJson(const nlohmann::json& json) {
  return {
      .name = json.at("node"), .address = json.at("address"), .incarnation = IdValue(json.at("incarnation"))};
}

std::string EncodeLeaderRecord(const LeaderRecord& record) {
  nlohmann::json in_sync = nlohmann::json::array();
  for (const Member& member : record.in_sync) in_sync.push_back(MemberJson(member));
  return nlohmann::json{{"version", record.version},
                        {"epoch", record.epoch},
                        {"leader", MemberJson(record.leader)},
                        {"in_sync", in_sync}}
      .dump();
}

std::optional<LeaderRecord> DecodeLeaderRecord(std::uint64_t database_id, const std::string& text) {
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    LeaderRecord record{database_id, json.at("version"), json.at("epoch"), MemberFromJson(json.at("leader"))};
    for (const nlohmann::json& member : json.at("in_sync")) record.in_sync.push_back(MemberFromJson(member));
    return record;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;  // It is rebuilt like a missing one.
  }
}

// An empty value stands for a missing key.
void RequireValue(etcd::Transaction& transaction, const std::string& key, const std::string& value) {
  etcd::Condition& condition = *transaction.add_conditions();
  condition.set_key(key);
  if (value.empty()) return condition.set_version(0);
  condition.set_target(etcd::Condition::VALUE);
  condition.set_value(value);
}

void PutValue(etcd::Transaction& transaction, const std::string& key, const std::string& value,
              std::int64_t lease = 0) {
  etcd::Put& put = *transaction.add_then()->mutable_put();
  put.set_key(key);
  put.set_value(value);
  put.set_lease(lease);
}

}  // namespace

EtcdKeys::EtcdKeys(const EtcdOptions& options, std::string database, Duration timeout)
    : options_(options), database_(std::move(database)), client_(EtcdClient::For(options, timeout)) {}

EtcdReply EtcdKeys::Exchange(std::uint64_t database_id, const EtcdRequest& request) {
  etcd::Lease lease;
  if (request.kind == EtcdRequest::Kind::kGrant) {
    lease = client_->GrantLease(options_.lease_ttl);
  } else if (request.kind == EtcdRequest::Kind::kRenew) {
    lease = client_->RenewLease(request.lease);
  } else {
    return Transact(database_id, request);
  }
  return {.lease = lease.seconds() > 0 ? lease.id() : 0};
}

EtcdReply EtcdKeys::Transact(std::uint64_t database_id, const EtcdRequest& request) {
  const std::string record_key = KeyOf(database_id, "record"), leader_key = KeyOf(database_id, "leader");
  const bool swap = request.kind == EtcdRequest::Kind::kSwap;
  etcd::Transaction transaction;
  if (swap) {
    RequireValue(transaction, record_key, request.expected);
    if (request.only_if_vacant) RequireValue(transaction, leader_key, "");
    PutValue(transaction, record_key, EncodeLeaderRecord(request.record));
    PutValue(transaction, leader_key, request.record.leader.name, request.lease);
    if (!name_taken_) {
      RequireValue(transaction, NameKey(), "");
      PutValue(transaction, NameKey(), IdText(database_id));
    }
  }
  for (const std::string& key : {record_key, leader_key, KeyOf(database_id, "paused"), NameKey()}) {
    transaction.add_then()->mutable_get()->set_key(key);
    transaction.add_otherwise()->mutable_get()->set_key(key);
  }
  const etcd::Outcome outcome = client_->Transact(transaction);

  std::vector<std::optional<etcd::Entry>> entries;
  for (const etcd::Result& result : outcome.results()) {
    if (!result.has_get()) continue;
    entries.push_back(result.get().entries().empty() ? std::nullopt : std::optional(result.get().entries(0)));
  }
  if (entries.size() != 4)
    throw Error(Fault::kDamaged, "etcd's reply is incomplete", "check that --etcd names etcd");
  const auto &record = entries[0], &leader = entries[1], &paused = entries[2], &name = entries[3];
  name_taken_ = name.has_value();
  EtcdState state{.stored = record ? record->value() : "", .paused = paused.has_value()};
  state.record = DecodeLeaderRecord(database_id, state.stored);
  if (!state.record && name && name->value() != IdText(database_id)) {
    state.record = LeaderRecord{.database_id = IdValue(name->value())};
  }
  if (leader) state.leader_lease = leader->lease();
  return {.swapped = swap && outcome.held(), .state = state};
}

EtcdState EtcdKeys::Read(std::uint64_t database_id) {
  EtcdState state;
  client_->OnAnyEndpoint([&] { state = Transact(database_id, {}).state; });
  return state;
}

void EtcdKeys::SetPaused(std::uint64_t database_id, bool paused) {
  etcd::Transaction transaction;
  if (paused) PutValue(transaction, KeyOf(database_id, "paused"), FormatTime(WallNow()));
  if (!paused) transaction.add_then()->mutable_remove()->set_key(KeyOf(database_id, "paused"));
  client_->OnAnyEndpoint([&] { client_->Transact(transaction); });
}

std::string EtcdKeys::NameKey() const { return fmt::format("{}/names/{}", options_.prefix, database_); }

std::string EtcdKeys::KeyOf(std::uint64_t database_id, std::string_view leaf) const {
  return fmt::format("{}/{}/{}", options_.prefix, IdText(database_id), leaf);
}

}  // namespace redoubt
