#include "shared/rpc/rpc.h"

#include <gmock/gmock.h>
#include <google/protobuf/wrappers.pb.h>

#include <future>
#include <semaphore>

#include "shared/rpc/cluster_key.h"

namespace redoubt {
namespace {

using google::protobuf::BytesValue;
using testing::HasSubstr;

class Rpc : public testing::Test {
 protected:
  static constexpr Duration kPatience = 60s;

  static BytesValue Bytes(std::string value) {
    BytesValue message;
    message.set_value(std::move(value));
    return message;
  }

  static void Echo(const std::string&, const std::shared_ptr<Call>& call) {
    for (BytesValue message; call->Read(message, kPatience);) call->Write(message);
    call->Finish();
  }

  static Error ErrorOf(const Callback& action) {
    try {
      action();
    } catch (const Error& error) {
      return error;
    }
    ADD_FAILURE() << "nothing was thrown";
    return {Fault::kFailed, ""};
  }

  void Serve(Server::Handler handler) {
    server_ = Server::Listen(address_, key_, std::move(handler));
    address_ = fmt::format("127.0.0.1:{}", server_->port());
    if (!channel_) channel_ = Channel::To(address_, key_);
  }

  // Starts a call, and returns the client's end and the server's.
  std::pair<std::shared_ptr<Call>, std::shared_ptr<Call>> BothEnds() {
    Serve([this](const std::string&, const std::shared_ptr<Call>& call) { accepted_.set_value(call); });
    auto client = channel_->Open("/test/Keep", Bytes(""));
    auto served = accepted_.get_future().get();
    EXPECT_TRUE(served->Read(reply_, kPatience));
    return {client, served};
  }

  std::string Ask(const std::string& text) {
    return channel_->Ask(Method<BytesValue, BytesValue>("/test/Echo"), Bytes(text), kPatience).value();
  }

  const std::shared_ptr<Keyring> key_ = std::make_shared<Keyring>(GenerateClusterKey());
  std::string address_ = "127.0.0.1:0";
  std::promise<std::shared_ptr<Call>> accepted_;
  std::unique_ptr<Server> server_;
  std::shared_ptr<Channel> channel_;
  BytesValue reply_;
};

TEST_F(Rpc, StreamsInOrderBothWays) {
  Serve(Echo);
  const auto nth = [](int n) { return std::string(n * n % 70001, static_cast<char>(n)); };
  const auto call = channel_->Open("/test/Echo", Bytes(nth(0)));
  [[maybe_unused]] const auto writer = std::async(std::launch::async, [&] {
    for (int n = 1; n < 1000; ++n) call->Write(Bytes(nth(n)));
    call->Finish();
  });
  int count = 0;
  while (call->Read(reply_, kPatience)) EXPECT_TRUE(reply_.value() == nth(count++));
  EXPECT_EQ(count, 1000);
  EXPECT_TRUE(call->ReadsDone());
}

TEST_F(Rpc, AnErrorKeepsItsKindAndTextAndFollowsTheMessages) {
  Serve([](const std::string& method, const std::shared_ptr<Call>& call) {
    call->Write(Bytes("first"));
    throw Error(static_cast<Fault>(method.back() - '0'), "100% café\nbroke", "mend it");
  });
  for (int kind = 0; kind <= static_cast<int>(Fault::kCancelled); ++kind) {
    const auto call = channel_->Open(fmt::format("/test/{}", kind), Bytes(""));
    ASSERT_TRUE(call->Read(reply_, kPatience));
    const Error error = ErrorOf([&] { call->Read(reply_, kPatience); });
    EXPECT_EQ(error.fault(), static_cast<Fault>(kind));
    EXPECT_STREQ(error.what(), "100% café\nbroke; mend it");
  }
}

TEST_F(Rpc, ACallRightAfterTheServerReturnsSucceeds) {
  Serve(Echo);
  EXPECT_EQ(Ask("one"), "one");
  server_.reset();
  EXPECT_EQ(ErrorOf([&] { Ask("two"); }).fault(), Fault::kUnreachable);
  EXPECT_THAT(ErrorOf([&] { Ask("two"); }).what(), HasSubstr("nothing listens there"));
  Serve(Echo);
  EXPECT_EQ(Ask("three"), "three");
}

TEST_F(Rpc, EachSideRefusesAnotherKey) {
  Serve(Echo);
  Credentials other = GenerateClusterKey();
  channel_ = Channel::To(address_, std::make_shared<Keyring>(other));
  EXPECT_THAT(ErrorOf([&] { Ask("x"); }).what(), HasSubstr("different cluster key"));
  other.roots = key_->Get()->credentials.roots;
  channel_ = Channel::To(address_, std::make_shared<Keyring>(other));
  EXPECT_EQ(ErrorOf([&] { Ask("x"); }).fault(), Fault::kUnreachable);
}

TEST_F(Rpc, NewKeysApplyToNewCallsAndLeaveOpenOnesAlone) {
  Serve(Echo);
  const auto open = channel_->Open("/test/Echo", Bytes("before"));
  ASSERT_TRUE(open->Read(reply_, kPatience));
  const auto old_key = std::make_shared<Keyring>(key_->Get()->credentials);
  ASSERT_TRUE(key_->Replace(GenerateClusterKey()));

  open->Write(Bytes("after"));
  ASSERT_TRUE(open->Read(reply_, kPatience));
  EXPECT_EQ(reply_.value(), "after");
  EXPECT_EQ(Ask("new"), "new");
  channel_ = Channel::To(address_, old_key);
  EXPECT_THAT(ErrorOf([&] { Ask("old"); }).what(), HasSubstr("different cluster key"));
}

TEST_F(Rpc, APortIsNeverShared) {
  Serve(Echo);
  EXPECT_THAT(ErrorOf([&] { Server::Listen(address_, key_, Echo); }).what(), HasSubstr("in use"));
}

TEST_F(Rpc, APeerThatDoesNotReadStopsTheWriterAndCancellingWakesIt) {
  const auto [client, served] = BothEnds();
  const BytesValue megabyte = Bytes(std::string(1 << 20, 'x'));
  const Error full = ErrorOf([&, &served = served] {
    for (int count = 0; count < 100; ++count) served->Write(megabyte, 300ms);
  });
  EXPECT_THAT(full.what(), HasSubstr("has read nothing"));
  client->Cancel();
  const Error gone = ErrorOf([&, &served = served] {
    for (;;) served->Write(megabyte);
  });
  EXPECT_THAT(gone.what(), testing::Not(HasSubstr("has read nothing")));
  EXPECT_TRUE(served->Ended());
}

TEST_F(Rpc, DroppingACallIsNoCleanEnd) {
  auto [client, served] = BothEnds();
  client.reset();
  EXPECT_EQ(ErrorOf([&, &served = served] { served->Read(reply_, kPatience); }).fault(), Fault::kUnreachable);
  EXPECT_FALSE(served->ReadsDone());
}

TEST_F(Rpc, AServerStopsWhileItsCallsAreStillHeld) {
  const auto [client, served] = BothEnds();
  server_.reset();
  EXPECT_TRUE(served->Ended());
  EXPECT_THAT(ErrorOf([&, &client = client] { client->Read(reply_, kPatience); }).what(),
              HasSubstr("lost the connection"));
}

TEST_F(Rpc, EventsAnnounceArrivals) {
  const auto [client, served] = BothEnds();
  const auto events = std::make_shared<std::counting_semaphore<>>(0);
  client->OnEvent(Waker([events] { events->release(); }));
  served->Write(Bytes("news"));
  while (!client->TryRead(reply_)) ASSERT_TRUE(events->try_acquire_for(kPatience));
  EXPECT_EQ(reply_.value(), "news");
}

TEST_F(Rpc, MalformedAndOversizedMessagesAreErrors) {
  Serve(Echo);
  constexpr Method<BytesValue, google::protobuf::StringValue> kEchoAsText("/test/Echo");
  EXPECT_EQ(ErrorOf([&] { channel_->Ask(kEchoAsText, Bytes("\xff"), kPatience); }).fault(), Fault::kDamaged);
  EXPECT_THAT(ErrorOf([&] { Ask(std::string(kMessageBytesMax, 'x')); }).what(), HasSubstr("past the limit"));
  EXPECT_EQ(Ask("still here"), "still here");
}

}  // namespace
}  // namespace redoubt
