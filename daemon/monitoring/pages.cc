#include "daemon/monitoring/pages.h"

#include "daemon/dashboard/assets.h"
#include "daemon/monitoring/checks.h"
#include "daemon/monitoring/cluster_status.h"
#include "daemon/monitoring/metrics.h"
#include "daemon/monitoring/overview.h"
#include "daemon/monitoring/status.h"
#include "shared/base/text.h"

namespace redoubt {
namespace {

constexpr Duration kCheckPatience = 1s;

bool IsCheck(const HttpRequest& request) {
  return request.path == "/health" || request.path == "/primary" || request.path == "/replica" ||
         request.path == "/proxy";
}

// A mistyped limit must not make a check pass.
void RequireKnownParameters(const HttpRequest& request) {
  for (const auto& [key, value] : request.parameters) {
    if (key == "database" || (request.path == "/replica" && (key == "lag" || key == "lsa"))) continue;
    throw Error(Fault::kUsage, "this check has no parameter " + key,
                "it takes database=NAME, and /replica also lag=5s and lsa=2/1043:512");
  }
}

// What a status cannot vouch for, the database is asked to prove.
HealthCheck ReplicaCheck(const Node& node, const HttpRequest& request) {
  std::optional<Duration> lag_max;
  std::optional<EpochLsa> lsa;
  if (request.parameters.contains("lag")) lag_max = ParseDuration(request.Parameter("lag"));
  if (request.parameters.contains("lsa")) lsa = ParseLsa(request.Parameter("lsa"));
  return [&node, lag_max, lsa, start = Now()](const v1::DatabaseStatus& database) -> Objection {
    if (Objection objection = CheckReplica(database, lag_max)) return objection;
    const auto await = [&](std::optional<EpochLsa> target, Duration patience) {
      return node.Database(database.name())->Await(target, start + patience - Now(), [] { return false; });
    };
    if (const auto shown = lsa ? await(lsa, kCheckPatience) : Outcome<EpochLsa>(); !shown)
      return shown.error();
    if (!lag_max || FromSeconds(database.lag_at_most_seconds()) + (Now() - start) <= *lag_max) return {};
    const Instant asked = Now();
    const Outcome<EpochLsa> head =
        await(std::nullopt, std::min(asked - start + *lag_max, 2 * kCheckPatience));
    // With a limit of 0 it must have had all that the primary then named.
    if (head && Now() - asked <= std::max<Duration>(*lag_max, 50ms)) return {};
    return fmt::format("it cannot show that it is within {}: {}", FormatDuration(*lag_max),
                       head ? "the primary's answer took longer" : head.error());
  };
}

// A proxy that holds requests for a moment is doing its job, and a balancer should stay with it.
Objection CheckProxy(const v1::NodeStatus& status) {
  if (!status.has_proxy()) return "this node has no --proxy\n";
  return status.proxy().problem().empty() ? Objection() : Printable(status.proxy().problem()) + '\n';
}

HttpReply AnswerCheck(const Node& node, const HttpRequest& request) {
  RequireKnownParameters(request);
  const HealthCheck check = request.path == "/health"    ? CheckHealthy
                            : request.path == "/primary" ? CheckPrimary
                                                         : ReplicaCheck(node, request);
  v1::StatusRequest asked;
  asked.set_database(request.Parameter("database"));
  asked.set_brief(true);
  try {
    if (request.parameters.contains("lsa")) node.Database(asked.database());  // An LSA is of one database.
    const v1::NodeStatus status = node.Status(asked);
    const Objection objection = request.path == "/proxy" ? CheckProxy(status) : CheckAll(status, check);
    return {objection ? 503U : 200U, objection.value_or("ok\n")};
  } catch (const Error& error) {
    return {503, Printable(error.what()) + '\n'};
  }
}

std::pair<WallTime, WallTime> SpanOf(const HttpRequest& request) {
  for (const auto& [key, value] : request.parameters) {
    if (key != "database" && key != "since" && key != "until")
      throw Error(Fault::kUsage, "/history has no parameter " + key, "it takes database, since and until");
  }
  const WallTime now = WallNow();
  const auto moment = [&](const std::string& name, WallTime otherwise) {
    return request.parameters.contains(name) ? ParseTime(request.Parameter(name), now) : otherwise;
  };
  const WallTime to = moment("until", now), from = moment("since", to - 1h);
  if (from >= to) throw Error(Fault::kUsage, "since is not before until", "try since=15m+ago");
  return {from, to};
}

HttpReply Json(const google::protobuf::Message& message) {
  return {200, ToJson(message), "application/json"};
}

HttpReply AnswerPage(const Node& node, const HttpRequest& request) {
  v1::StatusRequest asked;
  asked.set_database(request.Parameter("database"));
  const auto [from, to] = request.path == "/history" ? SpanOf(request) : std::pair<WallTime, WallTime>();
  try {
    if (request.path == "/status") return Json(node.Status(asked));
    if (request.path == "/cluster") return Json(GatherClusterStatus(node, asked.database()));
    if (request.path == "/overview") return Json(GatherOverview(node));
    if (request.path == "/history") return Json(GatherHistory(node, asked.database(), from, to));
    if (request.path == "/metrics")
      return {200, MetricsText(node.Status(asked)), "text/plain; version=0.0.4; charset=utf-8"};
  } catch (const Error& error) {
    return {error.fault() == Fault::kUsage ? 404U : 503U, Printable(error.what()) + '\n'};
  }
  if (const Asset* asset = FindAsset(request.path))
    return {200, std::string(asset->content), asset->content_type};
  return {404,
          "no such page; try /, /status, /history, /metrics, /health, /primary, /proxy or /replica?lag=5s\n"};
}

}  // namespace

HttpListener::Handler MonitoringPages(const Node& node) {
  const auto lane = [](const HttpRequest& request) {
    if (!IsCheck(request)) return Lane::kHttpPages;
    if (request.parameters.contains("lsa")) return Lane::kHttpWaits;
    return request.parameters.contains("lag") ? Lane::kHttpProofs : Lane::kHttpChecks;
  };
  const auto answer = [&node](const HttpRequest& request) -> HttpReply {
    try {
      return IsCheck(request) ? AnswerCheck(node, request) : AnswerPage(node, request);
    } catch (const Error& error) {
      return {400, Printable(error.what()) + '\n'};
    } catch (const std::exception& error) {
      return {500, Printable(error.what()) + '\n'};
    }
  };
  return {lane, answer};
}

}  // namespace redoubt
