// A model of a primary's archiver, and of how a standby takes the archive's log.
#include <utility>

#include "simulated_node.h"

namespace redoubt::simulation {

void Node::TendArchive(int database) {
  if (world_.archives.empty() || process_->roles[database].asks_store || log(database) == nullptr ||
      !working_[database])
    return;
  primary(database) ? WriteToArchive(database) : TakeArchive(database);
}

void Node::AskStore(int database, const std::function<Action()>& at_store, const Action& on_silence) {
  process_->roles[database].asks_store = true;
  const auto finish = [this, database, run = run_, done = std::make_shared<bool>()](const Action& action) {
    if (std::exchange(*done, true)) return;
    RunWhenAwake(run, [this, database, action] {
      process_->roles[database].asks_store = false;
      action();
      Notify(database);
    });
  };
  world_.timeline.After(World::kTtl, [finish, on_silence] { finish(on_silence); });
  const int store = world_.mode == Mode::kBucket ? Network::kArbiter : Network::kStore;
  // An upload can be slower than a whole election.
  world_.timeline.After(world_.timeline.Chance(3) ? world_.timeline.UpTo(World::kTtl) : 0us, [=, this] {
    world_.network.Send(host_, store, [=, this] {
      if (store == Network::kArbiter && !world_.arbiter.running()) return;
      world_.network.Send(store, host_, [finish, reply = at_store()] { finish(reply); });
    });
  });
}

void Node::WriteToArchive(int database) {
  const Role& role = process_->roles[database];
  const LogRecord* const flushed = FlushedLog(database);
  const std::uint64_t epoch_id = flushed->epoch().id;
  Archive& archive = world_.archives[database];
  const auto writer = [this, database] { return &process_->roles[database].writer; };
  const Action fail = [writer] { writer()->fails = true; };
  if (role.writer.epoch_id != epoch_id || role.writer.surveyed < role.archive_claim.survey_since) {
    const auto survey = [=, this, &archive, start = Clock()]() -> Action {
      return [=, this, head = archive.Head(), claimed = archive.claimed_epoch > flushed->epoch().number] {
        const bool conflict = head != nullptr && head->epoch().number >= flushed->epoch().number &&
                              !Contains(log(database), head);
        *writer() = {epoch_id, writer()->epoch_id == epoch_id ? writer()->uploaded : 0, start, conflict,
                     claimed};
      };
    };
    return AskStore(database, survey, fail);
  }
  if (role.writer.conflict || role.writer.uploaded >= flushed->length) return;
  const auto upload = [=, &archive]() -> Action {
    archive.Put(flushed);
    return [=] {
      writer()->uploaded = flushed->length;
      writer()->fails = false;
    };
  };
  AskStore(database, upload, fail);
}

void Node::TakeArchive(int database) {
  const Role& role = process_->roles[database];
  const BootTime order = role.orders.take_archive;
  if (order == BootTime() || (role.taking.order == order && role.taking.failure.empty())) return;
  const Action fail = [=, this] {
    process_->roles[database].taking = {.order = order, .failure = "it fails"};
  };
  const auto list = [=, this, claim = role.orders.claims_epoch]() -> Action {
    world_.archives[database].claimed_epoch = std::max(world_.archives[database].claimed_epoch, claim);
    const LogRecord* const head = world_.archives[database].Head();
    return [=, this, tie = world_.archives[database].HasTie()] {
      if (primary(database) || !working_[database]) return;
      const Epoch& own = log(database)->epoch();
      if (tie || (head != nullptr && head->epoch().number == own.number && head->epoch().id != own.id))
        return fail();
      if (head != nullptr &&
          std::pair(head->epoch().number, head->length) > std::pair(own.number, log(database)->length))
        TakeLog(database, head);
      process_->roles[database].taking = {order, {head != nullptr ? head->length : 0}};
      if (const auto trap = std::exchange(world_.after_next_taking, nullptr)) trap(*this);
    };
  };
  AskStore(database, list, fail);
}

void Node::TakeLog(int database, const LogRecord* head) {
  const auto is_rescued = [&](const auto& commit) {
    return commit.first == database && Contains(head, commit.second) &&
           !Contains(log(database), commit.second);
  };
  world_.rescues += std::ranges::any_of(world_.acknowledged, is_rescued) ? 1 : 0;
  disks_[database].log = head;
  process_->roles[database].upstream = -1;
  process_->roles[database].followers.clear();
  Regroup();
}

}  // namespace redoubt::simulation
