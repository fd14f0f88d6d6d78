// What a standby takes from the archive: log that its source has lost, and before a promotion all that it
// lacks.
#include <fmt/format.h>

#include "replica/standby/archived_log.h"
#include "replica/standby/standby_role.h"

namespace redoubt {
namespace {

constexpr Duration kListingPatienceMax = 2min, kTakingPause = 1s;

}  // namespace

bool StandbyRole::CatchUpFromArchive(const Peer& source) {
  if (!options_.archive.in_use() || !applier_) return false;
  try {
    const auto archive =
        ArchivedLog::Find(work_, options_.archive, source.lineage().database_id, kListingPatienceMax);
    if (!archive || !archive->Extend(*log_, Fork(archive->lineage(), source.lineage()).value_or(Lsa()),
                                     [this] { applier_->ApplySoon(); }))
      return false;
  } catch (const Error& error) {
    work_.cancellation->ThrowIfCancelled();
    work_.journal.Note("archive", fmt::format("the archive gives no log to catch up with: {}", error.what()));
    return false;
  }
  work_.journal.Note("archive",
                     fmt::format("fetched from the archive the log that {} no longer has", source.name));
  return true;
}

std::optional<Ending> StandbyRole::TakeArchiveIfOrdered(const Orders& orders) {
  const Taking last = taking_.Get();
  const bool is_due = last.order != orders.take_archive || (!last.failure.empty() && Now() >= next_taking_);
  if (orders.take_archive == BootTime() || !is_due || !applier_) return std::nullopt;
  Taking taking{orders.take_archive};
  try {
    const auto archive =
        ArchivedLog::Find(work_, options_.archive, work_.store.control().database_id, listing_patience_);
    if (archive && orders.claims_epoch != 0) archive->Claim(orders.claims_epoch);
    if (std::optional<Ending> ending = archive ? TakeArchive(*archive, taking.end) : std::nullopt)
      return ending;
  } catch (const Error& error) {
    work_.cancellation->ThrowIfCancelled();
    taking.failure = error.what();
    next_taking_ = Now() + kTakingPause;
    listing_patience_ = std::min(2 * listing_patience_, kListingPatienceMax);
  }
  taking_.Exchange(std::move(taking));
  context_.news();
  return std::nullopt;
}

// The archive counts as a primary would whose log that is.
std::optional<Ending> StandbyRole::TakeArchive(const ArchivedLog& archive, Lsa& reach) {
  reach = archive.end();
  log_->Flush();
  const Kinship kinship = Compare(*log_->flushed().lineage, archive.lineage());
  if (kinship == Kinship::kOlder || (kinship == Kinship::kSame && Applied() >= reach)) return std::nullopt;
  if (kinship == Kinship::kRival) {
    throw Error(Fault::kRefused, fmt::format("another node has archived an epoch {} of its own",
                                             archive.lineage().current().number));
  }
  const auto [end, restorable_to] = archive.UsableFrom(applier_->state().commit.lsa);
  reach = restorable_to;
  if (kinship == Kinship::kSame && log_->flushed().end.lsa >= end && !stuck_ &&
      log_->flushed().base <= applier_->state().commit.lsa)
    return std::nullopt;

  upstream_.Drop();
  log_->Flush();
  const LogState own = log_->flushed();
  std::optional<Reseed> reseed = stuck_ ? reseed_ : std::nullopt;
  if (const Lsa fork = Fork(*own.lineage, archive.lineage()).value_or(Lsa()); fork < own.end.lsa) {
    reseed = ObstacleToRewind(work_, fork, true);
    if (!reseed) return RewindTo(fork, "the archive's later epoch does not have");
  }
  if (!reseed && archive.Extend(*log_, end, [this] { applier_->ApplySoon(); })) {
    work_.journal.Note("archive", fmt::format("fetched from the archive the commits up to {}",
                                              ToString(log_->flushed().commit.position())));
  }
  const LogState taken = log_->flushed();
  if (!reseed && taken.end.lsa < end)
    reseed = Reseed{"the archive's log does not continue this node's", true};
  if (!reseed && taken.base > applier_->state().commit.lsa && taken.base <= end)
    reseed = Reseed{"only a snapshot leads to the archive's last commit"};
  if (!reseed) return std::nullopt;
  reseed->diverged = reseed->diverged || taken.commit.lsa > end;
  return Ending{[reseed = *reseed, seed = archive.MakeSeed()](const Workspace& work, HeldFile& held) {
    PrepareReseed(work, held, reseed, *seed);
  }};
}

}  // namespace redoubt
