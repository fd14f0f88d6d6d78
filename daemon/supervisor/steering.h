#pragma once

#include "daemon/supervisor/open_database.h"
#include "shared/cluster/governed.h"
#include "shared/role/served_database.h"

namespace redoubt {

// The way from a database to whichever group it is in. Thread-safe.
class NewsLine {
 public:
  void Connect(Waker group) { group_->Exchange(std::move(group)); }
  Waker waker() const {
    return Waker([group = group_] { group->Get()(); });
  }

 private:
  const std::shared_ptr<Guarded<Waker>> group_ = std::make_shared<Guarded<Waker>>();
};

// Shows a database to its group, and keeps the group's orders for the supervisor's next turn. Thread-safe.
class Steering : public Governed {
 public:
  struct Hooks {
    std::function<std::shared_ptr<Role>()> role;  // Null between two roles.
    std::function<std::string()> problem;
    Waker wake;
    const DatabaseHooks& daemon;
  };
  struct Turn {
    Orders orders;
    std::uint64_t number = 0;
  };

  Steering(const DatabaseOptions& options, OpenDatabase& database, Journal& journal, NewsLine news,
           Hooks hooks);

  Turn BeginTurn() const;
  // The orders once the group has called every member, or after a moment.
  Orders AwaitFirstWord() const;
  // The role has carried those orders out, as far as it can. True the first time.
  bool EndTurn(const Turn& turn);

  void ReportTo(Waker news) override { news_.Connect(std::move(news)); }
  DatabaseView View() override;
  void Obey(const DatabaseDecision& decision) override;
  void Note(std::string_view kind, const std::string& text) override { journal_.Note(kind, text); }
  bool Strays(const std::string& node, const Copy& copy) override;
  bool ForgetFollower(const std::string& name) override;
  std::string Problem() const override { return hooks_.problem(); }
  const Path& path() const override { return options_.path; }

 private:
  const DatabaseOptions& options_;
  OpenDatabase& database_;
  Journal& journal_;
  NewsLine news_;
  const Hooks hooks_;

  mutable std::mutex mutex_;
  Turn latest_;
  std::uint64_t obeyed_ = 0;
  std::uint64_t confirmed_epoch_ = 0;
  bool leads_ = false, has_asked_around_ = false;
  std::map<std::string, LogPoint> matched_;  // Each node's end, when it was last found in this log.
};

}  // namespace redoubt
