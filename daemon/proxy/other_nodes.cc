#include "daemon/proxy/other_nodes.h"

#include "daemon/proxy/announcer.h"
#include "daemon/proxy/tunnel_stream.h"

namespace redoubt::proxy {
namespace {

// Requests that are sent to a node that has just died may have run, so it is given up soon.
constexpr Duration kSilence = 3 * kAnnounceEvery;
// A standby that is further behind than this serves no reads.
constexpr Duration kStalenessMax = 2s;
constexpr std::size_t kUnshownMax = 256;

}  // namespace

bool OtherNode::is_silent() const { return !call_ || Now() > heard_ + kSilence; }

bool OtherNode::is_matched() const { return Now() < matched_ + kStalenessMax; }

void OtherNode::Listen(bool reads_locally, const Waker& on_news) {
  if (!call_ && Now() >= next_call_) {
    v1::ListenRequest request;
    request.set_reads_locally(reads_locally);
    call_ = channel_->Start(method::kListen, request);
    call_->OnEvent(on_news);
    heard_ = {};
  }
  if (!call_) return;
  try {
    for (v1::Announcement word; call_->TryRead(word);) {
      heard_ = Now();
      is_doubted_ = false;
      failure_.reset();
      if (word.series() != word_.series()) unshown_.clear();
      word_ = word;
      if (!reads_locally || word.positions().empty()) continue;
      if (unshown_.size() == kUnshownMax) unshown_.pop_back();
      unshown_.emplace_back(heard_, std::move(word));
    }
    if (!call_->ReadsDone()) return;
  } catch (const Error& error) {
    failure_ = error;
  }
  call_.reset();
  next_call_ = Now() + kAnnounceEvery / 2;
  idle_tunnels_.Clear();
}

void OtherNode::Compare(const OwnDatabases& databases) {
  for (; !unshown_.empty() && databases.Show(unshown_.front().second); unshown_.pop_front()) {
    const auto& [heard, word] = unshown_.front();
    matched_ = heard;
    shown_ = {word.series(), word.number()};
  }
  // A rewind or a new seed may have taken it back.
  if (!databases.stand_by()) matched_ = {};
}

std::unique_ptr<ByteStream> OtherNode::TakeTunnel() {
  std::unique_ptr<ByteStream> idle = idle_tunnels_.Take();
  return idle ? std::move(idle) : TunnelTo(executor_, *tunnel_channel_);
}

void OtherNodes::SetAddresses(const std::vector<std::string>& addresses) {
  std::erase_if(nodes_, [&](const auto& entry) {
    entry.second->idle_tunnels().DropOld();
    // Requests that are under way still depend on its word.
    return entry.second.use_count() == 1 && !std::ranges::contains(addresses, entry.first);
  });
  for (const std::string& address : addresses) {
    if (!nodes_.contains(address))
      nodes_.emplace(address, std::make_shared<OtherNode>(executor_, address, keyring_));
  }
}

void OtherNodes::Listen(const OwnDatabases& databases) {
  primary_ = nullptr;
  const auto rank = [](const OtherNode& node) { return std::pair(node.word().epoch(), !node.is_silent()); };
  for (const auto& [address, node] : nodes_) {
    node->Listen(reads_locally_, on_news_);
    node->Compare(databases);
    if (node->word().positions().empty() || !databases.AreThoseOf(node->word())) continue;
    if (!primary_ || rank(*node) > rank(*primary_)) primary_ = node;
  }
}

std::string OtherNodes::Failures() const {
  std::string text;
  for (const auto& [address, node] : nodes_) {
    if (node->failure()) text += fmt::format("; {}", node->failure()->what());
  }
  return text;
}

std::vector<std::string> OtherNodes::WithoutProxy() const {
  std::vector<std::string> addresses;
  for (const auto& [address, node] : nodes_) {
    if (node->failure() && node->failure()->fault() == Fault::kUsage) addresses.push_back(address);
  }
  return addresses;
}

}  // namespace redoubt::proxy
