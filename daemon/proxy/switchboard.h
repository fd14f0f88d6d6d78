#pragma once

#include "daemon/proxy/announcer.h"
#include "daemon/proxy/application_link.h"
#include "daemon/proxy/other_nodes.h"
#include "daemon/proxy/reply_gate.h"

namespace redoubt::proxy {

// Where a request is sent, and what its reply must wait for.
struct Route {
  std::unique_ptr<ByteStream> stream;  // It may have yet to be opened.
  std::shared_ptr<OtherNode> node;     // Null for this node's application, which the rest is about.

  Doorway::Visit visit;
  std::uint64_t generation = 0, stops = 0;  // The doorway's.
  std::uint64_t tenure = 0;
  bool holds_reply = false;
  std::optional<Bookmark> bookmark;  // As of now, if the reply may have to bring a later one.
};

// Knows where requests can go, and wakes those that wait when that changes.
class Switchboard {
 public:
  enum class Choice {
    kSend,
    kHold,     // Until `changed` rings.
    kCatchUp,  // This standby is about to show what the client has seen. Until `caught_up` rings.
    kDecline,  // It came from another node, which may send it elsewhere.
  };

  Switchboard(const Executor& executor, const ProxyOptions& options, Doorway& doorway,
              std::shared_ptr<const Keyring> keyring);

  // Thread-safe. It is for the databases' progress, and costs nothing while no one waits for that.
  Waker waker() const;

  void SetDatabases(OwnDatabases::List with_logs, OwnDatabases::List table_replicas);
  void AddListener(std::shared_ptr<Call> call, bool reads_locally);
  void Close();
  // Four times a second.
  void Tick();

  // Fills `route` for kSend.
  Choice Choose(const RequestTraits& traits, bool from_node, bool may_catch_up, Route& route);
  // The request has not reached the application, and should go elsewhere, or later.
  void NoteRefusal(const Route& route);
  void KeepStream(Route& route);
  // Whether the node that has the request is lost, and another has taken its place.
  bool IsAbandoned(const Route& route) const;
  Async<> AwaitChange(Choice choice);

  // Also if --sync has been turned on since the request was sent.
  bool MustHold(const Route& route);
  // Call it after the application's bytes have been read.
  Async<ReplyGate::Outcome> ClearReply(const Route& route, ReplyGate::Waiter& waiter, Duration patience);
  Bookmark bookmark() const { return announcer_.bookmark(); }

  bool is_closed() const { return is_closed_; }
  std::size_t held_replies() const { return gate_.size(); }
  // As in v1::ProxyStatus.
  std::string Destination() const;
  // Why requests are held.
  std::string Obstacle() const;
  const OtherNodes& others() const { return others_; }
  ApplicationLink& application() { return application_; }

 private:
  bool Serves() const;
  bool ServesReads() const;
  bool IsSync() const;
  void Review();
  void ReviewSoon();

  const ProxyOptions& options_;
  Doorway& doorway_;
  const bool holds_replies_;
  Summons review_;
  const std::shared_ptr<std::atomic<bool>> is_attentive_ = std::make_shared<std::atomic<bool>>();
  OwnDatabases databases_;
  ApplicationLink application_;
  OtherNodes others_;
  Announcer announcer_;
  ReplyGate gate_;
  Bell changed_, caught_up_;
  std::tuple<std::uint64_t, bool, bool, bool, bool, const OtherNode*> last_seen_;
  Timer poll_;
  bool is_polling_ = false, is_closed_ = false;
  Subscription doorway_changes_;
};

}  // namespace redoubt::proxy
