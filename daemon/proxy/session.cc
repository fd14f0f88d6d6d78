#include "daemon/proxy/session.h"

#include "shared/base/units.h"

namespace redoubt::proxy {
namespace {

// A body of this size is read before its request is sent, so that a slow client keeps no worker waiting.
constexpr std::uint64_t kGatheredBodyBytesMax = 64 << 10;
// Each byte of a body gives its sender this much more time.
constexpr Duration kTimeForByte = 2ms;
// All other clients wait for one that has stopped reading.
constexpr Duration kWritePatienceInDrain = 2s;
constexpr std::size_t kIdleBufferBytesMax = 16 << 10;
// A standby that is no nearer than this leaves the read to the primary. So does one for which many wait.
constexpr Duration kCatchUpPatience = 100ms;
constexpr std::size_t kCatchingUpMax = 256;
// What stands in front should be the one to close an idle connection.
constexpr int kIdleTimeouts = 4;

}  // namespace

Async<> Session::Serve(SessionContext& context, std::unique_ptr<ByteStream> client, Caller caller,
                       bool is_surplus) {
  Session session(context, std::move(client), std::move(caller));
  if (is_surplus) {
    co_await session.Refuse(503, "the proxy has all the connections that it may; try again");
  } else {
    co_await session.Run();
  }
  co_await session.Linger();
}

Session::Session(SessionContext& context, std::unique_ptr<ByteStream> client, Caller caller)
    : context_(context),
      client_(std::move(client)),
      caller_(std::move(caller)),
      place_(context.sessions.insert(context.sessions.end(), this)) {}

Session::~Session() { context_.sessions.erase(place_); }

void Session::Watch() {
  const Instant now = Now();
  if (now >= read_deadline_) {
    has_timed_out_ = true;
    client_->Interrupt();
  }
  const bool holds_up_drain = route_.visit && route_.generation != context_.doorway.generation();
  if ((!from_node() && now - context_.options.timeout >= writing_since_) ||
      (holds_up_drain && now - kWritePatienceInDrain >= writing_since_))
    client_->Abort();
  if (!route_.stream) return;
  // A client may end its side and still wait for the reply, so a request that may write is left to finish.
  const bool is_unwanted = traits_.only_reads && now > sent_ + 1s && !is_uploading_ && client_->HasEnded();
  is_cut_off_ = is_cut_off_ || is_unwanted || (holds_up_drain && (is_upgraded_ || is_stream_));
  if (context_.switchboard.IsAbandoned(route_) || now >= open_deadline_ || is_cut_off_) {
    route_.stream->Abort();
    if (is_cut_off_) client_->Interrupt();
  }
}

bool Session::Evict() {
  if (is_busy_ || from_node() || read_deadline_ == Instant::max()) return false;
  read_deadline_ = Instant::max();
  client_->FinishWriting();
  client_->Abort();
  return true;
}

Async<> Session::Run() {
  while (co_await ReadRequest()) {
    is_busy_ = true;
    const bool goes_on = co_await Answer();
    route_ = {};
    is_busy_ = false;
    if (!goes_on) co_return;
    for (Buffer* const buffer : {&from_client_, &from_upstream_}) {
      if (buffer->capacity() > kIdleBufferBytesMax) buffer->shrink_to_fit();
    }
    for (std::string* const text : {&to_client_, &to_upstream_, &body_start_, &reply_start_}) {
      text->clear();
      if (text->capacity() > kIdleBufferBytesMax) text->shrink_to_fit();
    }
  }
}

// Another node has its own limits on its clients.
Async<bool> Session::ReadFromClient(Duration patience) {
  if (!from_node() && patience != Duration::max()) read_deadline_ = Now() + patience;
  const ByteStream::Reading reading = co_await client_->Read(from_client_);
  read_deadline_ = Instant::max();
  co_return reading == ByteStream::Reading::kSome;
}

Async<bool> Session::ReadBodyFromClient() {
  const Instant start = Now();
  const std::size_t before = from_client_.size();
  const bool has_read = co_await ReadFromClient(body_patience_);
  const Duration earned = static_cast<std::int64_t>(from_client_.size() - before) * kTimeForByte;
  body_patience_ = std::min<Duration>(body_patience_ - (Now() - start) + earned, context_.options.timeout);
  co_return has_read;
}

Async<bool> Session::WriteToClient(std::string_view bytes) {
  writing_since_ = Now();
  const bool written = co_await client_->Write(bytes);
  writing_since_ = Instant::max();
  co_return written;
}

Async<bool> Session::Refuse(unsigned status, std::string_view text) {
  ++context_.refused;
  to_client_ = ErrorReply(status, text, request_.head());
  co_await WriteToClient(to_client_);
  co_return false;
}

Async<bool> Session::ReadRequest() {
  request_.Begin(MessageReader::Kind::kRequest);
  context_.sessions.splice(context_.sessions.end(), context_.sessions, place_);
  if (from_client_.size() == 0 && !co_await ReadFromClient(kIdleTimeouts * context_.options.timeout))
    co_return false;
  body_patience_ = context_.options.timeout;
  // For the whole head, or a byte now and then would keep the connection for ever.
  const Instant deadline = Now() + context_.options.timeout;
  for (;;) {
    if (!request_.has_head()) from_client_.consume(request_.ReadHead(ViewOf(from_client_)));
    const Head& head = request_.head();
    std::optional<Flaw> flaw = request_.flaw();
    if (!flaw && request_.has_head()) flaw = FindFlaw(head);
    if (!flaw && request_.has_head()) {
      traits_ = TraitsOf(head, caller_);
      from_client_.consume(request_.ReadBody(ViewOf(from_client_), body_start_, head.chunked));
      flaw = request_.flaw();
      const bool gathers = !request_.is_done() && !traits_.expects_continue && !traits_.awaits_admission &&
                           head.length.value_or(UINT64_MAX) <= kGatheredBodyBytesMax;
      if (!flaw && !gathers) co_return true;
    }
    if (flaw) co_return co_await Refuse(flaw->status, flaw->text);
    Async<bool> reading = request_.has_head() ? ReadBodyFromClient() : ReadFromClient(deadline - Now());
    if (co_await std::move(reading)) continue;
    co_return has_timed_out_&& co_await Refuse(408, "the request came too slowly");
  }
}

Async<bool> Session::FindRoute(Instant deadline) {
  using enum Switchboard::Choice;
  Switchboard& switchboard = context_.switchboard;
  for (const Instant start = Now();;) {
    route_ = {};
    const bool may_catch_up = context_.catching_up < kCatchingUpMax && Now() < start + kCatchUpPatience;
    const Switchboard::Choice choice = switchboard.Choose(traits_, from_node(), may_catch_up, route_);
    if (choice == kSend) {
      sent_ = Now();
      open_deadline_ = deadline;
      const bool is_open = co_await route_.stream->Open();
      open_deadline_ = Instant::max();
      if (is_open) co_return true;
      if (client_->HasEnded()) co_return false;
      switchboard.NoteRefusal(route_);
      if (Now() < deadline) continue;
    }
    route_ = {};
    if (choice == kDecline) {
      co_await WriteToClient(kDeclined);
      co_return false;
    }
    if (switchboard.is_closed())
      co_return co_await Refuse(503, "this node is stopping, and has not run the request");
    if (Now() >= deadline) {
      co_return co_await Refuse(503,
                                fmt::format("no primary could take the request within {}, and it has not run",
                                            FormatDuration(context_.options.timeout)));
    }
    if (choice == kHold && context_.held >= context_.held_max)
      co_return co_await Refuse(503, "too many requests are waiting for a primary, and this one has not run");
    std::size_t& count = choice == kHold ? context_.held : context_.catching_up;
    ++count;
    co_await switchboard.AwaitChange(choice);
    --count;
    if (Now() > start + 1s && client_->HasEnded()) co_return false;
  }
}

Async<bool> Session::Answer() {
  if (!from_node()) context_.last_request = Now();
  const Instant deadline = Now() + context_.options.timeout;
  Ending ending = Ending::kDeclined;
  while (ending == Ending::kDeclined) {
    is_upgraded_ = is_stream_ = false;
    if (!co_await FindRoute(deadline)) co_return false;
    ending = co_await Exchange();
    if (ending == Ending::kDeclined) context_.switchboard.NoteRefusal(route_);
  }
  ++(route_.node ? context_.forwarded : context_.local);
  if (ending == Ending::kWhole) co_return keeps_alive_;

  route_ = {};
  // Neither a client that has left nor a stream that it will open again is a failure.
  if (failure_ && !is_cut_off_ && !client_->HasEnded()) {
    ++context_.failed;
    Say(Level::kWarning, {}, fmt::format("the proxy failed a request: {}", failure_->text));
  }
  if (has_replied_ || !failure_ || is_cut_off_) {
    client_->Abort();  // An end could pass for that of the reply.
  } else {
    to_client_ = ErrorReply(failure_->status, failure_->text, request_.head());
    co_await WriteToClient(to_client_);
  }
  co_return false;
}

// Closing with bytes unread would reset the connection, and the client might never see the reply.
Async<> Session::Linger() {
  client_->FinishWriting();
  if (from_node()) co_return;
  for (const Instant end = Now() + 2s; Now() < end && co_await ReadFromClient(end - Now());)
    from_client_.clear();
}

}  // namespace redoubt::proxy
