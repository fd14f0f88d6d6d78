#include "shared/shipping/log_receiver.h"

#include "redoubt/v1/replication.pb.h"
#include "shared/shipping/node_context.h"

namespace redoubt {
namespace {

constexpr std::size_t kFlushAfterBytes = 4 * kMiB;
constexpr std::uint64_t kAgeMicrosecondsMax = 1ULL << 52;  // Over a century, and far from overflowing.
constexpr Duration kReconnectAfter = 2 * kSilenceMax;
constexpr Duration kAcknowledgeEvery = 20ms;  // When no COMMIT waits for it.

}  // namespace

LogReceiver::LogReceiver(Channel& upstream, std::shared_ptr<Log> log, Options options)
    : log_(std::move(log)),
      options_(std::move(options)),
      last_message_(Now()),
      task_(
          Lane::kReplication, [this] { Step(); },
          [this](const Error& error) {
            call_->Cancel();
            std::unique_lock lock(mutex_);
            error_ = error;
            lock.unlock();
            options_.on_news();
          }) {
  log_->Flush();
  const LogState state = log_->flushed();
  received_ = acknowledged_flush_ = state.end.lsa;
  acknowledged_apply_ = options_.applied();
  v1::FollowMessage hello;
  hello.set_database(options_.self.database);
  hello.set_node(options_.self.name);
  hello.set_address(options_.self.address);
  hello.set_run(ThisRun());
  hello.set_incarnation(options_.self.incarnation);
  hello.set_database_id(state.lineage->database_id);
  hello.set_chain(state.end.chain);
  hello.set_delayed(options_.delayed);
  hello.set_seeded(options_.seeded);
  hello.set_flushed(acknowledged_flush_.byte);
  hello.set_applied(acknowledged_apply_.byte);
  hello.set_clock(Now().time_since_epoch().count());
  last_commit_ = state.commit.lsa;
  news_.currency = options_.currency;
  news_.currency.Reconnect();
  call_ = upstream.Start(method::kFollow, hello);
  call_->OnEvent(task_.Waker());
}

LogReceiver::~LogReceiver() {
  task_.Stop();
  call_->Finish();
}

UpstreamNews LogReceiver::news() const {
  const std::lock_guard lock(mutex_);
  return news_;
}

std::optional<Error> LogReceiver::error() const {
  const std::lock_guard lock(mutex_);
  return error_;
}

void LogReceiver::Leave() {
  leaving_ = true;
  task_.Wake();
}

void LogReceiver::Nudge() { task_.WakeAfter(kAcknowledgeEvery); }

void LogReceiver::Step() {
  UpstreamNews news = this->news();
  const bool first_contact = news.heard == Instant::min();
  std::size_t received = 0;
  std::optional<Error> failure;
  try {
    for (v1::LogChunk chunk; received < kFlushAfterBytes && call_->TryRead(chunk);) {
      Take(chunk, news);
      received += chunk.records().size();
    }
  } catch (const Error& error) {
    failure = error;  // What came before it is good, and may be the last that the primary ever sent.
  }
  if (received > 0) options_.must_flush_first() ? log_->Flush() : log_->Offer();
  const LogState state = log_->appended();
  if (news.heard != Instant::min()) {
    if (state.end.lsa >= news.last_commit) news.currency.NoteCaughtUp();
    if ((received > 0 || first_contact) && state.time != WallTime())
      news.currency.NoteCompleteTo(state.time, options_.ages->Of(state.end.lsa), Now(), WallNow());
    if (state.commit.lsa > std::exchange(last_commit_, state.commit.lsa))
      news.currency.NoteCommitArrived(Now());
  }
  {
    const std::lock_guard lock(mutex_);
    news_ = news;
  }
  // A COMMIT that waits comes before the readers, who then get a thread of their own.
  const bool awaited = state.lineage->membership.sync;
  if (received > 0) {
    options_.offered(news, awaited || received >= 16 * kKiB || news.end > state.end.lsa);
    log_->Flush();
  }
  try {
    if (!failure) Acknowledge(awaited);
  } catch (const Error&) {
    task_.Wake();  // The call has ended, and the next read tells why.
  }
  if (received > 0) options_.flushed();
  if (failure) throw Error(*failure);

  if (first_contact && news.heard != Instant::min()) options_.on_news();
  if (call_->ReadsDone()) throw Error(Fault::kUnreachable, "it ended the stream");
  if (Now() - last_message_ >= kReconnectAfter) throw Error(Fault::kUnreachable, "it has gone silent");
  received >= kFlushAfterBytes ? task_.Wake() : task_.WakeAfter(kReconnectAfter);
}

void LogReceiver::Take(const v1::LogChunk& chunk, UpstreamNews& news) {
  news.heard = last_message_ = Now();
  if (chunk.has_keep_alive()) {
    const auto& keep_alive = chunk.keep_alive();
    news.end = {keep_alive.end()};
    news.last_commit = {keep_alive.last_commit()};
    news.currency.NoteStamp(Currency::Stamp::Of(keep_alive), options_.applied(), Now(), WallNow());
    owes_answer_ = true;
  }
  if (!chunk.records().empty() && chunk.from() != received_.byte)
    throw Error(Fault::kDamaged,
                fmt::format("the log received for LSA {} is out of place", ToString(received_)));
  received_.byte += chunk.records().size();
  log_->SettleUpTo({received_.byte - std::min(chunk.unsettled_bytes(), received_.byte)});
  if (chunk.answer_now()) Answer();
  if (chunk.partial() || !partial_.empty()) partial_ += chunk.records();
  if (partial_.size() > kMessageBytesMax)
    throw Error(Fault::kDamaged, "a record that was received has no end");
  if (chunk.partial() || chunk.records().empty()) return;
  const WallTime arrived = WallNow() + news.currency.clock_offset();
  const Lsa end = received_;
  const std::string joined = std::exchange(partial_, {});
  const std::string_view records = joined.empty() ? chunk.records() : joined;
  log_->AppendCopied({end.byte - records.size()}, records);
  for (const v1::LogChunk::Age& age : chunk.ages()) {
    options_.ages->Learn(
        {std::min(Lsa{age.lsa()}, end), Duration(std::min(age.microseconds(), kAgeMicrosecondsMax))});
  }
  Lsa noted;
  for (const v1::LogChunk::Capture& capture : chunk.captures()) {
    noted = std::min(Lsa{capture.lsa()}, end);
    options_.lags->NoteArrival(noted, WallTime(Duration(capture.time())), arrived);
  }
  if (noted != end) options_.lags->NoteArrival(end, {}, arrived);
}

void LogReceiver::Acknowledge(bool awaited) {
  const Lsa flushed = log_->flushed().end.lsa, applied = options_.applied();
  const bool leaving = leaving_;
  if (!owes_answer_ && flushed == acknowledged_flush_ && applied == acknowledged_apply_ &&
      leaving == said_leaving_)
    return;
  const Duration early = last_acknowledgement_ + kAcknowledgeEvery - Now();
  const bool urgent = BytesBetween(acknowledged_flush_, flushed) >= (awaited ? 1 : kMiB);
  if (early > Duration() && !urgent) return task_.WakeAfter(early);
  Answer();
}

void LogReceiver::Answer() {
  if (!call_->CanWrite() || call_->Ended()) return;
  const Lsa flushed = log_->flushed().end.lsa, applied = options_.applied();
  const bool leaving = leaving_;
  v1::FollowMessage message;
  message.set_flushed(flushed.byte);
  message.set_applied(applied.byte);
  message.set_leaving(leaving);
  if (received_ > flushed) message.set_received(received_.byte);
  message.set_clock(Now().time_since_epoch().count());
  call_->Write(message);
  last_acknowledgement_ = Now();
  acknowledged_flush_ = flushed;
  acknowledged_apply_ = applied;
  said_leaving_ = leaving;
  owes_answer_ = false;
}

}  // namespace redoubt
