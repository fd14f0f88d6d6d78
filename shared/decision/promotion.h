// Where a run of `redoubt promote` has got to.
#pragma once

#include "shared/decision/report.h"

namespace redoubt {

struct PromotionRequest {
  bool force = false;
  bool partial = false;  // Force goes ahead though this node lacks some of the group's databases, or the
                         // archive's commits.
};

struct Promotion {
  enum class Stage {
    kGettingReady,
    kAskingAround,
    // A switchover.
    kChecking,
    kCatchingUp,
    kAskingForStepDown,
    kTakingOver,
    // Force, if that fails.
    kWatchingRival,
    kFetching,
    kForcing,

    kConcluding,
  };

  PromotionRequest request;
  BootTime started{};
  std::uint32_t openings_before = 0;
  std::uint32_t epoch_before = 0;  // The latest that this node knew of when the operator decided.

  Stage stage = Stage::kGettingReady;
  BootTime since{};  // When the stage began.
  // When the logs or the databases last moved on, and a sum of their positions.
  BootTime moved{};
  std::uint64_t position = 0;

  bool was_standby = false, undelayed = false, has_tried_archive = false;
  Handover asks = Handover::kNone;
  SharedReport primary;  // Its last answer.
  std::string primary_address;
  BootTime primary_heard{};
  int rounds = 0;                  // Of catching up.
  bool handed_over = false;        // The step-down came in answer to this promotion.
  std::uint32_t latest_epoch = 0;  // That any answer had.

  // What force found in each database, in the view's order, and what it has to tell.
  struct Found {
    Lsa commit;
    bool in_sync = false;
    std::string primary;
    bool archived = false;
  };
  std::vector<Found> found;
  std::vector<std::string> lines;
};

}  // namespace redoubt
