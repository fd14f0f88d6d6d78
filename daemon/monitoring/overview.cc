#include "daemon/monitoring/overview.h"

#include <algorithm>
#include <unordered_map>

#include "daemon/monitoring/notices.h"
#include "daemon/monitoring/survey.h"
#include "shared/rpc/message_text.h"

namespace redoubt {
namespace {

// The answers of a survey, from which each database's own nodes are picked.
class Answers {
 public:
  explicit Answers(const std::vector<SurveyedNode>& nodes) : nodes_(nodes), databases_(nodes.size()) {
    for (std::size_t at = 0; at < nodes.size(); ++at) {
      for (const v1::DatabaseStatus& database : nodes[at].status.databases())
        databases_[at].emplace(database.name(), &database);
    }
  }

  std::vector<NodeView> NodesOf(const v1::DatabaseStatus& own) const {
    std::vector<NodeView> views;
    std::vector<bool> taken(nodes_.size());
    const auto take = [&](std::size_t at) {
      if (at == nodes_.size() || taken[at]) return;
      taken[at] = true;
      views.push_back(View(at, own.name()));
    };
    take(0);
    for (std::size_t next = 0; next < views.size(); ++next) {
      if (const v1::DatabaseStatus* const database = views[next].database) {
        ForEachNeighbour(*database, [&](const std::string& name, const std::string& address) {
          take(Find(name, address));
        });
      }
    }
    return views;
  }

 private:
  std::size_t Find(const std::string& name, const std::string& address) const {
    return std::ranges::find_if(nodes_,
                                [&](const SurveyedNode& node) {
                                  return !address.empty() && (node.status.address() == address ||
                                                              (!name.empty() && node.status.node() == name));
                                }) -
           nodes_.begin();
  }

  NodeView View(std::size_t at, const std::string& name) const {
    const auto& [status, error] = nodes_[at];
    NodeView view{status.node(), status.address(), nullptr, error};
    const auto found = databases_[at].find(name);
    if (found != databases_[at].end()) {
      view.database = found->second;
    } else if (status.databases_size() == 1) {
      view.database = &status.databases(0);  // A lone copy may have another name than its source.
    } else if (error.empty()) {
      view.error = "it does not serve this database";
    }
    return view;
  }

  const std::vector<SurveyedNode>& nodes_;
  std::vector<std::unordered_map<std::string_view, const v1::DatabaseStatus*>> databases_;
};

void Summarize(const std::vector<NodeView>& views, v1::Overview::Database& row) {
  const v1::DatabaseStatus& own = *views.front().database;
  row.set_name(own.name());
  row.set_group(own.group().name());
  row.set_role(own.role());
  if (const NodeView* const primary = FindPrimary(views)) row.set_primary(std::string(primary->name));
  const std::vector<FollowerLag> lags = LagsOfFollowers(views);
  row.set_followers(lags.size());
  row.set_lag_seconds(own.lag_seconds());
  for (const FollowerLag& each : lags) row.set_lag_seconds(std::max(row.lag_seconds(), each.seconds));
  for (v1::Notice& notice : FindNotices(views)) *row.add_notices() = std::move(notice);
}

}  // namespace

v1::Overview GatherOverview(const Node& node) {
  v1::StatusRequest request;
  request.set_brief(true);
  const std::vector<SurveyedNode> nodes = SurveyCluster(node, request);
  const Answers answers(nodes);
  v1::Overview overview;
  overview.set_node(node.context().name);
  for (const v1::DatabaseStatus& own : nodes.front().status.databases())
    Summarize(answers.NodesOf(own), *overview.add_databases());
  const auto rank = [](const v1::Overview::Database* row) {
    return row->notices().empty() ? 2 : row->notices(0).kind() == "bad" ? 0 : 1;
  };
  auto& rows = *overview.mutable_databases();
  std::stable_sort(rows.pointer_begin(), rows.pointer_end(),
                   [&](const auto* one, const auto* other) { return rank(one) < rank(other); });
  MendText(overview);
  return overview;
}

}  // namespace redoubt
