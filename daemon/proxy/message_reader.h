// Takes HTTP/1.1 messages apart. The proxy passes on no framing that it was sent, and writes its own, so the
// two sides of it cannot disagree about where a message ends.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace redoubt::proxy {

inline constexpr std::size_t kHeadBytesMax = 64 << 10;

struct Field {
  std::string name, value;
};

// A message's first line and its headers.
struct Head {
  std::string method, target;  // Of a request.
  unsigned status = 0;         // Of a reply.
  std::string reason;
  bool is_old = false;  // HTTP/1.0.
  // Without those that concern only this connection, or the framing.
  std::vector<Field> fields;
  std::optional<std::uint64_t> length;
  bool chunked = false, keeps_alive = false, upgrades_to_websocket = false;

  // The first of that name, in any letter case.
  const std::string* Find(std::string_view name) const;
};

// Why a message is not passed on.
struct Flaw {
  unsigned status = 400;
  const char* text = "";
};

class MessageReader {
 public:
  enum class Kind { kRequest, kReply, kReplyToHead };

  MessageReader();
  ~MessageReader();

  // Before each message.
  void Begin(Kind kind);
  // These two return how much of `bytes` they have used. The rest must be offered again, with what follows
  // it.
  std::size_t ReadHead(std::string_view bytes);
  // Appends the body's bytes to `out`, as chunks if asked.
  std::size_t ReadBody(std::string_view bytes, std::string& out, bool as_chunks);
  // The connection has ended, which is how some replies do.
  void ReadEnd(std::string& out, bool as_chunks);

  bool has_head() const { return has_head_; }
  Head& head() { return head_; }
  bool is_done() const { return is_done_; }
  const std::optional<Flaw>& flaw() const { return flaw_; }

 private:
  template <bool kIsRequest>
  class Parser;
  struct Parsers;

  void FinishHead();
  void NoteDone(std::string& out, bool as_chunks);

  const std::unique_ptr<Parsers> parsers_;
  Head head_;
  std::size_t head_bytes_ = 0;
  bool has_head_ = false, is_done_ = false;
  std::optional<Flaw> flaw_;
};

}  // namespace redoubt::proxy
