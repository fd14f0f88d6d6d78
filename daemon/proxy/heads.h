// What the proxy checks, removes and adds in the heads that it passes on.
#pragma once

#include <boost/asio/ip/address.hpp>

#include "daemon/config/options.h"
#include "daemon/proxy/message_reader.h"

namespace redoubt::proxy {

// Who sent a request.
struct Caller {
  enum class Kind { kClient, kTrustedFront, kOtherNode };

  static Caller At(const boost::asio::ip::address& address, const std::vector<Network>& trusted);

  Kind kind = Kind::kOtherNode;
  std::string address;
};

// Names the commits that a client has seen, as in v1::Announcement. Series 0 is no primary's.
struct Bookmark {
  std::uint64_t series = 0, number = 0;
};

struct RequestTraits {
  bool only_reads = false;  // By its method.
  bool may_stay_local = false;
  bool expects_continue = false;
  std::optional<Bookmark> bookmark;
  // What another node's proxy has asked for.
  bool wants_bookmark = false, awaits_admission = false;
};

// Headers that proxies send each other. Clients and the application neither see them nor can send them.
inline constexpr std::string_view kWantsBookmark = "Redoubt-Bookmark", kAwaitsAdmission = "Redoubt-Await";
// The primary's answers, before it has sent a request to the application. After the second it never will.
inline constexpr std::string_view kAdmitted = "HTTP/1.1 100 Continue\r\nRedoubt-Verdict: admitted\r\n\r\n",
                                  kDeclined = "HTTP/1.1 100 Continue\r\nRedoubt-Verdict: declined\r\n\r\n";
enum class Verdict { kNone, kAdmitted, kDeclined };
Verdict VerdictIn(const Head& reply);

void AddField(std::string& out, std::string_view name, std::string_view value);

std::optional<Flaw> FindFlaw(const Head& request);
RequestTraits TraitsOf(const Head& request, const Caller& caller);
// All but the empty line that ends it. `host` is for a request that names none.
void WriteRequestHead(const Head& request, const Caller& caller, std::string_view host, std::string& out);

struct ReplyFraming {
  bool chunked = false, keeps_alive = false;
};
void WriteReplyHead(const Head& reply, const Head& request, ReplyFraming framing,
                    const std::optional<Bookmark>& bookmark, std::string& out);
// A whole reply of the proxy's own, after which it closes the connection.
std::string ErrorReply(unsigned status, std::string_view text, const Head& request);

bool IsEventStream(const Head& reply);

}  // namespace redoubt::proxy
