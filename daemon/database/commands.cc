#include "daemon/database/commands.h"

#include <fmt/format.h>

#include "applier/rows/text.h"
#include "daemon/database/inspection.h"
#include "redoubt/v1/admin.pb.h"
#include "shared/base/poll.h"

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

void ServeWait(const v1::WaitRequest& asked, Call& call, const Waiting& waiting) {
  const Duration timeout(asked.timeout_microseconds());
  std::optional<EpochLsa> target;
  if (!asked.lsa().empty()) target = ParseLsa(asked.lsa());

  std::string obstacle;
  const bool done = PollUntil(timeout, [&] {
    if (call.Ended()) throw Error(Fault::kCancelled, "the wait was interrupted");
    try {
      if (!target) target = waiting.head();
      const bool shown = waiting.shows(*target);
      obstacle = fmt::format("this node does not show {} yet", ToString(*target));
      return shown;
    } catch (const Error& error) {
      if (error.fault() != Fault::kUnreachable) throw;
      obstacle = error.what();
      return false;
    }
  });
  if (!done)
    throw Error(Fault::kFailed, fmt::format("timed out after {}: {}", FormatDuration(timeout), obstacle));
  Tell(call, ToString(*target));
}

bool Shows(const Site& site, const Role& role, EpochLsa target) {
  const Lsa applied = role.Applied();
  if (const std::string missing = role.MissingFile(); !missing.empty())
    throw Error(Fault::kUnreachable, missing);
  const auto lineage = site.store.RequireLog()->flushed().lineage;
  if (lineage->current().number < target.epoch) return false;
  if (lineage->Includes(target)) return applied >= target.lsa;
  throw Error(
      Fault::kFailed,
      fmt::format("{} is not in this node's history: that part of epoch {} was abandoned, or never was",
                  ToString(target), target.epoch),
      "see diverged/ on the node that was the primary");
}

void ServeVerify(Site& site, Role& role, Call& call) {
  if (role.database() == nullptr)
    throw Error(Fault::kFailed, "this node has no database to verify yet", "wait until it is seeded");
  ProgressMeter meter([&](const std::string& line) { TellProgress(call, line); });
  const std::shared_ptr<Cancellation> cancellation = site.cancellation();
  const Findings findings =
      Inspect(site, *role.database(), [&](std::string_view what, std::uint64_t done, std::uint64_t total) {
        cancellation->ThrowIfCancelled();
        meter.Report(what, done, total);
      });

  const std::vector<std::string> errors = findings.Errors();
  if (errors.empty()) {
    site.journal.SetProblem("damage", "");
    return Tell(call, fmt::format("the database ({} pages, at {}), its log and its snapshots are sound",
                                  findings.commit.page_count, ToString(findings.commit.position())));
  }
  for (const std::string& error : errors) Tell(call, error);
  site.damage_found.Notify();
  throw Error(Fault::kDamaged, "damage was found",
              "the daemon now mends what it can, and `redoubt status` says what is left");
}

}  // namespace redoubt
