// The proxy runs as coroutines on one thread. Nothing in this folder but Proxy is thread-safe.
#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <functional>
#include <vector>

#include "shared/base/callback.h"
#include "shared/base/clock.h"
#include "shared/base/logging.h"

namespace redoubt::proxy {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;
template <typename T = void>
using Async = asio::awaitable<T, Executor>;
inline constexpr asio::use_awaitable_t<Executor> kAwait;
using Timer = asio::steady_timer::rebind_executor<Executor>::other;
using Buffer = boost::beast::flat_buffer;

inline std::string_view ViewOf(const Buffer& buffer) {
  return {static_cast<const char*>(buffer.data().data()), buffer.size()};
}

inline void Launch(const Executor& executor, Async<> work) {
  asio::co_spawn(executor, std::move(work), [](const std::exception_ptr& failure) {
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const std::exception& error) {
      Say(Level::kError, {}, fmt::format("the proxy dropped a connection: {}", error.what()));
    }
  });
}

// A condition variable for coroutines.
class Bell {
 public:
  Async<> Wait() {
    return asio::async_initiate<decltype(kAwait), void()>(
        [this](auto resume) {
          waiters_.emplace_back([resume = std::move(resume)]() mutable { asio::post(std::move(resume)); });
        },
        kAwait);
  }

  // They go on after the caller has.
  void Ring() {
    for (auto& waiter : waiters_) waiter();
    waiters_.clear();
  }

  bool has_waiters() const { return !waiters_.empty(); }

 private:
  std::vector<std::move_only_function<void()>> waiters_;
};

// Lets any thread have `work` run on the proxy's. Calls that come before it has begun count as one, and those
// that come after this has gone count as none.
class Summons {
 public:
  Summons(const Executor& executor, Callback work)
      : state_(std::make_shared<State>(executor, std::move(work))) {}
  Summons(const Summons&) = delete;
  Summons& operator=(const Summons&) = delete;
  ~Summons() { state_->work = nullptr; }

  void operator()() const { Post(state_); }
  Waker waker() const {
    return Waker([state = state_] { Post(state); });
  }

 private:
  struct State {
    Executor executor;
    Callback work;
    std::atomic<bool> posted = false;
  };

  static void Post(const std::shared_ptr<State>& state) {
    if (state->posted.exchange(true)) return;
    asio::post(state->executor, [state] {
      state->posted = false;
      if (state->work) state->work();
    });
  }

  const std::shared_ptr<State> state_;
};

}  // namespace redoubt::proxy
