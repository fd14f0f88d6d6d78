#pragma once

#include "applier/changes/change_feed.h"
#include "applier/serving/consumer_positions.h"
#include "shared/base/guarded.h"
#include "shared/shipping/followers.h"
#include "shared/shipping/peer.h"

namespace redoubt {

// The names of holds on the log start with these. No node's name has a line end.
inline constexpr char kConsumerHold[] = "consumer\n", kReplicaHold[] = "replica\n", kAuditHold[] = "audit\n";

// What a node's streams of changes have in common. It outlives them.
struct ChangeSource {
  Store& store;
  RowCache& cache;
  ConsumerPositions& consumers;
  std::function<Freshness()> freshness;
  std::function<Peer()> self;
  // A stream has failed through no fault of its reader's.
  std::function<void(const std::string& hold, const Error& error)> failed;
};

// One call. A derived class ends its own constructor with Start, and begins its destructor with Stop.
class ChangeStream {
 public:
  ChangeStream(const ChangeSource& source, std::shared_ptr<Call> call, std::string hold,
               const std::string& address);
  virtual ~ChangeStream() = default;

  const std::string& hold() const { return hold_; }
  bool ended() const { return call_->Ended(); }
  Follower reader() const;

  // Tells the reader not to come back.
  void Dismiss(const std::string& why);
  void Stop();

 protected:
  // The LSA that the next waiting request acknowledges, if there is one.
  virtual std::optional<Lsa> ReadAcknowledgement() = 0;
  // The reader needs nothing from before this any more.
  virtual void Acknowledged(Lsa /*lsa*/) {}
  // Sends what is waiting, or if `beat` is set at least a sign of life. False once the stream is to end.
  virtual bool Send(bool at_end, bool beat) = 0;
  // For a reader that would take long work for silence. It may come inside a commit.
  virtual void SendSignOfLife() {}

  void OpenFeed(TableFilter filter, CommitSink& sink, Detail detail, bool stays);
  // The log is held from `needed` on, once the filter is accepted: a mistyped one leaves no trace.
  void Start(Lsa needed);
  void Write(const Message& message);

  const ChangeSource& source_;
  const std::shared_ptr<Call> call_;
  std::optional<ChangeFeed> feed_;

 private:
  void Acknowledge(Lsa lsa);
  void HoldIfAccepted();
  void Interrupt();
  void Step();
  void End(const Error* error);

  const std::string hold_;
  Guarded<Follower> reader_;
  Store::Pin until_accepted_;
  std::atomic<bool> started_ = false;  // The cache may wake it while it is still being made.
  Instant next_beat_ = Now();
  Subscription flushes_;
  const Lane lane_;
  Task task_;
};

// Each is given the call's first message.
std::shared_ptr<ChangeStream> ServeConsumer(const ChangeSource& source, const v1::ChangesRequest& request,
                                            const std::shared_ptr<Call>& call);
std::shared_ptr<ChangeStream> ServeReplica(const ChangeSource& source, const v1::ReplicateRequest& request,
                                           const std::shared_ptr<Call>& call);

}  // namespace redoubt
