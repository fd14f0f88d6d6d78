#include "daemon/proxy/heads.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <boost/beast/core/string.hpp>
#include <boost/beast/http/status.hpp>
#include <charconv>

namespace redoubt::proxy {
namespace {

using boost::beast::iequals;

constexpr std::string_view kCookie = "redoubt_seen=";

// Many frameworks take X_Forwarded_For for X-Forwarded-For.
bool StartsLike(std::string_view name, std::string_view lower) {
  const auto folded = [](char c) {
    return absl::ascii_isalnum(c) || c == '/' ? absl::ascii_tolower(c) : '-';
  };
  return name.size() >= lower.size() && std::ranges::equal(name.substr(0, lower.size()), lower, {}, folded);
}

bool IsBetweenProxies(std::string_view name) { return StartsLike(name, "redoubt-"); }

bool DescribesClient(std::string_view name) {
  constexpr std::string_view kNames[] = {"x-forwarded", "forwarded",   "x-real-ip",
                                         "client-ip",   "x-client-ip", "true-client-ip"};
  return std::ranges::any_of(kNames, [&](std::string_view each) { return StartsLike(name, each); });
}

// The real ones are never among a head's fields.
bool PassesForFraming(std::string_view name) {
  return StartsLike(name, "content-length") || StartsLike(name, "transfer-encoding");
}

void AddFraming(std::string& out, const Head& head, bool chunked) {
  if (head.length) AddField(out, "Content-Length", fmt::format_int(*head.length).c_str());
  if (chunked) out += "Transfer-Encoding: chunked\r\n";
}

// One that is malformed is as good as one of another primary's.
std::optional<Bookmark> BookmarkIn(std::string_view cookies) {
  for (std::size_t at = 0; (at = cookies.find(kCookie, at)) != cookies.npos; ++at) {
    if (at != 0 && cookies[at - 1] != ' ' && cookies[at - 1] != ';') continue;
    Bookmark bookmark;
    const char* const end = cookies.data() + cookies.size();
    const char* const dot =
        std::from_chars(cookies.data() + at + kCookie.size(), end, bookmark.series, 16).ptr;
    const bool is_whole =
        dot != end && *dot == '.' && std::from_chars(dot + 1, end, bookmark.number).ec == std::errc();
    return is_whole ? bookmark : Bookmark();
  }
  return std::nullopt;
}

}  // namespace

void AddField(std::string& out, std::string_view name, std::string_view value) {
  out.append(name).append(": ").append(value).append("\r\n");
}

Caller Caller::At(const boost::asio::ip::address& address, const std::vector<Network>& trusted) {
  namespace ip = boost::asio::ip;
  const ip::address_v6 wide =
      address.is_v6() ? address.to_v6() : ip::make_address_v6(ip::v4_mapped, address.to_v4());
  const auto holds = [bytes = wide.to_bytes()](const Network& network) {
    for (unsigned bit = 0; bit < network.bits; ++bit) {
      if (((bytes[bit / 8] ^ network.address[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
    }
    return true;
  };
  return {std::ranges::any_of(trusted, holds) ? Kind::kTrustedFront : Kind::kClient,
          wide.is_v4_mapped() ? ip::make_address_v4(ip::v4_mapped, wide).to_string() : wide.to_string()};
}

Verdict VerdictIn(const Head& reply) {
  const std::string* const verdict = reply.status == 100 ? reply.Find("Redoubt-Verdict") : nullptr;
  return verdict == nullptr       ? Verdict::kNone
         : *verdict == "admitted" ? Verdict::kAdmitted
                                  : Verdict::kDeclined;
}

std::optional<Flaw> FindFlaw(const Head& request) {
  const auto hosts =
      std::ranges::count_if(request.fields, [](const Field& field) { return iequals(field.name, "host"); });
  if (hosts > 1 || (hosts == 0 && !request.is_old))
    return Flaw{400, "a request needs exactly one Host header"};
  if (request.method == "CONNECT") return Flaw{405, "this proxy does not take CONNECT"};
  if (request.upgrades_to_websocket &&
      (request.method != "GET" || request.chunked || request.length.value_or(0) != 0))
    return Flaw{400, "a WebSocket begins with a GET that has no body"};
  if (const std::string* const expected = request.Find("Expect");
      expected != nullptr && !iequals(*expected, "100-continue"))
    return Flaw{417, "the only Expect that is met is 100-continue"};
  return std::nullopt;
}

RequestTraits TraitsOf(const Head& request, const Caller& caller) {
  const bool gets = request.method == "GET" || request.method == "HEAD";
  const bool from_node = caller.kind == Caller::Kind::kOtherNode;
  RequestTraits traits{.only_reads = gets || request.method == "OPTIONS",
                       .may_stay_local = gets && !request.upgrades_to_websocket && !from_node};
  for (const auto& [name, value] : request.fields) {
    if (iequals(name, "cookie") && !traits.bookmark) traits.bookmark = BookmarkIn(value);
    traits.expects_continue |= iequals(name, "expect") && !request.is_old;
    traits.wants_bookmark |= from_node && name == kWantsBookmark;
    traits.awaits_admission |= from_node && name == kAwaitsAdmission;
  }
  return traits;
}

void WriteRequestHead(const Head& request, const Caller& caller, std::string_view host, std::string& out) {
  using enum Caller::Kind;
  out.append(request.method).append(" ").append(request.target).append(" HTTP/1.1\r\n");
  const std::string* const named_host = request.Find("Host");
  if (named_host == nullptr) AddField(out, "Host", host);
  std::string path;  // Of the proxies before this one.
  bool has_proto = false, has_host = named_host == nullptr;
  for (const auto& [name, value] : request.fields) {
    if (IsBetweenProxies(name) || PassesForFraming(name) || iequals(name, "expect")) continue;
    if (caller.kind != kOtherNode && DescribesClient(name)) {
      if (caller.kind == kClient ||
          !std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '-'; }))
        continue;
      has_proto = has_proto || iequals(name, "x-forwarded-proto");
      has_host = has_host || iequals(name, "x-forwarded-host");
      if (iequals(name, "x-forwarded-for")) {
        path.append(value).append(", ");
        continue;
      }
    }
    AddField(out, name, value);
  }
  if (caller.kind != kOtherNode) {
    AddField(out, "X-Forwarded-For", path + caller.address);
    if (!has_proto) AddField(out, "X-Forwarded-Proto", "http");
    if (!has_host) AddField(out, "X-Forwarded-Host", *named_host);
  }
  AddFraming(out, request, request.chunked);
  if (request.upgrades_to_websocket) out += "Connection: Upgrade\r\nUpgrade: websocket\r\n";
}

void WriteReplyHead(const Head& reply, const Head& request, ReplyFraming framing,
                    const std::optional<Bookmark>& bookmark, std::string& out) {
  out.append("HTTP/1.1 ")
      .append(fmt::format_int(reply.status).c_str())
      .append(" ")
      .append(reply.reason)
      .append("\r\n");
  for (const auto& [name, value] : reply.fields) {
    if (!IsBetweenProxies(name)) AddField(out, name, value);
  }
  if (bookmark) {
    fmt::format_to(std::back_inserter(out), "Set-Cookie: {}{:x}.{}; Path=/; HttpOnly; SameSite=Lax\r\n",
                   kCookie, bookmark->series, bookmark->number);
  }
  if (reply.status == 101) out += "Connection: Upgrade\r\nUpgrade: websocket\r\n";
  if (reply.status >= 200) {
    AddFraming(out, reply, framing.chunked);
    out += !framing.keeps_alive ? "Connection: close\r\n"
           : request.is_old     ? "Connection: keep-alive\r\n"
                                : "";
  }
  out += "\r\n";
}

std::string ErrorReply(unsigned status, std::string_view text, const Head& request) {
  namespace http = boost::beast::http;
  const std::string body = fmt::format("redoubt: {}\n", text);
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: text/plain; charset=utf-8\r\nCache-Control: no-store\r\n{}"
      "Content-Length: {}\r\nConnection: close\r\n\r\n{}",
      status, std::string_view(http::obsolete_reason(http::int_to_status(status))),
      status == 503 ? "Retry-After: 1\r\n" : "", body.size(), request.method == "HEAD" ? "" : body);
}

bool IsEventStream(const Head& reply) {
  const std::string* const type = reply.Find("Content-Type");
  return type != nullptr && StartsLike(*type, "text/event-stream");
}

}  // namespace redoubt::proxy
