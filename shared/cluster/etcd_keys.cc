#include "shared/cluster/etcd_keys.h"

#include "etcd/etcd.pb.h"
#include "shared/base/units.h"
#include "shared/cluster/record_json.h"

namespace redoubt {
namespace {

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

EtcdKeys::EtcdKeys(const FailoverOptions& options, std::uint64_t group_id, Duration timeout)
    : options_(options), group_id_(group_id), client_(EtcdClient::For(options.etcd, timeout)) {}

ArbiterReply EtcdKeys::Exchange(const ArbiterRequest& request, const Copy& first) {
  etcd::Lease lease;
  if (request.kind == ArbiterRequest::Kind::kGrant) {
    lease = client_->GrantLease(options_.lease_ttl);
  } else if (request.kind == ArbiterRequest::Kind::kRenew) {
    lease = client_->RenewLease(request.lease);
  } else {
    return Transact(request, first);
  }
  return {.lease = lease.seconds() > 0 ? lease.id() : 0};
}

ArbiterReply EtcdKeys::Transact(const ArbiterRequest& request, const Copy& first) {
  const std::string record_key = KeyOf("record"), leader_key = KeyOf("leader"),
                    name_key = NameKey(first.name);
  const bool swap = request.kind == ArbiterRequest::Kind::kSwap;
  etcd::Transaction transaction;
  if (swap) {
    RequireValue(transaction, record_key, request.expected);
    if (request.only_if_vacant) RequireValue(transaction, leader_key, "");
    PutValue(transaction, record_key, EncodeLeaderRecord(group_id_, request.record));
    PutValue(transaction, leader_key, request.record.leader, request.lease);
    if (taken_name_ != first.name) {
      RequireValue(transaction, name_key, "");
      PutValue(transaction, name_key, IdText(first.database_id));
    }
  }
  for (const std::string& key : {record_key, leader_key, KeyOf("paused"), name_key}) {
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
  taken_name_ = name ? first.name : "";
  ArbiterState state{.stored = record ? record->value() : "", .paused = paused.has_value()};
  state.record =
      DecodeLeaderRecord(group_id_, state.stored);  // A malformed one is rebuilt like a missing one.
  state.unrelated = !state.record && name && name->value() != IdText(first.database_id);
  if (leader) state.leader_lease = leader->lease();
  return {.swapped = swap && outcome.held(), .state = state};
}

std::optional<std::uint64_t> EtcdKeys::SetPaused(bool paused) {
  etcd::Transaction transaction;
  if (paused) PutValue(transaction, KeyOf("paused"), FormatTime(WallNow()));
  if (!paused) transaction.add_then()->mutable_remove()->set_key(KeyOf("paused"));
  client_->OnAnyEndpoint([&] { client_->Transact(transaction); });
  return std::nullopt;
}

std::string EtcdKeys::AdviceOnNamesake(const std::string& database) const {
  return fmt::format(
      "in etcd, another database has this name; if this node lost its data, start it empty with --follow; if "
      "both are wanted, choose another --etcd-prefix; if the other is gone for good, delete the key {}",
      NameKey(database));
}

std::string EtcdKeys::NameKey(const std::string& database) const {
  return fmt::format("{}/names/{}", options_.etcd.prefix, database);
}

std::string EtcdKeys::KeyOf(std::string_view leaf) const {
  return fmt::format("{}/{}/{}", options_.etcd.prefix, IdText(group_id_), leaf);
}

}  // namespace redoubt
