#include "shared/shipping/log_sender.h"

#include "redoubt/v1/replication.pb.h"
#include "shared/base/poll.h"

namespace redoubt {
namespace {

constexpr std::size_t kChunkBytes = 512 * kKiB;
constexpr std::uint64_t kUnacknowledgedBytesMax = 16 * kMiB;
constexpr std::size_t kCapturesMax = 4096;

}  // namespace

std::string ReadChunk(LogReader& reader, Lsa limit) {
  std::string bytes;
  for (PackedRecord record; bytes.size() < kChunkBytes && reader.Next(limit, record);)
    bytes += reader.last_bytes();
  return bytes;
}

LogSender::LogSender(std::shared_ptr<Log> log, const v1::FollowMessage& hello, std::shared_ptr<Call> call,
                     Hooks hooks)
    : log_(std::move(log)),
      call_(std::move(call)),
      hooks_(std::move(hooks)),
      reader_(std::in_place, log_->folder(), Lsa{hello.flushed()}),
      acknowledged_(Lsa{hello.flushed()}),
      sent_(Lsa{hello.flushed()}),
      grown_to_(log_->flushed().end.lsa),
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
  flushes_ = log_->OnFlush(task_.Runner());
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
    latest = {flushed, std::min(flushed, Lsa{message.applied()}), message.leaving()};
  }
  if (latest) hooks_.acknowledged(*latest);
  if (sent_.load() < log_->flushed().end.lsa) task_.Wake();
  if (call_->ReadsDone() || call_->Ended()) throw Error(Fault::kUnreachable, "the follower ended the stream");
}

bool LogSender::WindowIsOpen() const { return BytesBetween(acknowledged_, sent_) < kUnacknowledgedBytesMax; }

void LogSender::Step() {
  if (const auto error = read_error_.Get()) {
    hooks_.needs_log_from(acknowledged_);
    throw Error(*error);
  }
  if (Now() >= next_hold_) {
    next_hold_ = Now() + 100ms;
    hooks_.needs_log_from(acknowledged_);
  }
  const LogState state = log_->flushed();
  NoteGrowth(state);
  task_.WakeAfter(UntilNextSecond());
  if (!call_->CanWrite()) return;

  // The first message is small, so it shows how quick the link is.
  v1::LogChunk chunk;
  if (std::exchange(greeted_, true) && reader_->position().lsa < state.end.lsa && WindowIsOpen())
    AddRecords(state.end.lsa, chunk);
  const bool has_records = !chunk.records().empty();
  const bool more = reader_->position().lsa < state.end.lsa && WindowIsOpen();
  // The commits that follow a step of the clock would be measured by the old one.
  const Duration clock_lead = WallNow().time_since_epoch() - Now().time_since_epoch();
  if (std::chrono::abs(clock_lead - std::exchange(clock_lead_, clock_lead)) > 50ms) next_keep_alive_ = {};
  if ((has_records && (more || told_arrears_)) || Now() >= next_keep_alive_) {
    AddKeepAlive(state, chunk);
  } else if (!has_records) {
    return;
  }
  call_->Write(chunk);
  hooks_.sent(chunk.ByteSizeLong());
  if (more) task_.Wake();
}

void LogSender::NoteGrowth(const LogState& state) {
  const Lsa before = std::exchange(grown_to_, state.end.lsa);
  if (state.commit.lsa > before && captures_.size() < kCapturesMax &&
      state.lineage->current().primary == hooks_.own_name)
    captures_.push_back({state.end.lsa, WallNow()});
}

void LogSender::AddRecords(Lsa limit, v1::LogChunk& chunk) {
  chunk.set_from(reader_->position().lsa.byte);
  chunk.set_records(ReadChunk(*reader_, limit));
  const Lsa sent = sent_ = reader_->position().lsa;
  for (const AgedLsa& aged : hooks_.ages->Between({chunk.from()}, sent)) {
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

void LogSender::AddKeepAlive(const LogState& state, v1::LogChunk& chunk) {
  const Freshness freshness = hooks_.freshness();
  // The log is read after the arrears, so that no commit slips between the two.
  const Commit last = log_->flushed().commit;
  auto& keep_alive = *chunk.mutable_keep_alive();
  keep_alive.set_end(std::max(state.end.lsa, last.lsa).byte);
  keep_alive.set_last_commit(last.lsa.byte);
  keep_alive.set_last_commit_time(last.time.time_since_epoch().count());
  PutStamp(freshness, echo_, applied_, keep_alive);
  told_arrears_ = freshness.arrears.behind >= kArrearsWorthTelling;
  next_keep_alive_ = Now() + UntilNextSecond() - 10ms;
}

}  // namespace redoubt
