#pragma once

#include <atomic>
#include <map>

#include "shared/shipping/log_sender.h"
#include "shared/shipping/peer.h"

namespace redoubt {

// In the refusal of a follower whose log this node's does not contain.
inline constexpr std::string_view kMayBeRolledBack = "may have been rolled back";

struct Follower {
  std::string name, address;
  std::uint64_t incarnation = 0, run = 0;
  bool delayed = false, seeded = false, leaving = false;
  bool streaming = false;
  Instant heard;
  Lsa flushed, applied, received;
  std::string problem;

  bool connected() const { return streaming && Now() - heard < kSilenceMax; }
};

// The standbys that copy this node's log, whether it is a primary or a standby. Thread-safe.
class Followers {
 public:
  struct Hooks {
    std::function<Freshness()> freshness;
    Waker came_or_went;
    ErrorHandler found_damage;
  };

  Followers(Store& store, std::string own_name, Hooks hooks);
  ~Followers();

  // The services, given their first message.
  void ServeFollow(const v1::FollowMessage& hello, const std::shared_ptr<Call>& call);
  void ServeSeed(const v1::SeedRequest& seed, Call& call);
  void ServeFetchLog(const v1::FetchLogRequest& fetch, Call& call);

  std::vector<Follower> List() const;
  // Ends its stream and its hold on the log. False if it had neither.
  bool Forget(const std::string& name);
  // `listener` runs after each acknowledgement, on gRPC's thread.
  [[nodiscard]] Subscription OnAcknowledgement(Waker listener) {
    return acknowledgements_.Subscribe(std::move(listener));
  }
  std::uint64_t shipped_bytes() const { return shipped_bytes_; }

 private:
  struct Entry {
    Follower follower;
    Store::Pin seed_pin;  // The size cap spares a follower that is still being seeded.
    std::unique_ptr<LogSender> sender;
  };

  void CheckCaller(const LogState& state, const std::string& name, std::uint64_t database_id) const;
  void Admit(const Follower& follower, LogPoint position, const Log& log);
  std::unique_ptr<LogSender> TakeSender(const std::string& name);
  void Acknowledged(const std::string& name, const Acknowledgement& acknowledgement);
  void Ended(const std::string& name, const Error& error);

  Store& store_;
  const std::string own_name_;
  const Hooks hooks_;
  Broadcast acknowledgements_;
  std::atomic<std::uint64_t> shipped_bytes_ = 0;
  std::mutex admission_mutex_;  // Taken before `mutex_`.
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace redoubt
