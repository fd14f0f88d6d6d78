#include "shared/shipping/send_window.h"

#include <gtest/gtest.h>

#include <cmath>
#include <map>

namespace redoubt {
namespace {

struct Link {
  double bits_per_second;
  Duration round_trip;
  int streams;
};

struct Use {
  double share = 0;  // Of the link's time.
  Duration longest_queue{};
};

// Streams with endless backlogs share one queue for two minutes.
Use Play(const Link& link) {
  const Instant start = Instant() + 1h, end = start + 2min;
  std::vector<SendWindow> windows(link.streams, SendWindow(0));
  std::vector<std::uint64_t> sent(link.streams);
  std::multimap<Instant, std::pair<int, std::uint64_t>> answers;
  Instant free_at = start;
  Duration busy{};
  Use use;
  const auto fill = [&](int stream, Instant now) {
    while (const std::size_t room = windows[stream].Room()) {
      const Duration crossing(std::llround(8e6 * static_cast<double>(room) / link.bits_per_second));
      if (now > start + 10s) use.longest_queue = std::max(use.longest_queue, Duration((free_at - now) / 1us));
      free_at = std::max(free_at, now) + crossing;
      if (free_at < end) busy += crossing;
      sent[stream] += room;
      if (windows[stream].NoteSent(sent[stream], now))
        answers.emplace(free_at + link.round_trip, std::pair(stream, sent[stream]));
    }
  };
  for (int stream = 0; stream < link.streams; ++stream) fill(stream, start);
  while (!answers.empty() && answers.begin()->first < end) {
    const auto answer = answers.extract(answers.begin());
    const auto [stream, position] = answer.mapped();
    windows[stream].NoteReceived(position, answer.key());
    fill(stream, answer.key());
  }
  use.share = Seconds(busy) / Seconds(2min);
  return use;
}

TEST(SendWindow, FillsTheLinkAndLetsKeepAlivesThrough) {
  for (const Link& link : {Link{128e3, 50ms, 1}, Link{512e3, 1ms, 1}, Link{512e3, 600ms, 1},
                           Link{10e6, 20ms, 1}, Link{10e6, 20ms, 60}, Link{500e6, 150ms, 1}}) {
    SCOPED_TRACE(testing::Message() << link.bits_per_second << " bit/s, " << link.streams << " streams");
    const Use use = Play(link);
    EXPECT_GT(use.share, 0.9);
    EXPECT_LT(use.longest_queue, 2s);
  }
}

}  // namespace
}  // namespace redoubt
