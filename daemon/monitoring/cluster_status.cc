#include "daemon/monitoring/cluster_status.h"

#include "daemon/monitoring/notices.h"
#include "daemon/monitoring/survey.h"
#include "shared/rpc/message_text.h"

namespace redoubt {
namespace {

v1::NodeStatus BriefStatus(const Node& node) {
  v1::StatusRequest request;
  request.set_brief(true);
  v1::NodeStatus all = node.Status(request);
  if (all.databases().empty())
    throw Error(Fault::kUsage, "no database is served", "add one to the configuration");
  return all;
}

}  // namespace

v1::ClusterStatus GatherClusterStatus(const Node& node, const std::string& database) {
  v1::ClusterStatus cluster;
  const v1::NodeStatus all = BriefStatus(node);
  for (const v1::DatabaseStatus& each : all.databases()) {
    v1::ClusterStatus::Summary& summary = *cluster.add_databases();
    summary.set_name(each.name());
    summary.set_healthy(each.healthy());
  }
  v1::StatusRequest request;
  request.set_database(database.empty() ? all.databases(0).name() : database);
  std::vector<NodeView> views;
  const std::vector<SurveyedNode> nodes = SurveyCluster(node, request);
  for (const auto& [status, error] : nodes) {
    const NodeView& view = views.emplace_back(NodeView{
        status.node(), status.address(), status.databases().empty() ? nullptr : &status.databases(0), error});
    v1::ClusterStatus::Peer& peer = *cluster.add_peers();
    peer.set_node(status.node());
    peer.set_address(status.address());
    peer.set_error(error);
    if (view.database != nullptr) *peer.mutable_database() = *view.database;
  }
  for (v1::Notice& notice : FindNotices(views)) *cluster.add_notices() = std::move(notice);
  if (cluster.notices().empty()) *cluster.add_notices() = AllIsWell(views);
  MendText(cluster);
  return cluster;
}

v1::ClusterHistory GatherHistory(const Node& node, const std::string& database, WallTime from, WallTime to) {
  v1::StatusRequest survey;
  survey.set_database(database.empty() ? BriefStatus(node).databases(0).name() : database);
  survey.set_brief(true);
  v1::HistoryRequest request;
  request.set_database(survey.database());
  request.set_from_microseconds(from.time_since_epoch().count());
  request.set_to_microseconds(to.time_since_epoch().count());

  v1::ClusterHistory history;
  history.set_from(FormatTime(from));
  history.set_to(FormatTime(to));
  const std::vector<SurveyedNode> nodes = SurveyCluster(node, survey);
  request.set_now_microseconds(WallNow().time_since_epoch().count());
  std::vector<CallTo<method::kHistory>> calls(nodes.size());
  for (std::size_t at = 1; at < nodes.size(); ++at) {
    if (nodes[at].error.empty())
      calls[at] = node.context().connect(nodes[at].status.address())->Start(method::kHistory, request);
  }
  const Instant deadline = Now() + 2 * kPeerPatience;
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    v1::NodeHistory& past = *history.add_nodes();
    past.set_error(nodes[at].error);
    try {
      if (at == 0) node.Database(survey.database())->journal().Recall(request, past);
      if (calls[at]) calls[at]->Read(past, std::max<Duration>(deadline - Now(), 10ms));
    } catch (const Error& error) {
      past.set_error(error.what());
    }
    const v1::NodeStatus& status = nodes[at].status;
    past.set_node(status.node().empty() ? status.address() : status.node());
  }
  MendText(history);
  return history;
}

}  // namespace redoubt
