#include "daemon/rows/change_service.h"

#include <fmt/format.h>

#include <algorithm>
#include "applier/changes/batch_writer.h"
#include "applier/rows/text.h"
#include "shared/base/guarded.h"
#include "shared/base/poll.h"
#include "shared/rpc/request.h"

namespace redoubt {
namespace {

// No node's name has a line end.
constexpr std::string_view kConsumerHold = "consumer\n", kReplicaHold = "replica\n",
                           kAuditHold = kOwnAuditHold;
constexpr std::size_t kStreamsMax = 4096;
constexpr Duration kReaderPatience = 24h;

// Pages of different commits may mix, which is good enough to check names by.
class LivePages : public PageView {
 public:
  explicit LivePages(LiveDatabase& database) : database_(database) { database_.ReadRun(0, run_); }

  std::uint32_t page_size() const override { return run_.commit.page_size; }
  PageNumber page_count() const override { return run_.commit.page_count; }
  PageImage Read(PageNumber page) override {
    run_.first = std::max<PageNumber>(page, 1);
    database_.ReadRun(page_size(), run_);
    run_.images.resize(page_size());
    return std::make_shared<std::string>(run_.images);
  }

 private:
  LiveDatabase& database_;
  PageRun run_;
};

}  // namespace

HoldOwner OwnerOfHold(const std::string& hold) {
  const std::string name = hold.substr(hold.find('\n') + 1);
  if (hold.starts_with(kConsumerHold)) return {"consumer", name};
  if (hold.starts_with(kReplicaHold)) return {"replica", name};
  if (hold.starts_with(kAuditHold)) return {name.empty() ? nullptr : "consumer", name + " (audit log)"};
  return {"standby", name};
}

// One call. A derived class ends its own constructor with Start, and begins its destructor with Stop.
class ChangeService::Stream {
 public:
  Stream(ChangeService& service, std::shared_ptr<Call> call, std::string hold, const std::string& address)
      : service_(service),
        call_(std::move(call)),
        hold_(std::move(hold)),
        reader_({.name = hold_, .address = address, .streaming = true, .heard = Now()}),
        task_([this] { Step(); }, [this](const Error& error) { End(&error); }) {}
  virtual ~Stream() = default;

  const std::string& hold() const { return hold_; }
  bool ended() const { return call_->Ended(); }
  Follower reader() const {
    Follower reader = reader_.Get();
    if (reader.streaming) reader.heard = Now();  // The connection's own pings tell when it is gone.
    return reader;
  }

  // Tells the reader not to come back.
  void Dismiss(const std::string& why) {
    call_->Fail(Error(Fault::kRefused, why));
    PollUntil(100ms, [&] { return ended(); });
  }

  void Stop() {
    call_->Cancel();
    task_.Stop();
  }

 protected:
  // The LSA that the next waiting request acknowledges, if there is one.
  virtual std::optional<Lsa> ReadAcknowledgement() = 0;
  // Sends what is waiting, or if `beat` is set at least a sign of life. False once the stream is to end.
  virtual bool Send(bool at_end, bool beat) = 0;

  void OpenFeed(TableFilter filter, CommitSink& sink) {
    feed_.emplace(service_.store_, service_.hooks_.rebuild, std::move(filter), sink, [this] {
      if (call_->Ended()) throw Error(Fault::kCancelled, "the reader has gone");
    });
  }

  void Start(Lsa needed) {
    Acknowledge(needed);
    flushes_ = feed_->log()->OnFlush(task_.Waker());
    call_->OnEvent(task_.Waker());
  }

  void Write(const Message& message) {
    call_->Write(message, kReaderPatience);
    next_beat_ = Now() + 900ms;
  }

  ChangeService& service_;
  const std::shared_ptr<Call> call_;
  std::optional<ChangeFeed> feed_;

 private:
  void Acknowledge(Lsa lsa) {
    if (!hold_.empty()) service_.store_.Hold(hold_, lsa);
    reader_.Update([&](Follower& reader) { reader.flushed = reader.applied = lsa; });
  }

  void Step() {
    while (const std::optional<Lsa> lsa = ReadAcknowledgement())
      Acknowledge(std::min(*lsa, feed_->last().position.lsa));
    if (call_->Ended()) throw Error(Fault::kCancelled, "the reader has gone");
    task_.WakeAfter(UntilNextSecond());
    if (!call_->CanWrite() || !reader_.Get().streaming) return;
    const bool more = feed_->Pump();
    if (!Send(!more && feed_->read_to() != Lsa(), Now() >= next_beat_)) return End(nullptr);
    if (more) task_.Wake();
  }

  void End(const Error* error) {
    error != nullptr ? call_->Fail(*error) : call_->Finish();
    if (error != nullptr && error->fault() == Fault::kDamaged) service_.hooks_.found_damage(*error);
    if (error != nullptr) feed_.reset();
    reader_.Update([](Follower& reader) {
      reader.streaming = false;
      reader.heard = Now();
    });
  }

  const std::string hold_;
  Guarded<Follower> reader_;
  Instant next_beat_;
  Subscription flushes_;
  Task task_;
};

class ChangeService::ConsumerStream final : public Stream {
 public:
  ConsumerStream(ChangeService& service, const std::shared_ptr<Call>& call, const v1::ChangesRequest& request)
      : Stream(service, call,
               request.consumer().empty() ? "" : std::string(kConsumerHold) + request.consumer(), ""),
        watch_(request.watch()),
        writer_([this](const Message& message) { Write(message); }) {
    if (!request.consumer().empty()) CheckPeerText(request.consumer(), "");
    TableFilter filter;
    for (const std::string& name : request.include()) filter.include.insert(FoldName(name));
    for (const std::string& name : request.exclude()) filter.exclude.insert(FoldName(name));
    OpenFeed(filter, writer_);
    if (filter != TableFilter()) {
      const std::shared_ptr<LiveDatabase> database = service.hooks_.database();
      if (!database) throw Error(Fault::kUnreachable, "the node is still being seeded");
      LivePages pages(*database);
      feed_->CheckNames(filter, ListTables(pages));
    }

    if (!request.after().empty()) {
      feed_->StartAfter(ParseLsa(request.after()));
    } else {
      const WallTime since(Duration(request.since_microseconds()));
      feed_->StartAt(since == WallTime() ? std::nullopt : std::optional(since));
    }
    end_ = feed_->log()->flushed().commit.lsa;
    Start(feed_->read_to());
  }
  ~ConsumerStream() override { Stop(); }

 private:
  std::optional<Lsa> ReadAcknowledgement() override {
    v1::ChangesRequest request;
    return call_->TryRead(request) ? std::optional(ParseLsa(request.acknowledge()).lsa) : std::nullopt;
  }

  bool Send(bool at_end, bool beat) override {
    if (!writer_.Flush() && beat && watch_) {
      writer_.Heartbeat(feed_->last(), WallNow() + service_.hooks_.freshness().clock_offset);
      writer_.Flush();
    }
    if (watch_ || (!at_end && feed_->read_to() < end_)) return true;
    // A named consumer's last acknowledgement comes after the last change, so it ends the call itself.
    if (hold().empty() || call_->ReadsDone()) return false;
    if (!std::exchange(told_end_, true)) Write(v1::ChangeBatch());
    return true;
  }

  const bool watch_;
  bool told_end_ = false;
  Lsa end_;
  BatchWriter writer_;
};

class ChangeService::ReplicaStream final : public Stream {
 public:
  ReplicaStream(ChangeService& service, const std::shared_ptr<Call>& call,
                const v1::ReplicateRequest& request)
      : Stream(service, call, std::string(request.for_audit() ? kAuditHold : kReplicaHold) + request.node(),
               request.address()),
        writer_([this] { SendBatch(false); }) {
    CheckPeerText(request.node(), request.address());
    const ChangeCursor cursor = DecodeCursor(request.cursor());
    const Peer self = service.hooks_.self();
    if (self.is_primary && self.has_log() && cursor.database_id == self.lineage().database_id &&
        cursor.position.epoch == self.lineage().current().number && cursor.position.lsa > self.log.end.lsa) {
      throw Error(Fault::kRefused,
                  fmt::format("{} is ahead of the primary, which may have been rolled back", request.node()),
                  "run `redoubt promote --force` on the node whose data is right");
    }
    OpenFeed(cursor.filter, writer_);
    feed_->Resume(cursor);

    const TableFilter reload{{request.reload().begin(), request.reload().end()}};
    const bool missing = request.load_missing();
    const std::set<std::string> held(request.held().begin(), request.held().end());
    if (missing || !reload.include.empty()) {
      const auto test = [=](const std::string& subject) {
        return (missing && !held.contains(FoldName(subject))) ||
               (!reload.include.empty() && reload.Chooses(subject));
      };
      feed_->Reload(test, [this, missing, reload, filter = cursor.filter](const auto& tables) {
        if (missing) filter.CheckNames(tables);
        if (missing) idle_patterns_ = filter.IdlePatterns(tables);
        reload.CheckNames(tables);
        for (const std::string& name : reload.include) {
          if (name.find('*') != std::string::npos || filter.Chooses(name)) continue;
          throw Error(Fault::kUsage,
                      OnOneLine(fmt::format(
                          "the replica's filter leaves out {}, by this name or an earlier one", name)),
                      "change the filter, and restart it");
        }
      });
    }
    Start(cursor.database_id == 0 ? self.log.commit.lsa : std::min(cursor.position.lsa, self.log.commit.lsa));
  }
  ~ReplicaStream() override { Stop(); }

 private:
  std::optional<Lsa> ReadAcknowledgement() override {
    v1::ReplicateRequest request;
    if (!call_->TryRead(request)) return std::nullopt;
    if (!request.leaving()) return Lsa{request.acknowledge()};
    service_.store_.ReleaseHold(hold());
    throw Error(Fault::kCancelled, "the replica has turned to another node");
  }

  bool Send(bool /*at_end*/, bool beat) override {
    if (beat || feed_->read_to() != sent_to_) SendBatch(true);
    return true;
  }

  void SendBatch(bool between_commits) {
    const LogState state = feed_->log()->flushed();
    const Freshness freshness = service_.hooks_.freshness();
    v1::ReplicaBatch batch;
    batch.set_commits(writer_.Take());
    for (const std::string& pattern : std::exchange(idle_patterns_, {})) batch.add_idle_patterns(pattern);
    if (std::exchange(sent_lineage_, state.lineage) != state.lineage) {
      batch.set_database_id(state.lineage->database_id);
      batch.set_file_mode(service_.store_.control().file_mode);
      for (const Member& member : state.lineage->membership.members) batch.add_members(member.address);
    }
    if (between_commits) sent_to_ = feed_->read_to();
    batch.set_epoch(state.lineage->Position(sent_to_).epoch);
    batch.set_read_to(sent_to_.byte);
    batch.set_end(state.end.lsa.byte);
    batch.set_now((WallNow() + freshness.clock_offset).time_since_epoch().count());
    batch.set_silence(freshness.silence.count());
    Write(batch);
  }

  CommitStreamWriter writer_;
  std::vector<std::string> idle_patterns_;
  Lsa sent_to_;
  std::shared_ptr<const Lineage> sent_lineage_;
};

void ChangeService::Serve(const std::string& method, const std::string& request,
                          const std::shared_ptr<Call>& call) {
  std::shared_ptr<Stream> stream;
  if (method == kChangesMethod) {
    stream = std::make_shared<ConsumerStream>(*this, call, ParseRequest<v1::ChangesRequest>(request));
  } else {
    stream = std::make_shared<ReplicaStream>(*this, call, ParseRequest<v1::ReplicateRequest>(request));
  }
  // A reader that comes back may do so before its last connection is known to be dead.
  RemoveStreams(stream->hold(), "another reader has taken this name; give each its own");
  const std::lock_guard lock(mutex_);
  if (streams_.size() >= kStreamsMax)
    throw Error(Fault::kFailed, fmt::format("{} streams of changes are open already", kStreamsMax));
  streams_.push_back(std::move(stream));
}

void ChangeService::RemoveStreams(const std::string& hold, const std::string& why) {
  std::vector<std::shared_ptr<Stream>> removed;
  std::unique_lock lock(mutex_);
  std::erase_if(streams_, [&](const std::shared_ptr<Stream>& stream) {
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
  return known;
}

void ChangeService::Drain() const {
  const std::shared_ptr<Log> log = store_.log();
  if (!log) return;
  const Lsa last = log->flushed().commit.lsa;
  PollUntil(2s, [&] {
    return std::ranges::all_of(List(), [&](const Follower& reader) {
      return !reader.streaming || reader.name.starts_with(kConsumerHold) || reader.flushed >= last;
    });
  });
}

}  // namespace redoubt
