#include "daemon/monitoring/notices.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "shared/base/printed_command.h"
#include "shared/base/units.h"
#include "shared/log/lsa.h"

namespace redoubt {
namespace {

constexpr double kLagWorthTellingSeconds = 5;

std::string_view NameOf(const NodeView& node) { return node.name.empty() ? node.address : node.name; }
std::string Span(double seconds) { return FormatDuration(FromSeconds(seconds)); }

std::string CommandOn(const NodeView& node, std::string_view action, std::string_view operand = {}) {
  return DaemonCommand(action, node.address, node.database->name(), operand);
}

v1::Notice MakeNotice(const char* kind, const std::string& title, const std::string& text) {
  v1::Notice notice;
  notice.set_kind(kind);
  notice.set_title(title);
  notice.set_text(text);
  return notice;
}

// What the node that a follower takes its log from says of it.
struct Seen {
  const NodeView* source = nullptr;
  const v1::FollowerStatus* follower = nullptr;
};

// A follower that has moved on leaves a trace with its earlier source, so one that is connected counts first.
std::vector<Seen> FollowersSeen(std::span<const NodeView> nodes) {
  std::vector<Seen> all;
  for (const NodeView& node : nodes) {
    if (node.database == nullptr) continue;
    for (const v1::FollowerStatus& follower : node.database->followers()) {
      const auto known = std::ranges::find_if(all, [&](const Seen& each) {
        return each.follower->node() == follower.node() && each.follower->role() == follower.role();
      });
      const auto rank = [](const Seen& each) {
        return std::pair(each.follower->connected(), each.source->database->role() == "primary");
      };
      const Seen seen{&node, &follower};
      if (known == all.end()) {
        all.push_back(seen);
      } else if (rank(seen) > rank(*known)) {
        *known = seen;
      }
    }
  }
  return all;
}

class Review {
 public:
  explicit Review(std::span<const NodeView> nodes)
      : nodes_(nodes), primary_(FindPrimary(nodes)), seen_(FollowersSeen(nodes)) {}

  std::vector<v1::Notice> Run() {
    ReviewLeadership();
    for (const NodeView& node : nodes_) node.database != nullptr ? ReviewAnswer(node) : ReviewSilence(node);
    for (const Seen& seen : seen_) ReviewFollower(seen);
    for (const FollowerLag& lag : LagsOfFollowers(nodes_)) {
      if (lag.seconds - lag.delay_seconds < kLagWorthTellingSeconds) continue;
      Add("note", fmt::format("{} is {} behind", lag.name, Span(lag.seconds)),
          "Its readers do not see the commits of that time. Its chart shows at which stage they wait.");
    }
    const auto is_paused = [](const NodeView& node) {
      return node.database != nullptr && node.database->election().paused();
    };
    if (const auto paused = std::ranges::find_if(nodes_, is_paused); paused != nodes_.end())
      Add("note", "Automatic failover is paused",
          "Resume it with " + CommandOn(*paused, "failover resume") + ".");
    std::ranges::stable_partition(notices_, [](const v1::Notice& notice) { return notice.kind() == "bad"; });
    return std::move(notices_);
  }

 private:
  void Add(const char* kind, const std::string& title, const std::string& text) {
    notices_.push_back(MakeNotice(kind, title, text));
  }

  void ReviewLeadership() {
    std::vector<std::string_view> writable;
    for (const NodeView& node : nodes_) {
      if (node.database != nullptr && node.database->writable()) writable.push_back(NameOf(node));
    }
    if (writable.size() > 1) {
      Add("bad", fmt::format("{} all take writes", fmt::join(writable, " and ")),
          "Stop the application on all but one, and follow the runbook's section on split brain.");
    }
    // A node that has yet to find its role may well be the primary, and has its own problem to tell.
    const auto is_undecided = [](const NodeView& node) {
      return node.database != nullptr && node.database->role().empty();
    };
    if (primary_ == nullptr && std::ranges::none_of(nodes_, is_undecided)) ReviewMissingPrimary();
  }

  void ReviewMissingPrimary() {
    const NodeView* furthest = nullptr;
    const auto reach = [](const NodeView& node) {
      const std::string& flushed = node.database->flushed_lsa();
      return std::pair(node.database->epoch(), flushed.empty() ? Lsa() : ParseLsa(flushed).lsa);
    };
    for (const NodeView& node : nodes_) {
      if (node.database == nullptr) continue;
      if (node.database->connected() && node.database->healthy()) {
        return Add("note", "The primary cannot be asked from here",
                   fmt::format("{} still hears from it, so it is running.", Mention(NameOf(node))));
      }
      const bool fit = node.database->role() == "standby" && !node.database->applied_lsa().empty() &&
                       node.database->delay_seconds() == 0;
      if (fit && (furthest == nullptr || reach(node) > reach(*furthest))) furthest = &node;
    }
    if (furthest == nullptr) {
      return Add("bad", "The primary cannot be seen from here",
                 "Neither it nor a standby that could take its place answers. Open the dashboard of "
                 "another node.");
    }
    const v1::DatabaseStatus& standby = *furthest->database;
    std::string text = fmt::format("Start the daemon on {}.", Mention(standby.primary()));
    if (standby.has_election()) {
      text += standby.election().may_lead() ? " Otherwise a standby takes over by itself."
                                            : " The standbys say below why none takes over.";
    } else if (std::ranges::any_of(nodes_, [&](const NodeView& node) {
                 return node.database == nullptr && node.name != standby.primary() && IsMember(standby, node);
               })) {
      text += " Another member does not answer either, and may have been promoted, so find that out first.";
    } else {
      text += fmt::format(" Only if you have made sure that {} is down and stays down, run {}.",
                          Mention(standby.primary()), CommandOn(*furthest, "promote --force"));
    }
    Add("bad", "No primary answers", text);
  }

  static bool IsMember(const v1::DatabaseStatus& database, const NodeView& node) {
    return std::ranges::find(database.members(), node.name, &v1::MemberStatus::node) !=
           database.members().end();
  }

  void ReviewAnswer(const NodeView& node) {
    const v1::DatabaseStatus& database = *node.database;
    const std::string_view name = NameOf(node);
    if (!database.problem().empty()) Add("bad", fmt::format("{} has a problem", name), database.problem());
    if (!database.activity().empty()) Add("note", fmt::format("{} is at work", name), database.activity());
    if (&node == primary_ && database.healthy() && database.lag_seconds() >= kLagWorthTellingSeconds) {
      Add("note", fmt::format("Capture on {} is {} behind", name, Span(database.lag_seconds())),
          "The application's latest commits are not in the log yet.");
    }
    for (const std::string& folder : database.diverged()) {
      Add("note", fmt::format("{} set diverged commits aside", name),
          fmt::format("They are in `{}`. Replay those that you want, then delete the folder.",
                      Mention(folder)));
    }
  }

  void ReviewSilence(const NodeView& node) {
    const auto seen =
        std::ranges::find(seen_, node.name, [](const Seen& each) { return each.follower->node(); });
    const bool follows = seen != seen_.end() && seen->follower->connected();
    std::string text = fmt::format("{}.", node.error);
    if (follows) {
      text += fmt::format(" It still follows {}.", Mention(NameOf(*seen->source)));
    } else if (seen != seen_.end() && seen->source->database->primary() != node.name) {
      text += fmt::format(" Start it or, if it is gone for good, run {}.", Forgetting(*seen));
    }
    Add(follows ? "note" : "bad", fmt::format("{} does not answer", NameOf(node)), text);
  }

  void ReviewFollower(const Seen& seen) {
    const v1::FollowerStatus& follower = *seen.follower;
    const auto own = std::ranges::find(nodes_, follower.node(), &NodeView::name);
    const bool is_consumer = follower.role() == "consumer";
    const bool told =
        !is_consumer && own != nodes_.end() && (own->database == nullptr || !own->database->healthy());
    if (told) return;
    if (!follower.problem().empty()) {
      Add("bad", fmt::format("{} has a problem with {}", NameOf(*seen.source), follower.node()),
          follower.problem());
    } else if (!follower.connected() &&
               (is_consumer ? follower.lag_seconds() > Seconds(1h) : own == nodes_.end())) {
      Add(is_consumer ? "note" : "bad", fmt::format("{} is disconnected", follower.node()),
          fmt::format("Log is kept for it. If it is gone for good, run {}.", Forgetting(seen)));
    }
  }

  static std::string Forgetting(const Seen& seen) {
    return CommandOn(*seen.source, "forget", seen.follower->node());
  }

  const std::span<const NodeView> nodes_;
  const NodeView* const primary_;
  const std::vector<Seen> seen_;
  std::vector<v1::Notice> notices_;
};

}  // namespace

const NodeView* FindPrimary(std::span<const NodeView> nodes) {
  const NodeView* primary = nullptr;
  for (const NodeView& node : nodes) {
    if (node.database == nullptr || node.database->role() != "primary") continue;
    if (primary == nullptr || node.database->epoch() > primary->database->epoch()) primary = &node;
  }
  return primary;
}

std::vector<FollowerLag> LagsOfFollowers(std::span<const NodeView> nodes) {
  std::vector<FollowerLag> lags;
  for (const NodeView& node : nodes) {
    if (node.database != nullptr && node.database->role() != "primary" && !node.database->role().empty())
      lags.push_back({node.name, node.database->lag_seconds(), node.database->delay_seconds()});
  }
  for (const auto& [source, follower] : FollowersSeen(nodes)) {
    if (follower->role() == "consumer") continue;
    const auto own = std::ranges::find(lags, follower->node(), &FollowerLag::name);
    const auto answered = std::ranges::find(nodes, follower->node(), &NodeView::name);
    if (own != lags.end()) {
      // A source that has lost it knows only where it was.
      if (follower->connected()) own->seconds = std::max(own->seconds, follower->lag_seconds());
    } else if (answered == nodes.end() || answered->database == nullptr ||
               answered->database->role().empty()) {
      lags.push_back({follower->node(), follower->lag_seconds()});
    }
  }
  return lags;
}

std::vector<v1::Notice> FindNotices(std::span<const NodeView> nodes) { return Review(nodes).Run(); }

v1::Notice AllIsWell(std::span<const NodeView> nodes) {
  const std::vector<FollowerLag> lags = LagsOfFollowers(nodes);
  const double behind = lags.empty() ? 0 : std::ranges::max(lags, {}, &FollowerLag::seconds).seconds;
  const std::string followers =
      lags.empty() ? "no follower"
                   : fmt::format("{} follower{}, {}", lags.size(), lags.size() > 1 ? "s" : "",
                                 behind > 0 ? fmt::format("at most {} behind", Span(behind)) : "up to date");
  const NodeView* const primary = FindPrimary(nodes);
  return MakeNotice("good", "All is well",
                    primary == nullptr ? ""
                                       : fmt::format("{} is the primary, and has {}.",
                                                     Mention(NameOf(*primary)), followers));
}

}  // namespace redoubt
