#pragma once

#include <map>

#include "daemon/proxy/byte_stream.h"
#include "daemon/proxy/heads.h"
#include "daemon/proxy/own_databases.h"
#include "redoubt/v1/proxy.pb.h"

namespace redoubt::proxy {

// Another node's proxy, as this one hears it.
class OtherNode {
 public:
  OtherNode(const Executor& executor, std::string address, const std::shared_ptr<const Keyring>& keyring)
      : executor_(executor),
        address_(std::move(address)),
        channel_(Channel::To(address_, keyring)),
        tunnel_channel_(Channel::To(address_, keyring)) {}

  const std::string& address() const { return address_; }
  const v1::Announcement& word() const { return word_; }
  // Why it was last not heard.
  const std::optional<Error>& failure() const { return failure_; }
  bool is_silent() const;
  bool serves() const { return word_.serving() && !is_doubted_ && !is_silent(); }
  // It has turned a request away. That stands until its next word.
  void Doubt() { is_doubted_ = true; }

  // Calls it, if need be, and takes what it has said.
  void Listen(bool reads_locally, const Waker& on_news);
  // Finds how much of what it has said is shown here.
  void Compare(const OwnDatabases& databases);
  // Whether this node showed all that the other had, a moment ago.
  bool is_matched() const;
  const Bookmark& shown() const { return shown_; }

  std::unique_ptr<ByteStream> TakeTunnel();
  IdleStreams& idle_tunnels() { return idle_tunnels_; }

 private:
  const Executor executor_;
  const std::string address_;
  // Requests have a connection of their own, so that they hold up neither its word nor the log.
  const std::shared_ptr<Channel> channel_, tunnel_channel_;
  CallTo<method::kListen> call_;
  Instant next_call_, heard_, matched_;
  v1::Announcement word_;
  std::deque<std::pair<Instant, v1::Announcement>> unshown_;
  Bookmark shown_;
  bool is_doubted_ = false;
  std::optional<Error> failure_;
  IdleStreams idle_tunnels_{30s};
};

// Listens to every node that could be the primary, so that none has to be found when the role moves.
class OtherNodes {
 public:
  OtherNodes(const Executor& executor, std::shared_ptr<const Keyring> keyring, bool reads_locally,
             Waker on_news)
      : executor_(executor),
        keyring_(std::move(keyring)),
        reads_locally_(reads_locally),
        on_news_(std::move(on_news)) {}

  void SetAddresses(const std::vector<std::string>& addresses);
  void Listen(const OwnDatabases& databases);

  // The one that leads the latest epoch, or was last heard to. Null if none has been.
  const std::shared_ptr<OtherNode>& primary() const { return primary_; }
  // Why nodes cannot be heard.
  std::string Failures() const;
  std::vector<std::string> WithoutProxy() const;

 private:
  const Executor executor_;
  const std::shared_ptr<const Keyring> keyring_;
  const bool reads_locally_;
  const Waker on_news_;
  std::map<std::string, std::shared_ptr<OtherNode>> nodes_;
  std::shared_ptr<OtherNode> primary_;
};

}  // namespace redoubt::proxy
