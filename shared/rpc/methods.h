// Every method of proto/redoubt/v1: its name on the wire, its messages, and the right that a caller needs.
#pragma once

#include <string_view>
#include <tuple>

namespace redoubt {

namespace v1 {
class Announcement;
class ChangeBatch;
class ChangesRequest;
class FailoverRequest;
class FetchLogRequest;
class FollowMessage;
class ForgetRequest;
class Greeting;
class GroupReport;
class HeadReply;
class HeadRequest;
class HistoryRequest;
class LendRequest;
class ListenRequest;
class LogChunk;
class NodeHistory;
class NodeStatus;
class PromoteRequest;
class ReloadRequest;
class ReplicaBatch;
class ReplicateRequest;
class Report;
class SeedChunk;
class SeedRequest;
class StatusRequest;
class TunnelBytes;
class VerifyRequest;
class WaitRequest;
}  // namespace v1

enum class Right {
  kMonitor,   // See a node's status.
  kRead,      // Read rows, as a consumer or a table replica.
  kMember,    // Copy the log, and take part in a change of roles.
  kOperator,  // Give commands.
};

struct MethodInfo {
  std::string_view path;
  Right right = Right::kOperator;
};

template <typename RequestType, typename ReplyType>
struct Method : MethodInfo {
  using Request = RequestType;
  using Reply = ReplyType;

  constexpr explicit Method(std::string_view name, Right needed = Right::kOperator)
      : MethodInfo{name, needed} {}
};

namespace method {

using enum Right;
using namespace v1;

// clang-format off
inline constexpr Method<StatusRequest, NodeStatus>      kStatus   {"/redoubt.v1.Admin/Status",         kMonitor};
inline constexpr Method<HistoryRequest, NodeHistory>    kHistory  {"/redoubt.v1.Admin/History",        kMonitor};
inline constexpr Method<WaitRequest, Report>            kWait     {"/redoubt.v1.Admin/Wait",           kOperator};
inline constexpr Method<VerifyRequest, Report>          kVerify   {"/redoubt.v1.Admin/Verify",         kOperator};
inline constexpr Method<PromoteRequest, Report>         kPromote  {"/redoubt.v1.Admin/Promote",        kOperator};
inline constexpr Method<ForgetRequest, Report>          kForget   {"/redoubt.v1.Admin/Forget",         kOperator};
inline constexpr Method<ReloadRequest, Report>          kReload   {"/redoubt.v1.Admin/Reload",         kOperator};
inline constexpr Method<FailoverRequest, Report>        kFailover {"/redoubt.v1.Admin/Failover",       kOperator};
inline constexpr Method<LendRequest, Report>            kLend     {"/redoubt.v1.Admin/Lend",           kOperator};
inline constexpr Method<ChangesRequest, ChangeBatch>    kChanges  {"/redoubt.v1.Changes/Stream",       kRead};
inline constexpr Method<ReplicateRequest, ReplicaBatch> kReplicate{"/redoubt.v1.Changes/Replicate",    kRead};
inline constexpr Method<HeadRequest, HeadReply>         kHead     {"/redoubt.v1.Replication/Head",     kRead};
inline constexpr Method<Greeting, Greeting>             kGreet    {"/redoubt.v1.Replication/Greet",    kMember};
inline constexpr Method<SeedRequest, SeedChunk>         kSeed     {"/redoubt.v1.Replication/Seed",     kMember};
inline constexpr Method<FollowMessage, LogChunk>        kFollow   {"/redoubt.v1.Replication/Follow",   kMember};
inline constexpr Method<FetchLogRequest, LogChunk>      kFetchLog {"/redoubt.v1.Replication/FetchLog", kMember};
inline constexpr Method<GroupReport, GroupReport>       kExchange {"/redoubt.v1.Election/Exchange",    kMember};
inline constexpr Method<ListenRequest, Announcement>    kListen   {"/redoubt.v1.Proxy/Listen",         kMember};
inline constexpr Method<TunnelBytes, TunnelBytes>       kTunnel   {"/redoubt.v1.Proxy/Tunnel",         kMember};
// clang-format on

inline constexpr std::tuple kAll{kStatus,   kHistory,  kWait,      kVerify, kPromote, kForget, kReload,
                                 kFailover, kChanges,  kReplicate, kHead,   kGreet,   kSeed,   kFollow,
                                 kFetchLog, kExchange, kLend,      kListen, kTunnel};

}  // namespace method
}  // namespace redoubt
