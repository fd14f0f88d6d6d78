#include "shared/shipping/log_sender.h"

#include "redoubt/v1/replication.pb.h"
#include "shared/base/poll.h"

namespace redoubt {
namespace {

constexpr std::size_t kChunkBytes = 512 * kKiB;
constexpr std::uint64_t kUnacknowledgedBytesMax = 16 * kMiB;

}  // namespace

std::string ReadChunk(LogReader& reader, Lsa limit) {
  std::string bytes;
  for (PackedRecord record; bytes.size() < kChunkBytes && reader.Next(limit, record);)
    bytes += reader.last_bytes();
  return bytes;
}

LogSender::LogSender(std::shared_ptr<Log> log, Lsa from, std::shared_ptr<Call> call, Hooks hooks)
    : log_(std::move(log)),
      call_(std::move(call)),
      hooks_(std::move(hooks)),
      reader_(std::in_place, log_->folder(), from),
      acknowledged_(from),
      sent_(from),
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
    acknowledged_ = flushed;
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
  task_.WakeAfter(UntilNextSecond());
  if (!call_->CanWrite()) return;

  v1::LogChunk chunk;
  if (reader_->position().lsa < state.end.lsa && WindowIsOpen()) {
    chunk.set_from(reader_->position().lsa.byte);
    chunk.set_records(ReadChunk(*reader_, state.end.lsa));
    sent_ = reader_->position().lsa;
    for (const AgedLsa& aged : hooks_.ages->Between({chunk.from()}, sent_)) {
      v1::LogChunk::Age& age = *chunk.add_ages();
      age.set_lsa(aged.lsa.byte);
      age.set_microseconds(aged.age.count());
    }
  }
  const bool more = !chunk.records().empty() && reader_->position().lsa < state.end.lsa;
  if (more || Now() >= next_keep_alive_) {
    const Freshness freshness = hooks_.freshness();
    auto& keep_alive = *chunk.mutable_keep_alive();
    keep_alive.set_end(state.end.lsa.byte);
    keep_alive.set_last_commit(state.commit.lsa.byte);
    keep_alive.set_last_commit_time(state.commit.time.time_since_epoch().count());
    keep_alive.set_now((WallNow() + freshness.clock_offset).time_since_epoch().count());
    keep_alive.set_silence(freshness.silence.count());
    next_keep_alive_ = Now() + UntilNextSecond() - 10ms;
  } else if (chunk.records().empty()) {
    return;
  }
  call_->Write(chunk);
  hooks_.sent(chunk.ByteSizeLong());
  if (more) task_.Wake();
}

}  // namespace redoubt
