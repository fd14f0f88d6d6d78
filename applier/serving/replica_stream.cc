// The changes that go to a table replica, or to its audit log.

#include "applier/rows/commit_stream.h"
#include "applier/serving/change_stream.h"
#include "redoubt/v1/changes.pb.h"
#include "shared/base/printed_command.h"

namespace redoubt {
namespace {

class ReplicaStream final : public ChangeStream {
 public:
  ReplicaStream(const ChangeSource& source, const std::shared_ptr<Call>& call,
                const v1::ReplicateRequest& request)
      : ChangeStream(source, call, (request.for_audit() ? kAuditHold : kReplicaHold) + request.node(),
                     request.address()),
        writer_([this] { SendBatch(false); }) {
    echo_.Hear(request.clock());
    CheckPeerText(request.node(), request.address());
    if (!IsCurrentCursor(request.cursor())) {
      throw Error(Fault::kRefused,
                  fmt::format("{} runs another version of redoubt than its source", request.node()),
                  "upgrade both");
    }
    const ChangeCursor cursor = DecodeCursor(request.cursor());
    const Peer self = source.self();
    if (self.is_primary && self.has_log() && cursor.database_id == self.lineage().database_id &&
        cursor.position.epoch == self.lineage().current().number && cursor.position.lsa > self.log.end.lsa) {
      throw Error(
          Fault::kRefused,
          fmt::format("{} is ahead of the primary, which may have been rolled back", Mention(request.node())),
          fmt::format("{} helps to choose the node whose data is right; if that is the primary, move the "
                      "replica's file away and restart it",
                      StatusCommandFor()));
    }
    OpenFeed(cursor.filter, writer_, Detail::kAbridged, true);
    using enum FeedFilter::Recall;
    feed_->Resume(cursor, {request.held().begin(), request.held().end()},
                  request.lacks_memory()                       ? kLacking
                  : request.new_filter() || cursor.of_format_1 ? kNewFilter
                                                               : kTrusted);
    if (request.new_filter()) feed_->CheckFilter();
    if (!request.reload().empty()) feed_->Reload({{request.reload().begin(), request.reload().end()}});
    Start(cursor.database_id == 0 ? self.log.commit.lsa : std::min(cursor.position.lsa, self.log.commit.lsa));
  }
  ~ReplicaStream() override { Stop(); }

 private:
  std::optional<Lsa> ReadAcknowledgement() override {
    v1::ReplicateRequest request;
    if (!call_->TryRead(request)) return std::nullopt;
    echo_.Hear(request.clock());
    if (!request.leaving()) return stored_to_ = Lsa{request.acknowledge()};
    source_.store.ReleaseHold(hold());
    throw Error(Fault::kCancelled, "the replica has turned to another node");
  }

  bool Send(bool /*at_end*/, bool beat) override {
    if (beat || feed_->read_to() != sent_to_) SendBatch(true);
    return true;
  }

  void SendSignOfLife() override { SendBatch(false); }

  void SendBatch(bool between_commits) {
    const Freshness freshness = source_.freshness();
    const LogState state = feed_->log()->settled();
    v1::ReplicaBatch batch;
    batch.set_commits(writer_.Take());
    for (const std::string& report : feed_->TakeReports()) batch.add_notes(report);
    if (std::exchange(sent_lineage_, state.lineage) != state.lineage) {
      batch.set_database_id(state.lineage->database_id);
      batch.set_file_mode(source_.store.control().file_mode);
      for (const Epoch& epoch : state.lineage->epochs)
        (*batch.mutable_epoch_starts())[epoch.number] = epoch.start.byte;
      for (const Member& member : state.lineage->membership.members) batch.add_members(member.address);
    }
    if (between_commits) sent_to_ = feed_->read_to();
    batch.set_epoch(state.lineage->Position(sent_to_).epoch);
    batch.set_read_to(sent_to_.byte);
    batch.set_end(state.end.lsa.byte);
    PutStamp(freshness, echo_, stored_to_, batch);
    const WallTime unsent_since = UnsentSince(feed_->log()->offered(), WallNow() + freshness.clock_offset);
    batch.set_unsent_since(unsent_since.time_since_epoch().count());
    Write(batch);
  }

  // 0 if all is sent. The log's own age counts too, for a commit that is not in hand yet or whose time is
  // from before the clock was set back.
  WallTime UnsentSince(const LogState& state, WallTime now) const {
    const Lsa read_to = feed_->read_to();
    const std::optional<WallTime> in_hand = feed_->waiting_since();
    if (read_to == Lsa()) return in_hand.value_or(started_);
    if (!in_hand && state.commit.lsa <= read_to) return {};
    return std::min(in_hand.value_or(now), now - source_.store.ages().Of({read_to.byte + 1}));
  }

  CommitStreamWriter writer_;
  ClockEcho echo_;
  const WallTime started_ = WallNow() + source_.freshness().clock_offset;
  Lsa sent_to_, stored_to_;
  std::shared_ptr<const Lineage> sent_lineage_;
};

}  // namespace

std::shared_ptr<ChangeStream> ServeReplica(const ChangeSource& source, const v1::ReplicateRequest& request,
                                           const std::shared_ptr<Call>& call) {
  return std::make_shared<ReplicaStream>(source, call, request);
}

}  // namespace redoubt
