#pragma once

#include <list>

#include "daemon/proxy/switchboard.h"

namespace redoubt::proxy {

class Session;

// What all sessions share.
struct SessionContext {
  const Executor executor;
  const ProxyOptions& options;
  const Doorway& doorway;
  Switchboard& switchboard;
  const std::size_t held_max;

  std::list<Session*> sessions;  // The one that has waited longest for its client comes first.
  Instant last_request = Instant::min();
  bool is_leaving = false;
  std::size_t held = 0, catching_up = 0;
  std::uint64_t local = 0, forwarded = 0, refused = 0, failed = 0;
};

// One client's connection, or another node's tunnel, and its requests one after the other.
class Session {
 public:
  static Async<> Serve(SessionContext& context, std::unique_ptr<ByteStream> client, Caller caller,
                       bool is_surplus);

  Session(SessionContext& context, std::unique_ptr<ByteStream> client, Caller caller);
  ~Session();

  // Ends whatever has run out of time, or of purpose. It runs a few times a second, and when the doorway
  // closes.
  void Watch();
  // False unless it was only waiting for its client to send a request, and is now closed.
  bool Evict();
  // With a request that will end by itself.
  bool is_busy() const { return is_busy_ && !is_upgraded_ && !is_stream_; }

 private:
  // Why a request failed after it was sent.
  struct Failure {
    unsigned status = 502;
    const char* text = "";
  };
  enum class Ending { kWhole, kDeclined, kFailed };

  bool from_node() const { return caller_.kind == Caller::Kind::kOtherNode; }

  // session.cc: the client's side. Those that give false have said why, if they could.
  Async<> Run();
  Async<bool> ReadRequest();
  Async<bool> ReadFromClient(Duration patience);
  Async<bool> ReadBodyFromClient();
  Async<bool> WriteToClient(std::string_view bytes);
  Async<bool> Refuse(unsigned status, std::string_view text);
  Async<bool> FindRoute(Instant deadline);
  Async<bool> Answer();
  Async<> Linger();

  // exchange.cc: one request and its reply, by `route_`.
  Async<Ending> Exchange();
  Async<Ending> SendRequest();
  Async<> Upload();
  Async<> StopUpload();
  Async<Ending> RelayReply();
  void BeginReply();
  Async<bool> ReadReplyHead();
  Async<bool> RelayBody(bool chunked);
  Async<bool> Clear();
  Async<bool> GatherReply(bool chunked);
  Async<bool> ClearHead(std::optional<Bookmark>& bookmark);
  bool Fail(Failure failure);

  SessionContext& context_;
  const std::unique_ptr<ByteStream> client_;
  const Caller caller_;
  const std::list<Session*>::iterator place_;
  Instant read_deadline_ = Instant::max(), writing_since_ = Instant::max(), open_deadline_ = Instant::max();
  bool is_busy_ = false;  // With a request that has been read.
  bool has_timed_out_ = false, is_cut_off_ = false;
  Buffer from_client_, from_upstream_;
  std::string to_client_, to_upstream_;

  // Of the present request.
  MessageReader request_, reply_;
  RequestTraits traits_;
  std::string body_start_;  // What came with its head, which is kept until it has been admitted.
  Duration body_patience_{};
  std::string reply_start_;
  Instant sent_;
  Route route_;
  ReplyGate::Waiter waiter_;
  std::optional<Failure> failure_;
  bool has_replied_ = false, keeps_alive_ = false, is_upgraded_ = false;
  bool is_stream_ = false;  // Of events. Like a WebSocket, it may never end, and its client opens it again.
  bool is_uploading_ = false, has_sent_all_ = false, must_stop_upload_ = false;
  Bell upload_ended_;
};

}  // namespace redoubt::proxy
