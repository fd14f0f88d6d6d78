#include "applier/serving/change_stream.h"

#include "shared/base/poll.h"

namespace redoubt {

ChangeStream::ChangeStream(const ChangeSource& source, std::shared_ptr<Call> call, std::string hold,
                           const std::string& address)
    : source_(source),
      call_(std::move(call)),
      hold_(std::move(hold)),
      reader_({.name = hold_, .address = address, .streaming = true, .heard = Now()}),
      lane_(hold_.empty() || hold_.starts_with(kConsumerHold) ? Lane::kConsumers : Lane::kRows),
      task_(lane_, [this] { Step(); }, [this](const Error& error) { End(&error); }) {}

Follower ChangeStream::reader() const {
  Follower reader = reader_.Get();
  if (reader.streaming) reader.heard = Now();  // The connection's own pings tell when it is gone.
  return reader;
}

void ChangeStream::Dismiss(const std::string& why) {
  call_->Fail(Error(Fault::kRefused, why));
  PollUntil(100ms, [&] { return ended(); });
}

void ChangeStream::Stop() {
  call_->Cancel();
  task_.Stop();
  feed_.reset();
}

void ChangeStream::OpenFeed(TableFilter filter, CommitSink& sink, Detail detail, bool stays) {
  feed_.emplace(source_.cache, source_.store.RequireLog(),
                RowReader::Options{detail, stays, !hold_.empty(), task_.Waker()}, std::move(filter), sink,
                [this] { Interrupt(); });
}

void ChangeStream::Start(Lsa needed) {
  until_accepted_ = source_.store.PinLog(needed);
  HoldIfAccepted();
  flushes_ = feed_->log()->OnSettle(task_.Waker());
  started_ = true;
  call_->OnEvent(task_.Waker());
}

void ChangeStream::HoldIfAccepted() {
  if (!until_accepted_ || !feed_->accepted()) return;
  Acknowledge(*until_accepted_);
  until_accepted_ = nullptr;
}

void ChangeStream::Interrupt() {
  if (call_->Ended()) throw Error(Fault::kCancelled, "the reader has gone");
  HoldIfAccepted();
  if (Now() >= next_beat_ && call_->CanWrite()) SendSignOfLife();
}

// Inside a large commit, a reader that stalls holds a thread. It keeps it only while no other stream needs
// it.
void ChangeStream::Write(const Message& message) {
  constexpr Duration kTurn = 5s, kReaderPatience = 24h;
  HoldIfAccepted();
  for (const Instant start = Now();;) {
    const Instant turn_over = Now() + kTurn;
    try {
      call_->Write(message, kTurn);
      break;
    } catch (const Error&) {
      if (Now() < turn_over || IsCrowded(lane_) || Now() - start >= kReaderPatience) throw;
    }
  }
  next_beat_ = Now() + 900ms;
}

void ChangeStream::Acknowledge(Lsa lsa) {
  if (!hold_.empty()) source_.store.Hold(hold_, lsa);
  Acknowledged(lsa);
  reader_.Update([&](Follower& reader) { reader.flushed = reader.applied = lsa; });
}

void ChangeStream::Step() {
  if (!started_ || !feed_) return;
  while (const std::optional<Lsa> lsa = ReadAcknowledgement()) {
    if (feed_->accepted()) Acknowledge(std::min(*lsa, feed_->last().position.lsa));
  }
  if (call_->Ended()) throw Error(Fault::kCancelled, "the reader has gone");
  task_.WakeAfter(UntilNextSecond());
  if (!call_->CanWrite()) return;
  const ChangeFeed::Pumped pumped = feed_->Pump();
  HoldIfAccepted();
  if (!Send(pumped == ChangeFeed::Pumped::kAtEnd, Now() >= next_beat_)) return End(nullptr);
  if (pumped == ChangeFeed::Pumped::kMore) task_.Wake();
  if (pumped == ChangeFeed::Pumped::kWaiting) task_.WakeAfter(20ms);
}

void ChangeStream::End(const Error* error) {
  const bool own_fault = error != nullptr &&
                         (error->fault() == Fault::kDamaged || error->fault() == Fault::kFailed) &&
                         !call_->Ended();
  feed_.reset();
  until_accepted_ = nullptr;
  try {
    source_.consumers.Save({});
  } catch (const Error& failure) {
    source_.failed(hold_, failure);
  }
  error != nullptr ? call_->Fail(*error) : call_->Finish();
  if (own_fault) source_.failed(hold_, *error);
  reader_.Update([&](Follower& reader) {
    reader.streaming = false;
    reader.heard = Now();
    if (own_fault) reader.problem = error->what();
  });
}

}  // namespace redoubt
