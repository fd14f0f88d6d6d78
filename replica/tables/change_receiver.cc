#include "replica/tables/change_receiver.h"

#include <fmt/format.h>

#include "redoubt/v1/changes.pb.h"
#include "redoubt/v1/replication.pb.h"
#include "shared/base/outcome.h"
#include "shared/base/printed_command.h"

namespace redoubt {
namespace {

constexpr Duration kTransactionTime = 100ms;  // Readers see progress this often while it catches up.
constexpr Duration kRestAfter = 500ms;
constexpr Duration kCopyPatience = 1h;  // The source is silent while it prepares a copy.

}  // namespace

// Passes commits on, noting what the receiver must know of them.
class ChangeReceiver::Watcher final : public CommitSink {
 public:
  explicit Watcher(ChangeReceiver& owner) : owner_(owner), target_(owner.target_) {}

  void Begin(const CommitMark& commit) override {
    if (!owner_.state_.oldest_unapplied) {
      owner_.state_.oldest_unapplied = commit.time;
      owner_.shared_.Exchange(owner_.state_);
    }
    owner_.unstored_ = true;
    if (owner_.options_.lags != nullptr && commit.kind < CommitMark::kCopy) {
      owner_.unshown_.push_back({commit.position.lsa, commit.time});
      owner_.options_.lags->NoteArrival(commit.position.lsa, {}, owner_.arrived_);
    }
    owner_.copied_ = owner_.copied_ || commit.kind >= CommitMark::kCopy;
    if (commit.kind == CommitMark::kRewound) {
      owner_.Warn(
          "a promotion has left behind commits that were applied here, so all tables are copied again");
    }
    target_.Begin(commit);
  }
  void Schema(const SchemaChange& change) override { target_.Schema(change); }
  void Table(const TableLayout& table) override { target_.Table(table); }
  void Row(const RowChange& change) override { target_.Row(change); }
  void Commit() override { target_.Commit(); }
  void Remember(const std::string& memory) override {
    target_.cursor().memory = memory;
    owner_.verdicts_changed_ = true;
  }

 private:
  ChangeReceiver& owner_;
  ChangeTarget& target_;
};

ChangeReceiver::ChangeReceiver(ChangeTarget& target, Options options)
    : target_(target),
      options_(std::move(options)),
      state_{.source = options_.follow,
             .problem = fmt::format("connecting to {}", options_.follow),
             .database_id = target.cursor().database_id,
             .applied = target.cursor().position,
             .heard = Now()},
      task_(
          Lane::kRows, [this] { Step(); },
          [this](const Error& error) {
            shared_.Update(
                [&](State& state) { state.problem = fmt::format("{}; restart the daemon", error.what()); });
          }) {
  shared_.Exchange(state_);
  task_.Wake();
}

ChangeReceiver::~ChangeReceiver() { task_.Stop(); }

ChangeReceiver::State ChangeReceiver::state() const {
  State state = shared_.Get();
  // While it is applying, it is not listening.
  const Duration quiet = state.connected && state.oldest_unapplied ? Duration() : Now() - state.heard;
  if (state.connected && quiet >= kSilenceMax) {
    state.connected = false;
    state.problem = fmt::format("{} has gone silent, or is preparing a copy", state.source);
  }
  if (!state.connected) state.silence += quiet;
  if (state.problem.empty() && state.silence > 1s) {
    state.problem = fmt::format("{} is not keeping up with the database; see {}", state.source,
                                StatusCommandFor(state.source));
  }
  return state;
}

std::future<void> ChangeReceiver::Reload(std::set<std::string> patterns) {
  std::future<void> done = requests_.Update([&](std::vector<ReloadRequest>& requests) {
    return requests.emplace_back(ReloadRequest{std::move(patterns)}).done.get_future();
  });
  task_.Wake();
  return done;
}

void ChangeReceiver::Step() {
  if (reloading_.empty()) {
    reloading_ = requests_.Exchange({});
    if (!reloading_.empty()) {
      call_ = nullptr;
      retry_at_ = {};
    }
  }
  if (!call_ && Now() < retry_at_) return task_.WakeAfter(retry_at_ - Now());

  bool own_fault = true;
  try {
    if (!call_) Connect();
    const Instant deadline = Now() + kTransactionTime;
    v1::ReplicaBatch batch;
    bool more = true;
    while (more && Now() < deadline) {
      own_fault = false;
      more = call_->TryRead(batch);
      own_fault = true;
      if (more) Receive(batch);
    }
    if (!reader_.inside_commit()) Store();
    own_fault = false;
    if (call_->ReadsDone()) throw Error(Fault::kUnreachable, "it ended the stream");
    const bool may_be_copying = !state_.connected || reader_.inside_commit() || read_to_.lsa == Lsa();
    if (Now() - last_message_ > (may_be_copying ? kCopyPatience : 2 * kSilenceMax) && !more)
      throw Error(Fault::kUnreachable, "it has gone silent");
    // Another node may be better placed, if this one has lost its primary.
    if (state_.silence > 2 * kSilenceMax && Now() - connected_at_ > 2 * kSilenceMax &&
        !reader_.inside_commit() && !unstored_) {
      throw Error(Fault::kUnreachable, "it has lost its primary");
    }
    if (!reader_.inside_commit() && !unstored_ && reloading_.empty()) ReturnToFollowed();
    if (!reader_.inside_commit() && !unstored_ && Now() - last_store_ >= kRestAfter) target_.Rest();
    more ? task_.Wake() : task_.WakeAfter(1s);
  } catch (const Error& error) {
    Disconnect(error, own_fault);
  }
  shared_.Exchange(state_);
}

void ChangeReceiver::Warn(const std::string& text) const {
  if (options_.note) options_.note(text);
}

// The node that the operator chose may have been chosen to spare the others.
void ChangeReceiver::ReturnToFollowed() {
  if (state_.source == options_.follow || !state_.connected) return;
  try {
    if (v1::HeadReply reply; probe_ && probe_->TryRead(reply)) {
      v1::ReplicateRequest farewell;
      farewell.set_leaving(true);
      call_->Write(farewell);
      call_->Finish();
      call_ = nullptr;
      probe_ = nullptr;
      state_.connected = false;
      state_.source = options_.follow;
      return task_.Wake();
    }
  } catch (const Error&) {
    probe_ = nullptr;  // It is not back yet.
  }
  if (Now() < next_probe_) return;
  next_probe_ = Now() + kSilenceMax;
  v1::HeadRequest request;
  request.set_database(options_.self.database);
  request.set_database_id(state_.database_id);
  probe_ = options_.connect(options_.follow)->Start(method::kHead, request);
}

void ChangeReceiver::NoteKeptBack() {
  ChangeCursor& cursor = target_.cursor();
  FilterMemory memory;  // What is stored may be of an earlier filter.
  memory.Adopt(FilterMemory::Decode(cursor.memory), cursor.filter);
  Verdicts verdicts(cursor.filter, std::move(memory));
  cursor.objects.Release(verdicts);
  state_.kept_back = std::make_shared<KeptBack>(std::move(verdicts), cursor.objects.ReleasedTables());
}

void ChangeReceiver::Connect() {
  connected_at_ = last_message_ = Now();
  target_.Rollback(nullptr);
  reader_ = {};
  read_to_ = {};
  unstored_ = copied_ = false;
  unshown_.clear();
  state_.currency.Reconnect();

  ChangeCursor& cursor = target_.cursor();
  filter_unchecked_ = cursor.database_id == 0 || cursor.filter != options_.filter;
  const bool lacks_memory = cursor.memory.size() > kMessageBytesMax / 2;
  awaits_review_ = filter_unchecked_ || cursor.of_format_1 || lacks_memory;
  cursor.filter = options_.filter;
  NoteKeptBack();
  const FilterMemory memory = FilterMemory::Decode(cursor.memory);
  Names held = cursor.objects.Subjects();
  for (const auto& [name, table] : memory.present) {
    if (filter_unchecked_ && !table.columns.empty()) held.erase(name);  // It may be wanted with them now.
  }
  if (cursor.of_format_1) {
    for (const std::string& name : options_.outdated ? options_.outdated() : Names(held)) held.erase(name);
  }

  v1::ReplicateRequest request;
  request.set_database(options_.self.database);
  request.set_node(options_.self.name);
  request.set_address(options_.self.address);
  request.set_for_audit(options_.for_audit);
  request.set_cursor(EncodeCursor({cursor.database_id, cursor.position, cursor.chain, cursor.filter,
                                   lacks_memory ? "" : cursor.memory, cursor.of_format_1}));
  request.set_lacks_memory(lacks_memory);
  request.set_new_filter(filter_unchecked_);
  request.mutable_held()->Add(held.begin(), held.end());
  for (const ReloadRequest& reload : reloading_) {
    for (const std::string& pattern : reload.patterns) request.add_reload(pattern);
  }

  state_.members = cursor.members;
  if (!stays_with_source_) state_.source = sources_.Next(options_.follow, cursor.members);
  stays_with_source_ = true;
  request.set_clock(Now().time_since_epoch().count());
  call_ = options_.connect(state_.source)->Start(method::kReplicate, request);
  call_->OnEvent(task_.Waker());
}

void ChangeReceiver::Receive(const v1::ReplicaBatch& batch) {
  ChangeCursor& cursor = target_.cursor();
  if (batch.database_id() != 0) {
    state_.database_id = cursor.database_id = batch.database_id();
    const std::vector<std::string> members(batch.members().begin(), batch.members().end());
    unstored_ = unstored_ || (members != cursor.members && !awaits_review_);
    cursor.members = state_.members = members;
    const auto lineage = std::make_shared<Lineage>();
    for (const auto& [number, start] : batch.epoch_starts())
      lineage->epochs.push_back({.number = number, .start = {start}});
    std::ranges::sort(lineage->epochs, {}, &Epoch::number);
    state_.lineage = lineage;
    target_.SetFileMode(batch.file_mode());
  }
  for (const std::string& note : batch.notes()) Warn(note);
  Currency& currency = state_.currency;
  currency.NoteStamp(Currency::Stamp::Of(batch), state_.applied.lsa, Now(), WallNow());
  state_.source_has_more = batch.unsent_since() != 0;
  state_.source_has_more
      ? currency.NoteCompleteTo(WallTime(Duration(batch.unsent_since())), {}, Now(), WallNow())
      : currency.NoteCaughtUp();
  if (!batch.commits().empty()) currency.NoteCommitArrived(Now());
  arrived_ = WallNow() + currency.clock_offset();
  state_.connected = true;
  state_.end = {batch.end()};
  state_.silence = currency.silence();
  if (state_.applied.lsa == Lsa()) state_.problem = "the tables are being copied; wait for it";
  Watcher watcher(*this);
  reader_.Feed(batch.commits(), watcher);
  state_.heard = last_message_ = Now();
  read_to_ = {batch.epoch(), {batch.read_to()}};
}

void ChangeReceiver::Store() {
  if (awaits_review_ && !copied_) return;
  if (unstored_) {
    if (const Duration early = last_store_ + options_.pace - Now(); early > Duration())
      return task_.WakeAfter(early);
    target_.cursor().of_format_1 = false;
    if (std::exchange(verdicts_changed_, false)) NoteKeptBack();
    target_.Flush();
    last_store_ = Now();
    unstored_ = filter_unchecked_ = awaits_review_ = false;
    state_.applied = target_.cursor().position;
    if (options_.lags != nullptr)
      options_.lags->NoteShown(unshown_, WallNow() + state_.currency.clock_offset());
    unshown_.clear();
    Acknowledge();
  } else if (Now() - last_acknowledgement_ >= kSilenceMax && target_.cursor().position.lsa != Lsa()) {
    Acknowledge();  // The source's echo of our clock drifts.
  }
  if (read_to_.lsa == Lsa() && !copied_) return;
  if (read_to_.lsa > state_.applied.lsa) state_.applied = read_to_;
  state_.oldest_unapplied.reset();
  state_.problem.clear();
  if (!copied_) return;
  shared_.Exchange(state_);
  for (ReloadRequest& reload : std::exchange(reloading_, {})) reload.done.set_value();
}

void ChangeReceiver::Acknowledge() {
  v1::ReplicateRequest acknowledgement;
  acknowledgement.set_acknowledge(target_.cursor().position.lsa.byte);
  acknowledgement.set_clock(Now().time_since_epoch().count());
  if (!call_->Ended() && call_->CanWrite()) call_->Write(acknowledgement);
  last_acknowledgement_ = Now();
}

void ChangeReceiver::Disconnect(const Error& error, bool own_fault) {
  call_ = nullptr;
  const bool was_connected = std::exchange(state_.connected, false);
  const bool passing = IsPassing(error);
  state_.problem =
      own_fault && !passing ? error.what() : fmt::format("cannot follow {}: {}", state_.source, error.what());
  // A source that has just served well gets a second chance.
  stays_with_source_ = own_fault || (was_connected && state_.silence <= kSilenceMax);
  retry_at_ =
      Now() + sources_.NoteFailure(state_.source, error, Now() - (passing ? state_.heard : connected_at_));

  if (error.fault() == Fault::kUsage && filter_unchecked_ && reloading_.empty()) options_.refused(error);
  if (!reloading_.empty()) retry_at_ = {};
  for (ReloadRequest& reload : std::exchange(reloading_, {}))
    reload.done.set_exception(std::make_exception_ptr(
        Error(error.fault(), error.fault() == Fault::kUsage ? error.what() : state_.problem)));
  try {
    target_.Rollback(own_fault ? &error : nullptr);
  } catch (const Error& failure) {
    state_.problem = failure.what();  // Connecting tries it again.
  }
  task_.WakeAfter(std::max(retry_at_ - Now(), Duration()));
}

}  // namespace redoubt
