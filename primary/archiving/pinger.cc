#include "primary/archiving/pinger.h"

#include "shared/bucket/http_client.h"

namespace redoubt {

Pinger::Pinger(const Workspace& work, std::string url, Duration every)
    : work_(work),
      url_(std::move(url)),
      every_(every),
      task_(Lane::kArchiveLog, [this] { Ping(); }, [](const Error&) {}) {}

void Pinger::NoteAllWell() {
  if (Now() < next_.load()) return;
  next_ = Now() + every_;
  task_.Wake();
}

// The URL may be a secret, so no message has it.
void Pinger::Ping() {
  const IncomingReply reply = SendRequest({.url = url_}, *work_.cancellation);
  const bool failed = reply.status < 200 || reply.status >= 400;
  if (std::exchange(failing_, failed) || !failed) return;
  work_.journal.Note("archive", "the URL of --archive-ping cannot be fetched: " +
                                    (reply.status == 0 ? reply.body : fmt::format("HTTP {}", reply.status)));
}

}  // namespace redoubt
