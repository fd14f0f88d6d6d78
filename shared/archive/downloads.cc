#include "shared/archive/downloads.h"

#include "shared/base/poll.h"
#include "shared/base/thread_pool.h"

namespace redoubt {
namespace {

constexpr std::uint64_t kKeptDownloadBytes = 96 * kMiB;
constexpr std::size_t kKeptDownloads = 256;

}  // namespace

Downloads::~Downloads() {
  *abandoned_ = true;
  AwaitLastUse(abandoned_);
}

bool Downloads::Has(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::contains(entries_, name, &Entry::name);
}

std::shared_future<Downloads::Content> Downloads::Find(const std::string& name, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (const auto known = std::ranges::find(entries_, name, &Entry::name); known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
    return known->content;
  }
  for (; !entries_.empty() && (bytes_ + bytes > kKeptDownloadBytes || entries_.size() >= kKeptDownloads);
       entries_.pop_back())
    bytes_ -= entries_.back().bytes;
  std::promise<Content> result;
  entries_.push_front({name, bytes, result.get_future()});
  bytes_ += bytes;
  Spawn(Lane::kDownloads,
        [archive = archive_, abandoned = abandoned_, name, result = std::move(result)] mutable {
          try {
            std::optional<std::string> content = *abandoned ? std::nullopt : archive->Get(name);
            result.set_value(content ? std::make_shared<const std::string>(std::move(*content)) : nullptr);
          } catch (const std::exception&) {
            result.set_exception(std::current_exception());
          }
        });
  return entries_.front().content;
}

Downloads::Content Downloads::Get(const std::string& name, std::uint64_t bytes) {
  try {
    return Find(name, bytes).get();
  } catch (const Error& error) {
    if (error.fault() == Fault::kDamaged) damaged_.Update([&](auto& all) { all[name] = error.what(); });
    throw;
  }
}

}  // namespace redoubt
