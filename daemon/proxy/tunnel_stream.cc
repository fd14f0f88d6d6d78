#include "daemon/proxy/tunnel_stream.h"

#include "redoubt/v1/proxy.pb.h"

namespace redoubt::proxy {
namespace {

// The most that is on its way in one direction. A call's own queues would hold megabytes for each slow
// client.
constexpr std::size_t kWindowBytes = 256 << 10, kPartBytes = 64 << 10;

class TunnelStream : public ByteStream {
 public:
  TunnelStream(const Executor& executor, std::shared_ptr<Call> call, bool accepted)
      : call_(std::move(call)), news_(executor, [this] { TakeNews(); }), is_open_(accepted) {
    if (accepted) Send({});
    call_->OnEvent(news_.waker());
  }
  ~TunnelStream() override { call_->Finish(); }

  Async<bool> Open() override {
    for (const auto since = interruptions_; !is_open_ && !has_ended_ && since == interruptions_;)
      co_await changed_.Wait();
    co_return is_open_ && !has_ended_;
  }

  Async<Reading> Read(Buffer& buffer) override {
    for (const auto since = interruptions_; arrived_.empty(); co_await changed_.Wait()) {
      if (has_failed_ || since != interruptions_) co_return Reading::kFailed;
      if (has_ended_) co_return Reading::kEnd;
    }
    for (std::size_t count = 0; count < kPartBytes && !arrived_.empty(); arrived_.pop_front()) {
      const std::string& part = arrived_.front();
      buffer.commit(asio::buffer_copy(buffer.prepare(part.size()), asio::buffer(part)));
      count += part.size();
      taken_ += part.size();
    }
    ReportTaken();
    co_return Reading::kSome;
  }

  Async<bool> Write(std::string_view bytes) override {
    for (const auto since = interruptions_; !bytes.empty();) {
      if (has_ended_ || since != interruptions_) co_return false;
      if (room_ == 0 || !call_->CanWrite()) {
        co_await changed_.Wait();
        continue;
      }
      const std::string_view part = bytes.substr(0, std::min(room_, kPartBytes));
      room_ -= part.size();
      bytes.remove_prefix(part.size());
      Send(part);
    }
    co_return !has_failed_;
  }

  void FinishWriting() override { call_->Finish(); }

  void Interrupt() override {
    ++interruptions_;
    changed_.Ring();
  }

  void Abort() override {
    call_->Cancel();
    arrived_.clear();
    Fail();
  }

  bool HasEnded() override { return has_ended_; }
  bool IsQuiet() override { return !has_ended_ && arrived_.empty() && !call_->Ended(); }

 private:
  void Fail() {
    has_ended_ = has_failed_ = true;
    changed_.Ring();
  }

  void Send(std::string_view bytes) {
    v1::TunnelBytes message;
    message.set_data(bytes.data(), bytes.size());
    message.set_taken(static_cast<std::uint32_t>(std::exchange(taken_, 0)));
    try {
      call_->Write(message, {});
    } catch (const Error&) {
      // A reply may have arrived whole before the call ended, and the reader gets that first.
      TakeMessages();
      Fail();
    }
  }

  void ReportTaken() {
    if (taken_ >= kWindowBytes / 4 && !has_ended_ && call_->CanWrite()) Send({});
  }

  void TakeMessages() {
    try {
      for (v1::TunnelBytes message; call_->TryRead(message);) {
        is_open_ = true;
        room_ += message.taken();
        if (!message.data().empty()) arrived_.push_back(std::move(*message.mutable_data()));
      }
      has_ended_ = has_ended_ || call_->ReadsDone();
    } catch (const Error&) {
      Fail();
    }
  }

  void TakeNews() {
    TakeMessages();
    ReportTaken();
    changed_.Ring();
  }

  const std::shared_ptr<Call> call_;
  Summons news_;
  Bell changed_;
  std::deque<std::string> arrived_;
  std::size_t room_ = kWindowBytes, taken_ = 0;
  std::uint64_t interruptions_ = 0;
  bool is_open_, has_ended_ = false, has_failed_ = false;
};

}  // namespace

std::unique_ptr<ByteStream> TunnelOn(const Executor& executor, std::shared_ptr<Call> accepted) {
  return std::make_unique<TunnelStream>(executor, std::move(accepted), true);
}

std::unique_ptr<ByteStream> TunnelTo(const Executor& executor, Channel& channel) {
  return std::make_unique<TunnelStream>(executor, channel.Open(method::kTunnel.path, v1::TunnelBytes()),
                                        false);
}

}  // namespace redoubt::proxy
