// The log's sender and receiver, over gRPC on loopback.

#include <gmock/gmock.h>

#include <future>

#include "redoubt/v1/replication.pb.h"
#include "shared/rpc/cluster_key.h"
#include "shared/shipping/log_receiver.h"
#include "shared/shipping/log_sender.h"
#include "support/eventually.h"
#include "support/model_database.h"
#include "support/temporary_folder.h"

namespace redoubt {
namespace {

using testing::HasSubstr;

class Shipping : public testing::Test {
 protected:
  static constexpr Duration kPatience = 60s;

  // Both begin with the same log, as after a seed.
  Shipping() {
    source_->Flush();
    LogReader reader(source_->folder(), copy_->appended().end.lsa);
    copy_->AppendCopied(copy_->appended().end.lsa, ReadChunk(reader, End(*source_), kMiB));
    copy_->Flush();
  }

  static Lsa End(const Log& log) { return log.flushed().end.lsa; }

  std::shared_ptr<Log> NewLog(const char* name) const {
    RealFileSystem().MakeFolder(folder_ / name);
    return std::make_shared<Log>(LogFolder{&RealFileSystem(), folder_ / name}, FirstLogState(), 256 * kKiB);
  }

  void Commit(int count) {
    for (; count > 0; --count) database_.Change(60);
    source_->Flush();
  }

  // The server's end of the call that `start` makes. Its first message goes to `hello_`.
  std::shared_ptr<Call> Accept(const Callback& start) {
    accepted_ = {};
    auto accepted = accepted_.get_future();
    start();
    std::shared_ptr<Call> call = accepted.get();
    EXPECT_TRUE(call->Read(hello_, kPatience));
    return call;
  }

  std::shared_ptr<Call> StartReceiver() {
    return Accept([&] {
      receiver_.emplace(*channel_, copy_,
                        LogReceiver::Options{.self = {.name = "standby"},
                                             .applied = [this] { return applied_.load(); },
                                             .offered = [](const UpstreamNews&, bool) {},
                                             .flushed = [] {},
                                             .ages = &copy_ages_,
                                             .lags = &lags_});
    });
  }

  void StartSender(const std::shared_ptr<Call>& call) {
    const auto note = [this](const Acknowledgement& latest) { acknowledged_.Exchange(latest); };
    sender_.emplace(source_, hello_, call,
                    LogSender::Hooks{.freshness = [] { return Freshness{.silence = 7s}; },
                                     .acknowledged = NonBlocking<const Acknowledgement&>(note),
                                     .needs_log_from = [this](Lsa lsa) { held_ = lsa; },
                                     .sent = [](std::uint64_t) {},
                                     .ended = [this](const Error& error) { sender_error_.Exchange(error); },
                                     .ages = &source_ages_});
  }

  // The follower's end of a call to a sender.
  std::shared_ptr<Call> FollowByHand() {
    std::shared_ptr<Call> call;
    StartSender(Accept([&] { call = channel_->Open(method::kFollow.path, Acknowledging(End(*copy_))); }));
    return call;
  }

  static v1::FollowMessage Acknowledging(Lsa flushed) {
    v1::FollowMessage message;
    message.set_flushed(flushed.byte);
    return message;
  }

  // The source's log past the copy's end.
  v1::LogChunk NextChunk() const {
    LogReader reader(source_->folder(), End(*copy_));
    v1::LogChunk chunk;
    chunk.set_from(End(*copy_).byte);
    chunk.set_records(ReadChunk(reader, End(*source_), kMiB));
    return chunk;
  }

  bool AllIsAcknowledged() const {
    return Eventually([&] { return acknowledged_.Get().flushed == End(*source_); });
  }

  const TemporaryFolder folder_;
  const std::shared_ptr<Log> source_ = NewLog("source"), copy_ = NewLog("copy");
  ModelDatabase database_{*source_, 1};
  Ages source_ages_{RealFileSystem(), folder_ / "source-ages"},
      copy_ages_{RealFileSystem(), folder_ / "ages"};
  LagMeter lags_;
  std::atomic<Lsa> applied_, held_;
  Guarded<Acknowledgement> acknowledged_;
  Guarded<std::optional<Error>> sender_error_;
  v1::FollowMessage hello_;

  const std::shared_ptr<Keyring> key_ = std::make_shared<Keyring>(GenerateClusterKey());
  std::promise<std::shared_ptr<Call>> accepted_;
  const std::unique_ptr<Server> server_ = Server::Listen(
      "127.0.0.1:0", key_, [this](const auto&, const auto& call) { accepted_.set_value(call); });
  const std::shared_ptr<Channel> channel_ = Channel::To(fmt::format("127.0.0.1:{}", server_->port()), key_);
  std::optional<LogSender> sender_;
  std::optional<LogReceiver> receiver_;
};

TEST_F(Shipping, ABacklogAndLaterCommitsArriveAsTheSameLog) {
  Commit(300);
  StartSender(StartReceiver());
  for (int burst = 0; burst < 10; ++burst) Commit(5);
  ASSERT_TRUE(AllIsAcknowledged());
  EXPECT_EQ(copy_->flushed().end, source_->flushed().end);
  EXPECT_EQ(copy_->flushed().commit.checksum, database_.states.back().first.checksum);
  EXPECT_GT(copy_->folder().Segments().size(), 1);
  EXPECT_EQ(copy_->folder().Segments(), source_->folder().Segments());
  EXPECT_EQ(receiver_->news().currency.silence(), 7s);
}

TEST_F(Shipping, ProgressAndLeavingAreReported) {
  StartSender(StartReceiver());
  Commit(3);
  ASSERT_TRUE(AllIsAcknowledged());
  EXPECT_EQ(acknowledged_.Get().applied, Lsa());
  applied_ = End(*copy_);
  receiver_->Nudge();
  EXPECT_TRUE(Eventually([&] { return acknowledged_.Get().applied == End(*copy_); }));
  EXPECT_FALSE(acknowledged_.Get().leaving);
  receiver_->Leave();
  EXPECT_TRUE(Eventually([&] { return acknowledged_.Get().leaving; }));
}

TEST_F(Shipping, AFollowerResumesWhereItsLogEnds) {
  StartSender(StartReceiver());
  Commit(3);
  ASSERT_TRUE(AllIsAcknowledged());
  receiver_.reset();
  ASSERT_TRUE(Eventually([&] { return sender_error_.Get().has_value(); }));
  EXPECT_EQ(sender_error_.Get()->fault(), Fault::kUnreachable);
  const LogPoint left_at = copy_->flushed().end;
  EXPECT_EQ(held_.load(), left_at.lsa);

  Commit(3);
  StartSender(StartReceiver());
  EXPECT_EQ((LogPoint{{hello_.flushed()}, hello_.chain()}), left_at);
  ASSERT_TRUE(AllIsAcknowledged());
  EXPECT_EQ(copy_->flushed().end, source_->flushed().end);
}

TEST_F(Shipping, OnlyMembersAreSentWhatIsNotFlushed) {
  database_.Change(60);
  source_->Offer();
  const std::shared_ptr<Call> call = FollowByHand();
  v1::LogChunk chunk;
  ASSERT_TRUE(call->Read(chunk, kPatience));
  EXPECT_EQ(chunk.records(), "");
  ASSERT_TRUE(call->Read(chunk, kPatience));
  EXPECT_EQ(chunk.records(), "");
  source_->Flush();
  while (chunk.records().empty()) ASSERT_TRUE(call->Read(chunk, kPatience));
  EXPECT_TRUE(chunk.records() == NextChunk().records());
}

TEST_F(Shipping, AnAcknowledgementOfWhatWasNotSentCountsForNothing) {
  const std::shared_ptr<Call> call = FollowByHand();
  call->Write(Acknowledging({End(*source_).byte + 1}));
  ASSERT_TRUE(Eventually([&] { return sender_error_.Get().has_value(); }));
  EXPECT_THAT(sender_error_.Get()->what(), HasSubstr("which it was not sent"));
  EXPECT_EQ(acknowledged_.Get().flushed, Lsa());
}

TEST_F(Shipping, ABadChunkIsNeverAppendedButWhatCameBeforeItIs) {
  const struct {
    const char* rule;
    void (*spoil)(v1::LogChunk&);
  } cases[] = {
      {"a flipped bit", [](v1::LogChunk& chunk) { chunk.mutable_records()->back() ^= 1; }},
      {"a record cut short", [](v1::LogChunk& chunk) { chunk.mutable_records()->pop_back(); }},
      {"a gap", [](v1::LogChunk& chunk) { chunk.set_from(chunk.from() + 1); }},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.rule);
    Commit(1);
    const v1::LogChunk good = NextChunk();
    const LogPoint good_end = source_->flushed().end;
    Commit(1);
    v1::LogChunk bad;
    bad.set_from(good_end.lsa.byte);
    bad.set_records(NextChunk().records().substr(good.records().size()));
    c.spoil(bad);

    const std::shared_ptr<Call> call = StartReceiver();
    call->Write(good);
    call->Write(bad);
    ASSERT_TRUE(Eventually([&] { return receiver_->error().has_value(); }));
    EXPECT_EQ(receiver_->error()->fault(), Fault::kDamaged);
    EXPECT_EQ(copy_->appended().end, good_end);
    EXPECT_EQ(copy_->flushed().end, good_end);
  }
}

TEST_F(Shipping, TheReceiverKeepsTheLastCommitsAndTheReasonOfASenderThatEnds) {
  Commit(2);
  const std::shared_ptr<Call> call = StartReceiver();
  call->Write(NextChunk());
  call->Fail(Error(Fault::kNotKept, "the log is gone"));
  ASSERT_TRUE(Eventually([&] { return receiver_->error().has_value(); }));
  EXPECT_EQ(receiver_->error()->fault(), Fault::kNotKept);
  EXPECT_EQ(copy_->flushed().end, source_->flushed().end);
}

}  // namespace
}  // namespace redoubt
