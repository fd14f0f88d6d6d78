#include "shared/role/commands.h"

#include <fmt/format.h>

#include "redoubt/v1/admin.pb.h"
#include "shared/base/printed_command.h"
#include "shared/base/text.h"
#include "shared/upkeep/inspection.h"

namespace redoubt {

void Tell(Call& call, const std::string& text) {
  v1::Report report;
  report.set_text(EscapeInvalid(text));
  call.Write(report);
}

void TellProgress(Call& call, const std::string& text) {
  v1::Report report;
  report.set_text(EscapeInvalid(text));
  report.set_is_progress(true);
  call.Write(report);
}

std::string NotShownYet(EpochLsa target) {
  return fmt::format("this node does not show {} yet", ToString(target));
}

void RequireInHistory(const Lineage& lineage, EpochLsa target) {
  if (lineage.Includes(target)) return;
  throw Error(
      Fault::kFailed,
      fmt::format("{} is not in this node's history: that part of epoch {} was abandoned, or never was",
                  ToString(target), target.epoch),
      "see diverged/ on the node that was the primary");
}

std::string ObstacleToShowing(const Store& store, const Role& role, EpochLsa target) {
  const Lsa applied = role.Applied();
  if (std::string missing = role.MissingFile(); !missing.empty()) return missing;
  const LogState log = store.Summarize().log;
  if (log.end.lsa == Lsa() || log.lineage->current().number < target.epoch) return NotShownYet(target);
  RequireInHistory(*log.lineage, target);
  return std::min(applied, role.Settled()) >= target.lsa ? "" : NotShownYet(target);
}

void ServeVerify(const Upkeep::Context& context, Role& role, Call& call) {
  if (role.database() == nullptr)
    throw Error(Fault::kFailed, "this node has no database to verify yet",
                "wait until it is seeded or has resumed");
  ProgressMeter meter([&](const std::string& line) { TellProgress(call, line); });
  const Findings findings = Inspect(context.work, context.suspicions, *role.database(),
                                    [&](std::string_view what, std::uint64_t done, std::uint64_t total) {
                                      context.work.cancellation->ThrowIfCancelled();
                                      meter.Report(what, done, total);
                                    });

  const std::vector<std::string> errors = findings.Errors();
  if (errors.empty()) {
    context.work.journal.SetProblem("damage", "");
    return Tell(call, fmt::format("the database ({} pages, at {}), its log and its snapshots are sound",
                                  findings.commit.page_count, ToString(findings.commit.position())));
  }
  if (!findings.database.empty() && context.work.store.Summarize().is_primary)
    context.fail({Fault::kFailed, findings.database});
  for (const std::string& error : errors) Tell(call, error);
  context.suspicions.Raise();
  throw Error(Fault::kDamaged, "damage was found",
              fmt::format("the daemon now mends what it can, and {} says what is left", StatusCommandFor()));
}

}  // namespace redoubt
