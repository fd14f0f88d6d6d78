#include "daemon/proxy/message_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/rfc7230.hpp>
#include <variant>

namespace redoubt::proxy {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using boost::beast::iequals;
using Text = boost::beast::string_view;

constexpr std::size_t kFieldsMax = 1000;
constexpr Flaw kTooLarge{431, "the first line and the headers are over 64 KiB, or over 1,000 lines"};
constexpr Flaw kAmbiguous{400, "Content-Length and Transfer-Encoding leave the body's end in doubt"};

Flaw FlawFor(const error_code& error) {
  using enum http::error;
  if (error == header_limit) return kTooLarge;
  if (error == bad_content_length || error == multiple_content_length || error == bad_transfer_encoding)
    return kAmbiguous;
  if (error == bad_version) return {400, "this is not HTTP/1.1 or HTTP/1.0"};
  if (error == bad_chunk || error == bad_chunk_extension) return {400, "a chunk of the body is malformed"};
  return {400, "this is not well-formed HTTP/1.1, without TLS"};
}

}  // namespace

template <bool kIsRequest>
class MessageReader::Parser final : public http::basic_parser<kIsRequest> {
 public:
  Parser(MessageReader& reader, bool has_no_body) : reader_(reader), head_(reader.head_) {
    this->header_limit(kHeadBytesMax);
    this->body_limit(UINT64_MAX);
    this->skip(has_no_body);
  }

  std::string* out = nullptr;
  bool as_chunks = false;

 private:
  void on_request_impl(http::verb, Text method, Text target, int version, error_code&) override {
    head_.method = method;
    head_.target = target;
    head_.is_old = version < 11;
  }

  void on_response_impl(int status, Text reason, int version, error_code&) override {
    head_.status = status;
    head_.reason = reason;
    head_.is_old = version < 11;
  }

  void on_field_impl(http::field known, Text name, Text value, error_code&) override {
    using enum http::field;
    if (reader_.has_head_) return;  // A trailer could pass for a header further on.
    if (++field_count_ > kFieldsMax) return void(reader_.flaw_ = kTooLarge);
    if (known == transfer_encoding) {
      if (!iequals(value, "chunked") || head_.is_old) reader_.flaw_ = kAmbiguous;
    } else if (known == connection) {
      for (const Text token : http::token_list(value)) {
        if (!iequals(token, "close") && !iequals(token, "keep-alive")) hop_by_hop_.emplace_back(token);
      }
    } else if (known == upgrade) {
      names_websocket_ = iequals(value, "websocket");
    } else if (known != content_length && known != keep_alive && known != proxy_connection && known != te &&
               known != trailer) {
      head_.fields.push_back({name, value});
    }
  }

  void on_header_impl(error_code&) override {
    if (hop_by_hop_.size() > 32) return void(reader_.flaw_ = kTooLarge);
    for (const std::string& name : hop_by_hop_)
      std::erase_if(head_.fields, [&](const Field& field) { return iequals(field.name, name); });
  }

  std::size_t on_body_impl(Text body, error_code&) override {
    if (body.empty()) return 0;
    if (as_chunks) fmt::format_to(std::back_inserter(*out), "{:x}\r\n", body.size());
    out->append(body.data(), body.size());
    if (as_chunks) out->append("\r\n");
    return body.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t, Text body, error_code& error) override {
    return on_body_impl(body, error);
  }
  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, error_code&) override {}
  void on_finish_impl(error_code&) override {}

  friend MessageReader;
  MessageReader& reader_;
  Head& head_;
  std::vector<std::string> hop_by_hop_;
  std::size_t field_count_ = 0;
  bool names_websocket_ = false;
};

struct MessageReader::Parsers {
  explicit Parsers(MessageReader& reader) : current(std::in_place_index<0>, reader, false) {}

  std::variant<Parser<false>, Parser<true>> current;
};

const std::string* Head::Find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(fields, [&](const Field& field) { return iequals(field.name, name); });
  return found == fields.end() ? nullptr : &found->value;
}

MessageReader::MessageReader() : parsers_(std::make_unique<Parsers>(*this)) {}

MessageReader::~MessageReader() = default;

void MessageReader::Begin(Kind kind) {
  head_.fields.clear();
  head_ = {.fields = std::move(head_.fields)};
  head_bytes_ = 0;
  has_head_ = is_done_ = false;
  flaw_.reset();
  kind == Kind::kRequest ? void(parsers_->current.emplace<1>(*this, false))
                         : void(parsers_->current.emplace<0>(*this, kind == Kind::kReplyToHead));
}

std::size_t MessageReader::ReadHead(std::string_view bytes) {
  // Some clients send a line's end after a body.
  std::size_t used =
      head_.method.empty() && head_.status == 0 ? std::min(bytes.find_first_not_of("\r\n"), bytes.size()) : 0;
  if (used < bytes.size()) {
    // Beast would wait for the end of a head that a TLS handshake, or a line without CR, never has.
    const std::size_t line_end = bytes.find('\n', used);
    if (head_bytes_ == 0 && (bytes[used] < ' ' || (line_end != bytes.npos && bytes[line_end - 1] != '\r'))) {
      flaw_ = FlawFor({});
      return 0;
    }
    std::visit(
        [&](auto& parser) {
          error_code error;
          used += parser.put(boost::asio::buffer(bytes.substr(used)), error);
          if (error && error != http::error::need_more) flaw_ = FlawFor(error);
          has_head_ = parser.is_header_done();
        },
        parsers_->current);
  }
  head_bytes_ += used;
  if (head_bytes_ + (has_head_ ? 0 : bytes.size() - used) > kHeadBytesMax) flaw_ = kTooLarge;
  if (has_head_ && !flaw_) FinishHead();
  return used;
}

void MessageReader::FinishHead() {
  std::visit(
      [&](auto& parser) {
        if (const auto length = parser.content_length()) head_.length = *length;
        head_.chunked = parser.chunked();
        head_.keeps_alive = parser.keep_alive();
        head_.upgrades_to_websocket = parser.upgrade() && parser.names_websocket_;
        is_done_ = parser.is_done();
      },
      parsers_->current);
}

std::size_t MessageReader::ReadBody(std::string_view bytes, std::string& out, bool as_chunks) {
  std::size_t used = 0;
  std::visit(
      [&](auto& parser) {
        parser.out = &out;
        parser.as_chunks = as_chunks;
        error_code error;
        while (used < bytes.size() && !parser.is_done() && !error)
          used += parser.put(boost::asio::buffer(bytes.substr(used)), error);
        if (error == http::error::need_more && bytes.size() - used > kHeadBytesMax)
          error = http::error::bad_chunk;
        if (error && error != http::error::need_more) flaw_ = FlawFor(error);
        if (parser.is_done() && !flaw_) NoteDone(out, as_chunks);
      },
      parsers_->current);
  return used;
}

void MessageReader::ReadEnd(std::string& out, bool as_chunks) {
  if (has_head_ && !head_.length && !head_.chunked) return NoteDone(out, as_chunks);
  flaw_ = {400, "the connection ended in the middle of a message"};
}

void MessageReader::NoteDone(std::string& out, bool as_chunks) {
  if (!std::exchange(is_done_, true) && as_chunks) out += "0\r\n\r\n";
}

}  // namespace redoubt::proxy
