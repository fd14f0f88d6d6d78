// What a decision asks of the node. Roles only carry it out.
#pragma once

#include "shared/base/error.h"
#include "shared/decision/record.h"
#include "shared/store/control.h"

namespace redoubt {

// What a primary may do. It takes effect at once.
struct Claim {
  // What guarded writes do: go ahead, wait to begin, or fail.
  enum class Gate { kAllow, kPause, kRefuse };

  std::uint64_t epoch_id = 0;  // It holds for no other epoch.
  BootTime until{};            // The node claims nothing from then on.
  Gate gate = Gate::kPause;
  // A commit is acknowledged once all of these have flushed it. With no list, none is.
  std::optional<Members> wait_for;
  Members in_sync;
  // If set, the archive is waited for too, and only commits up to here are acknowledged.
  std::optional<Lsa> archived;
  bool archive_in_sync = false;
  bool needs_archive = false;     // Each commit is to go up at once.
  BootTime survey_since{};        // The archive is to be looked at, unless that was done since then.
  bool has_asked_around = false;  // Every member has been called once.
  bool contested = false;  // Another node's data may be the right one, so this log's end means nothing.

  // How many places besides the primary are known to have each acknowledged commit.
  std::size_t copies() const { return in_sync.empty() && archive_in_sync ? 1 : in_sync.size(); }
};

// The state that a database should get into. Carrying them out may take long, and newer orders replace them.
struct Orders {
  enum class Move {
    kStay,
    kUnfence,
    kFindGap,  // Between two write transactions.
    kFence,
    kStepDown,  // For `successor`.
    kYield,     // To `successor`, who leads `epoch`.
    kOpen,      // `epoch`, with `membership`, once all of the log is applied.
    kDisown,    // This data directory is a copy of another node's.
  };
  // Whom a standby follows.
  enum class Source { kUsual, kFurthest, kNone };

  Move move = Move::kStay;
  std::uint64_t epoch_id = 0;  // The epoch that a primary's move, and its `membership`, are meant for.
  std::uint32_t epoch = 0;
  std::string successor;
  std::string_view cause;                // Of an opening, for the journal.
  std::optional<Membership> membership;  // To be logged.

  Pledge pledge;
  Source source = Source::kUsual;
  bool undelayed = false;
  bool dismisses_application = false;  // It is to finish its requests and stop, and to stay stopped.
  // If set, a standby lists the archive and takes what that has beyond its own log. Each value asks anew.
  BootTime take_archive{};
  std::uint32_t claims_epoch = 0;  // If set, it also leaves word there that it has won this epoch.
  std::string leader_address;      // Of a primary that this node has heard of, and does not follow yet.

  friend bool operator==(const Orders&, const Orders&) = default;
};

struct DatabaseDecision {
  std::optional<Claim> claim;  // With none, the last one stands.
  Orders orders;
};

// How `redoubt promote` ends.
struct PromotionOutcome {
  std::vector<std::string> lines;
  std::optional<Error> error;
  std::uint64_t culprit = 0;  // If set, the id of a database whose problem explains the error.
  bool took_over = false;     // Some database was a standby here before.
};

struct Note {
  std::string_view kind;
  std::string text;
};

struct Decision {
  std::vector<DatabaseDecision> databases;  // In the view's order.

  // These go out only once the claims are in force.
  std::optional<ArbiterRequest> request;
  std::vector<std::string> polls;  // Addresses.

  std::vector<Note> notes;
  std::vector<std::string> promotion_progress;
  std::optional<PromotionOutcome> promotion_outcome;

  Duration wake_after = 1min;

  void WakeWithin(Duration delay) { wake_after = std::min(wake_after, delay); }
};

}  // namespace redoubt
