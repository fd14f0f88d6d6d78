#include "daemon/process/lending.h"

#include <absl/cleanup/cleanup.h>

#include "redoubt/v1/admin.pb.h"
#include "shared/base/logging.h"
#include "shared/base/poll.h"
#include "shared/base/printed_command.h"
#include "shared/role/commands.h"

namespace redoubt {
namespace {

class Lending {
 public:
  Lending(Node& node, Call& call) : node_(node), call_(call), databases_(node.DatabasesWithLogs()) {}

  void RequireWritable() const {
    const auto takes_writes = [](const auto& database) { return database->footing().takes_writes; };
    if (!databases_.empty() && PollUntil(2s, [&] { return std::ranges::all_of(databases_, takes_writes); }))
      return;
    throw Error(Fault::kRefused, fmt::format("{} is not a primary that takes writes", node_.context().name),
                fmt::format("run this on the primary's machine; {} shows which that is", StatusCommandFor()));
  }

  void Await(const auto& condition) const {
    PollUntil(Duration::max(), [&] {
      if (call_.Ended()) throw Error(Fault::kCancelled, "the command has gone");
      return condition();
    });
  }

  void Lend() {
    RequireWritable();
    for (const auto& database : databases_) epochs_.push_back(EpochOf(database->footing()));
    Ask(true);
    const auto follows = [](const auto& database) {
      const Footing footing = database->footing();
      return footing.lineage && !footing.primary;
    };
    PollUntil(1min, [&] { return IsLent() || call_.Ended() || std::ranges::any_of(databases_, follows); });
    if (!IsLent())
      throw Error(Fault::kFailed, "the daemon could not let go of the database", "see " + StatusCommandFor());
  }

  void Ask(bool lending) const {
    for (const auto& database : databases_) database->Lend(lending);
  }

  bool IsLent() const { return std::ranges::all_of(databases_, &ServedDatabase::IsLent); }

  void AwaitAcknowledgement() const {
    for (std::size_t i = 0; i < databases_.size(); ++i) {
      ServedDatabase& database = *databases_[i];
      Glimpse glimpse;
      std::uint64_t tenure = 0;
      Instant next_word = Now() + 5s;
      Await([&] {
        database.Look(glimpse);
        const Footing footing = database.footing();
        if (footing.lineage && (!footing.primary || EpochOf(footing) != epochs_[i])) throw Deposed();
        if (std::exchange(tenure, footing.tenure) != footing.tenure) glimpse = {};
        if (Now() >= next_word) {
          next_word = Now() + 30s;
          Report(database);
        }
        return glimpse.commit && footing.leads && *glimpse.commit <= footing.reach;
      });
    }
  }

  static Error Deposed() {
    return {Fault::kFailed, "this node has stopped being the primary, or its daemon is stopping",
            fmt::format("{} shows whether the changes were kept, or saved as diverged", StatusCommandFor())};
  }

 private:
  static std::uint64_t EpochOf(const Footing& footing) {
    return footing.lineage ? footing.lineage->current().id : 0;
  }

  void Report(ServedDatabase& database) const {
    if (!std::ranges::contains(node_.DatabasesWithLogs(), &database, &std::shared_ptr<ServedDatabase>::get))
      throw Deposed();
    v1::DatabaseStatus status;
    database.Describe(true, status);
    // With no role and no work under way, it has refused the file.
    if (!database.footing().lineage && status.activity().empty() && !status.healthy())
      throw Error(Fault::kFailed, status.problem());
    const std::string& reason = status.problem().empty() ? status.activity() : status.problem();
    TellProgress(call_, "waiting for the changes to be acknowledged" + (reason.empty() ? "" : ": " + reason));
  }

  Node& node_;
  Call& call_;
  const std::vector<std::shared_ptr<ServedDatabase>> databases_;
  std::vector<std::uint64_t> epochs_;
};

}  // namespace

void ServeLending(Node& node, Application& application, Call& call) {
  static std::mutex one_at_a_time;
  const std::unique_lock turn(one_at_a_time, std::try_to_lock);
  if (!turn)
    throw Error(Fault::kRefused, "another `redoubt run --exclusive` is under way", "wait for it to end");
  Lending lending(node, call);
  lending.RequireWritable();
  {
    application.DismissForLending(true);
    const absl::Cleanup resume = [&] {
      lending.Ask(false);
      application.DismissForLending(false);
    };
    lending.Await([&] { return !application.IsActive(); });
    lending.Lend();
    Say(Level::kInfo, {}, "let go of the databases, for `redoubt run --exclusive`");
    Tell(call, "");
    lending.Await([&] {
      if (!lending.IsLent()) throw Lending::Deposed();
      return call.ReadsDone();
    });
  }
  lending.AwaitAcknowledgement();
}

}  // namespace redoubt
