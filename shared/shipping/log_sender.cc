#include "shared/shipping/log_sender.h"

#include "redoubt/v1/replication.pb.h"
#include "shared/base/poll.h"

namespace redoubt {
namespace {

constexpr std::uint64_t kUnacknowledgedBytesMax = 16 * kMiB;
constexpr std::size_t kCapturesMax = 4096;
// Only the follower's readers of rows wait for word of the flush, and mostly the next commit carries it.
constexpr Duration kSettlingToldAfter = 10ms;

}  // namespace

std::string ReadChunk(LogReader& reader, Lsa limit, std::size_t bytes) {
  std::string chunk;
  for (PackedRecord record; chunk.size() < bytes && reader.Next(limit, record);) chunk += reader.last_bytes();
  return chunk;
}

LogSender::LogSender(std::shared_ptr<Log> log, const v1::FollowMessage& hello, std::shared_ptr<Call> call,
                     Hooks hooks)
    : log_(std::move(log)),
      follower_(hello.node()),
      call_(std::move(call)),
      hooks_(std::move(hooks)),
      reader_(std::in_place, log_->folder(), Lsa{hello.flushed()}),
      acknowledged_(Lsa{hello.flushed()}),
      sent_(Lsa{hello.flushed()}),
      window_(SendWindow(hello.flushed())),
      grown_to_(log_->offered().end.lsa),
      task_(
          Lane::kReplication, [this] { Step(); },
          [this](const Error& error) {
            reader_.reset();
            call_->Fail(error);
            hooks_.ended(error);
          }),
      acknowledgements_(
          Lane::kPrompt, [this] { ReadAcknowledgements(); },
          [this](const Error& error) {
            read_error_.Exchange(error);
            task_.Wake();
          }) {
  echo_.Hear(hello.clock());
  offers_ = log_->OnOffer(task_.Runner());
  settlings_ = log_->OnSettle(task_.WakerAfter(kSettlingToldAfter));
  call_->OnEvent(Waker(acknowledgements_.Runner()));
  task_.Wake();
}

LogSender::~LogSender() {
  acknowledgements_.Stop();
  task_.Stop();
  call_->Cancel();
}

void LogSender::ReadAcknowledgements() {
  std::optional<Acknowledgement> latest;
  for (v1::FollowMessage message; call_->TryRead(message);) {
    const Lsa flushed{message.flushed()};
    if (flushed < acknowledged_.load() || flushed > sent_.load()) {
      throw Error(Fault::kUsage,
                  fmt::format("the follower acknowledged LSA {}, which it was not sent", ToString(flushed)));
    }
    echo_.Hear(message.clock());
    acknowledged_ = flushed;
    applied_ = {message.applied()};
    latest = {flushed, std::min(flushed, Lsa{message.applied()}), message.leaving(),
              std::clamp(Lsa{message.received()}, flushed, sent_.load())};
  }
  if (latest) {
    hooks_.acknowledged(*latest);
    window_.Update([&](SendWindow& window) { window.NoteReceived(latest->received.byte, Now()); });
  }
  if (sent_.load() < limit_.load()) task_.Wake();
  if (call_->ReadsDone() || call_->Ended()) throw Error(Fault::kUnreachable, "the follower ended the stream");
}

Lsa LogSender::FindLimit(const LogState& offered) {
  const bool leads = offered.lineage->current().primary == hooks_.own_name;
  const Lsa limit = leads && offered.lineage->membership.Find(follower_) != nullptr ? offered.end.lsa
                                                                                    : log_->flushed().end.lsa;
  if (leads && offered.commit.lsa > grown_to_ && limit > grown_to_ && captures_.size() < kCapturesMax)
    captures_.push_back({limit, WallNow()});
  limit_ = grown_to_ = limit;
  return limit;
}

std::size_t LogSender::Room() {
  if (BytesBetween(acknowledged_, sent_) >= kUnacknowledgedBytesMax) return 0;
  return window_.Update([](const SendWindow& window) { return window.Room(); });
}

void LogSender::Step() {
  if (const auto error = read_error_.Get()) {
    hooks_.needs_log_from(acknowledged_);
    throw Error(*error);
  }
  if (Now() >= next_hold_) {
    next_hold_ = Now() + 100ms;
    hooks_.needs_log_from(acknowledged_);
  }
  const Lsa limit = FindLimit(log_->offered());
  task_.WakeAfter(UntilNextSecond());
  if (!call_->CanWrite()) return;

  // The first message is small, so it shows how quick the link is.
  v1::LogChunk chunk;
  const std::size_t room = std::exchange(greeted_, true) && sent_.load() < limit ? Room() : 0;
  if (room > 0) AddRecords(limit, room, chunk);
  const bool more = sent_.load() < limit;
  const Lsa settled = log_->settled().end.lsa;
  // The commits that follow a step of the clock would be measured by the old one.
  const Duration clock_lead = WallNow().time_since_epoch() - Now().time_since_epoch();
  if (std::chrono::abs(clock_lead - std::exchange(clock_lead_, clock_lead)) > 50ms) next_keep_alive_ = {};
  if ((room > 0 && (more || told_arrears_)) || Now() >= next_keep_alive_) {
    AddKeepAlive(chunk);
  } else if (room == 0 && !IsSettlingDue(settled)) {
    return;
  }
  chunk.set_unsettled_bytes(BytesBetween(settled, sent_));
  told_settled_ = std::min(settled, sent_.load());
  settling_due_ = Instant::max();
  call_->Write(chunk);
  hooks_.sent(chunk.ByteSizeLong());
  if (more && Room() > 0) task_.Wake();
}

bool LogSender::IsSettlingDue(Lsa settled) {
  if (told_settled_ >= std::min(settled, sent_.load())) return false;
  settling_due_ = std::min(settling_due_, Now() + kSettlingToldAfter);
  if (Now() < settling_due_) task_.WakeAfter(settling_due_ - Now());
  return Now() >= settling_due_;
}

void LogSender::AddRecords(Lsa limit, std::size_t room, v1::LogChunk& chunk) {
  const Lsa from = sent_;
  if (unsent_.empty()) unsent_ = ReadChunk(*reader_, limit, room);
  chunk.set_from(from.byte);
  chunk.set_partial(unsent_.size() > 2 * room);
  chunk.set_records(chunk.partial() ? unsent_.substr(0, room) : std::move(unsent_));
  unsent_ = chunk.partial() ? unsent_.substr(room) : std::string();
  const Lsa sent = sent_ = {from.byte + chunk.records().size()};
  chunk.set_answer_now(window_.Update([&](SendWindow& window) { return window.NoteSent(sent.byte, Now()); }));
  if (chunk.partial()) return;
  for (const AgedLsa& aged : hooks_.ages->Between(from, sent)) {
    v1::LogChunk::Age& age = *chunk.add_ages();
    age.set_lsa(aged.lsa.byte);
    age.set_microseconds(aged.age.count());
  }
  for (; !captures_.empty() && captures_.front().lsa <= sent; captures_.pop_front()) {
    v1::LogChunk::Capture& capture = *chunk.add_captures();
    capture.set_lsa(captures_.front().lsa.byte);
    capture.set_time(captures_.front().time.time_since_epoch().count());
  }
}

void LogSender::AddKeepAlive(v1::LogChunk& chunk) {
  const Freshness freshness = hooks_.freshness();
  // The log is read after the arrears, so that no commit slips between the two.
  const LogState state = log_->offered();
  auto& keep_alive = *chunk.mutable_keep_alive();
  keep_alive.set_end(state.end.lsa.byte);
  keep_alive.set_last_commit(state.commit.lsa.byte);
  keep_alive.set_last_commit_time(state.commit.time.time_since_epoch().count());
  PutStamp(freshness, echo_, applied_, keep_alive);
  told_arrears_ = std::max(freshness.arrears.behind, freshness.silence) >= kArrearsWorthTelling;
  next_keep_alive_ = Now() + UntilNextSecond() - 10ms;
}

}  // namespace redoubt
