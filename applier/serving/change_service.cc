#include "applier/serving/change_service.h"

#include <fmt/format.h>

#include <algorithm>

#include "shared/base/poll.h"

namespace redoubt {
namespace {

constexpr std::size_t kStreamsMax = 4096;

}  // namespace

HoldOwner OwnerOfHold(const std::string& hold) {
  const std::string name = hold.substr(hold.find('\n') + 1);
  if (hold == kArchiveHold) return {};
  if (hold.starts_with(kConsumerHold)) return {"consumer", name};
  if (hold.starts_with(kReplicaHold)) return {"replica", name};
  if (hold.starts_with(kAuditHold)) return {name.empty() ? nullptr : "consumer", name + " (audit log)"};
  return {"standby", name};
}

ChangeService::ChangeService(Store& store, std::uint64_t cache_bytes, Hooks hooks)
    : store_(store),
      hooks_(std::move(hooks)),
      cache_(store, cache_bytes),
      consumers_(store.folder()),
      source_{
          store,       cache_,
          consumers_,  hooks_.freshness,
          hooks_.self, [this](const std::string& hold, const Error& error) { NoteFailure(hold, error); }} {}

void ChangeService::NoteFailure(const std::string& hold, const Error& error) {
  if (error.fault() == Fault::kDamaged) hooks_.found_damage(error);
  // A reader that keeps coming back must not push all other events out.
  if (last_failure_.Exchange(error.what()) == error.what()) return;
  hooks_.note(fmt::format("the changes for {} cannot be read: {}",
                          hold.empty() ? "a consumer" : OwnerOfHold(hold).name, error.what()));
}

void ChangeService::Serve(const v1::ChangesRequest& request, const std::shared_ptr<Call>& call) {
  Add(ServeConsumer(source_, request, call));
}

void ChangeService::Serve(const v1::ReplicateRequest& request, const std::shared_ptr<Call>& call) {
  Add(ServeReplica(source_, request, call));
}

void ChangeService::Add(std::shared_ptr<ChangeStream> stream) {
  // A reader that comes back may do so before its last connection is known to be dead.
  RemoveStreams(stream->hold(), "another reader has taken this name; give each its own");
  const std::lock_guard lock(mutex_);
  if (streams_.size() >= kStreamsMax)
    throw Error(Fault::kFailed, fmt::format("{} streams of changes are open already", kStreamsMax));
  streams_.push_back(std::move(stream));
}

void ChangeService::RemoveStreams(const std::string& hold, const std::string& why) {
  std::vector<std::shared_ptr<ChangeStream>> removed;
  std::unique_lock lock(mutex_);
  std::erase_if(streams_, [&](const std::shared_ptr<ChangeStream>& stream) {
    const bool goes = stream->hold().empty() ? stream->ended() : stream->hold() == hold;
    if (goes) removed.push_back(stream);
    return goes;
  });
  lock.unlock();
  for (const auto& stream : removed) stream->Dismiss(why);
}

std::vector<Follower> ChangeService::List() const {
  std::vector<Follower> readers;
  const std::lock_guard lock(mutex_);
  const std::map<std::string, Lsa> holds = store_.control().holds;
  for (const auto& stream : streams_) {
    if (holds.contains(stream->hold())) readers.push_back(stream->reader());
  }
  return readers;
}

bool ChangeService::Forget(const std::string& name) {
  bool known = false;
  for (const std::string_view prefix : {kConsumerHold, kReplicaHold, kAuditHold}) {
    const std::string hold = std::string(prefix) + name;
    RemoveStreams(hold, "the operator has had this reader forgotten");
    known = store_.ReleaseHold(hold) || known;
  }
  return consumers_.Forget(name) || known;
}

void ChangeService::Drain() const {
  const std::shared_ptr<Log> log = store_.log();
  if (!log) return;
  const Lsa last = log->settled().commit.lsa;
  PollUntil(2s, [&] {
    return std::ranges::all_of(List(), [&](const Follower& reader) {
      return !reader.streaming || reader.name.starts_with(kConsumerHold) || reader.flushed >= last;
    });
  });
}

}  // namespace redoubt
