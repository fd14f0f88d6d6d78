#include "shared/shipping/send_window.h"

#include <algorithm>
#include <utility>

namespace redoubt {
namespace {

constexpr std::uint64_t kWindowBytesMin = 8 * kKiB, kWindowBytesMax = 16 * kMiB, kMessageLogMax = 512 * kKiB;
// A poll between two nodes has a second for both ways.
constexpr Duration kQueueingMax = 250ms, kWindowRemembered = 5s;

}  // namespace

std::size_t SendWindow::Room() const {
  return sent_ - received_ >= size_ ? 0 : std::min(size_ / 4, kMessageLogMax);
}

bool SendWindow::NoteSent(std::uint64_t end, Instant now) {
  const std::uint64_t bytes = end - std::exchange(sent_, end);
  if (now > probed_at_ + kWindowRemembered && sent_ - received_ == bytes)
    size_ = std::min(size_, kFirstBytes);
  if (sent_ - received_ < size_ / 4) return false;
  probes_.push_back({end, bytes, now});
  probed_at_ = now;
  return true;
}

void SendWindow::NoteReceived(std::uint64_t end, Instant now) {
  received_ = std::clamp(end, received_, sent_);
  for (; !probes_.empty() && probes_.front().end <= received_; probes_.pop_front()) {
    const Probe& probe = probes_.front();
    const Duration delay = now - probe.sent;
    quickest_ = std::min(quickest_, delay);
    // The first answers may have queued behind other streams, so a round trip is never taken to be long.
    const Duration queueing = delay - std::min<Duration>(quickest_, 1s);
    if (queueing < kQueueingMax / 2) {
      size_ = std::min(size_ + probe.bytes, kWindowBytesMax);
    } else if (queueing > kQueueingMax && probe.sent >= shrunk_at_) {
      size_ = std::max(queueing > 2 * kQueueingMax ? size_ / 2 : size_ - size_ / 8, kWindowBytesMin);
      shrunk_at_ = now;
    }
  }
}

}  // namespace redoubt
