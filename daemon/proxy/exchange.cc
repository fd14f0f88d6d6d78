// One request and its reply. The two directions run side by side, since an application may reply before it
// has read the request.
#include "daemon/proxy/session.h"

namespace redoubt::proxy {
namespace {

// Without --sync a reply waits only to learn its commit's place in the log.
constexpr Duration kBookmarkPatience = 1s;
constexpr std::uint64_t kGatheredReplyBytesMax = 64 << 10;

// An application that leaves a body unread takes it for the next request, whose reply another client would
// get.
bool NeedsOwnConnection(const Head& request, const Route& route) {
  return !route.node && (request.chunked || request.length.value_or(0) != 0);
}

}  // namespace

bool Session::Fail(Failure failure) {
  if (!failure_) failure_ = failure;
  return false;
}

Async<Session::Ending> Session::Exchange() {
  failure_.reset();
  has_replied_ = false;
  from_upstream_.clear();
  Ending ending = co_await SendRequest();
  if (ending == Ending::kWhole) ending = co_await RelayReply();
  route_.visit.reset();
  if (is_uploading_) co_await StopUpload();
  keeps_alive_ = keeps_alive_ && request_.is_done();
  if (ending == Ending::kWhole && has_sent_all_ && !is_upgraded_ && reply_.head().keeps_alive &&
      from_upstream_.size() == 0 && !NeedsOwnConnection(request_.head(), route_))
    context_.switchboard.KeepStream(route_);
  co_return ending;
}

Async<Session::Ending> Session::SendRequest() {
  // Only what is kept can be sent elsewhere, so more goes to another node only once that has admitted it.
  const bool awaits_admission = route_.node && !request_.is_done();
  to_upstream_.clear();
  WriteRequestHead(request_.head(), caller_, context_.options.application, to_upstream_);
  if (route_.node && context_.options.reads_locally) AddField(to_upstream_, kWantsBookmark, "1");
  if (awaits_admission) AddField(to_upstream_, kAwaitsAdmission, "1");
  if (NeedsOwnConnection(request_.head(), route_)) AddField(to_upstream_, "Connection", "close");
  if (!route_.node) context_.switchboard.application().NoteRequest();
  to_upstream_.append("\r\n").append(body_start_);
  BeginReply();
  // If this fails, the reply says more.
  has_sent_all_ = co_await route_.stream->Write(to_upstream_) && request_.is_done();
  if (request_.is_done()) co_return Ending::kWhole;

  if (awaits_admission) {
    if (!co_await ReadReplyHead()) co_return Ending::kFailed;
    if (VerdictIn(reply_.head()) != Verdict::kAdmitted) co_return Ending::kWhole;
  }
  const std::string_view go_on = traits_.awaits_admission   ? kAdmitted
                                 : traits_.expects_continue ? "HTTP/1.1 100 Continue\r\n\r\n"
                                                            : "";
  if (!go_on.empty() && !co_await WriteToClient(go_on)) co_return Ending::kFailed;
  is_uploading_ = true;
  Launch(context_.executor, Upload());
  co_return Ending::kWhole;
}

Async<> Session::Upload() {
  while (!must_stop_upload_ && (is_upgraded_ || !request_.is_done())) {
    to_upstream_.clear();
    if (is_upgraded_) {
      to_upstream_ = ViewOf(from_client_);
      from_client_.clear();
    } else {
      from_client_.consume(request_.ReadBody(ViewOf(from_client_), to_upstream_, request_.head().chunked));
    }
    if (!to_upstream_.empty() && !request_.flaw()) {
      if (!co_await route_.stream->Write(to_upstream_)) break;
      has_sent_all_ = request_.is_done();
    } else if (request_.flaw() ||
               !co_await (is_upgraded_ ? ReadFromClient(Duration::max()) : ReadBodyFromClient())) {
      if (request_.flaw()) Fail({request_.flaw()->status, request_.flaw()->text});
      if (has_timed_out_) Fail({408, "the request's body came too slowly"});
      // The application must not take a part of a body for the whole.
      if (!must_stop_upload_) is_upgraded_ ? route_.stream->FinishWriting() : route_.stream->Abort();
      break;
    }
  }
  is_uploading_ = false;
  upload_ended_.Ring();
}

Async<> Session::StopUpload() {
  must_stop_upload_ = true;
  has_sent_all_ = false;
  route_.stream->Abort();
  client_->Interrupt();
  while (is_uploading_) co_await upload_ended_.Wait();
  must_stop_upload_ = false;
}

void Session::BeginReply() {
  using enum MessageReader::Kind;
  reply_.Begin(request_.head().method == "HEAD" ? kReplyToHead : kReply);
}

Async<bool> Session::ReadReplyHead() {
  while (!reply_.has_head()) {
    from_upstream_.consume(reply_.ReadHead(ViewOf(from_upstream_)));
    if (reply_.flaw()) break;
    if (reply_.has_head() || co_await route_.stream->Read(from_upstream_) == ByteStream::Reading::kSome)
      continue;
    co_return Fail(
        {502, route_.node ? "the primary was lost before it replied, and the request may have run"
              : route_.stops != context_.doorway.stops()
                  ? "the application had to be stopped before it replied, and the request may have run"
                  : "the application closed the connection without a reply, and the request may have run"});
  }
  const bool is_asked_for = reply_.head().status != 101 ||
                            (request_.head().upgrades_to_websocket && reply_.head().upgrades_to_websocket);
  co_return (!reply_.flaw() && is_asked_for && reply_.head().status >= 100) ||
      Fail({502, "the application's reply is not well-formed HTTP/1.1, or its headers are over 64 KiB"});
}

Async<bool> Session::Clear() {
  if (!context_.switchboard.MustHold(route_)) co_return true;
  const ReplyGate::Outcome outcome =
      co_await context_.switchboard.ClearReply(route_, waiter_, context_.options.timeout);
  if (outcome == ReplyGate::Outcome::kTimedOut)
    co_return Fail({504,
                    "commits that the reply may depend on were not acknowledged in time; the request has "
                    "run, and may or may not last"});
  co_return outcome == ReplyGate::Outcome::kCleared ||
      Fail({502,
            "this node changed its role before the reply was safe; the request has run, and may or may not "
            "last"});
}

// A short reply to a write is read whole, so that its cookie can name all that the request has committed.
Async<bool> Session::GatherReply(bool chunked) {
  const bool gathers = route_.bookmark && !traits_.only_reads &&
                       reply_.head().length.value_or(UINT64_MAX) <= kGatheredReplyBytesMax;
  reply_start_.clear();
  for (;;) {
    from_upstream_.consume(reply_.ReadBody(ViewOf(from_upstream_), reply_start_, chunked));
    if (!reply_.flaw() && (reply_.is_done() || !gathers)) co_return true;
    if (reply_.flaw() || co_await route_.stream->Read(from_upstream_) != ByteStream::Reading::kSome)
      co_return Fail({502, "the reply was malformed, or cut short"});
  }
}

Async<bool> Session::ClearHead(std::optional<Bookmark>& bookmark) {
  Switchboard& switchboard = context_.switchboard;
  if (!co_await Clear()) co_return false;
  if (!route_.bookmark) co_return true;
  // The application may yet commit, and only the primary is sure to show that.
  if (!traits_.only_reads && !reply_.is_done()) {
    bookmark.emplace();
    co_return true;
  }
  if (!route_.holds_reply &&
      co_await switchboard.ClearReply(route_, waiter_, kBookmarkPatience) != ReplyGate::Outcome::kCleared) {
    bookmark.emplace();
    co_return true;
  }
  // A cookie keeps a reply out of caches, so a read gets one only if it may have written, or to replace an
  // old one.
  const Bookmark now = switchboard.bookmark();
  if (!traits_.only_reads || now.number != route_.bookmark->number ||
      (traits_.bookmark && traits_.bookmark->series != now.series))
    bookmark = now;
  co_return true;
}

Async<Session::Ending> Session::RelayReply() {
  const Head &request = request_.head(), &reply = reply_.head();
  for (;;) {
    if (!co_await ReadReplyHead()) co_return Ending::kFailed;
    if (route_.node && VerdictIn(reply) == Verdict::kDeclined) co_return Ending::kDeclined;
    if (reply.status >= 200 || reply.status == 101) break;
    if (reply.status != 100 && !request.is_old) {
      to_client_.clear();
      WriteReplyHead(reply, request, {}, {}, to_client_);
      if (!co_await Clear() || !co_await WriteToClient(to_client_)) co_return Ending::kFailed;
    }
    BeginReply();
  }

  if (!route_.node) context_.switchboard.application().NoteReply();
  const bool has_no_length = !reply.length && !reply_.is_done(), chunked = has_no_length && !request.is_old;
  std::optional<Bookmark> bookmark;
  if (!co_await GatherReply(chunked) || !co_await ClearHead(bookmark)) co_return Ending::kFailed;
  is_upgraded_ = reply.status == 101;
  is_stream_ = request.method == "GET" && has_no_length && IsEventStream(reply);
  const bool ends_with_connection = has_no_length && !chunked;
  keeps_alive_ = request.keeps_alive && request_.is_done() && !is_upgraded_ && !ends_with_connection &&
                 !context_.is_leaving;

  to_client_.clear();
  WriteReplyHead(reply, request, {chunked, keeps_alive_}, bookmark, to_client_);
  to_client_ += reply_start_;
  if (is_upgraded_) {
    is_uploading_ = true;
    Launch(context_.executor, Upload());
  }
  if (ends_with_connection) client_->FailIfDropped(true);
  if (!co_await RelayBody(chunked)) co_return Ending::kFailed;
  if (ends_with_connection) client_->FailIfDropped(false);
  co_return Ending::kWhole;
}

// What came with the head has been cleared with it.
Async<bool> Session::RelayBody(bool chunked) {
  using enum ByteStream::Reading;
  for (ByteStream::Reading reading = kSome;;) {
    if (is_upgraded_) {
      to_client_ += ViewOf(from_upstream_);
      from_upstream_.clear();
    } else {
      from_upstream_.consume(reply_.ReadBody(ViewOf(from_upstream_), to_client_, chunked));
      if (reading == kEnd) reply_.ReadEnd(to_client_, chunked);
      if (reply_.flaw()) co_return Fail({502, "the reply was malformed, or cut short"});
    }
    const bool is_over = is_upgraded_ ? reading == kEnd : reply_.is_done();
    if (is_over) route_.visit.reset();
    has_replied_ = true;
    if (!to_client_.empty() && !co_await WriteToClient(to_client_)) co_return false;
    if (is_over) co_return true;
    to_client_.clear();

    reading = co_await route_.stream->Read(from_upstream_);
    if (reading == kFailed) co_return Fail({502, "the reply was cut short"});
    // An end says something too: that the reply is whole.
    if (reading == kEnd && !is_upgraded_ && !route_.node && route_.stops != context_.doorway.stops())
      co_return Fail({502, "the application was stopped in the middle of a reply"});
    if (!co_await Clear()) co_return false;
  }
}

}  // namespace redoubt::proxy
