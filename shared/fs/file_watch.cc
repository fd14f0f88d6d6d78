#include "shared/fs/file_watch.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <thread>

namespace redoubt {
namespace {

class Inotify {
 public:
  // Never destroyed, since its thread runs until the process ends.
  static Inotify& Get() {
    static auto* const inotify = new Inotify;
    return *inotify;
  }

  int Add(const Path& file, Waker on_write) {
    const std::lock_guard lock(mutex_);
    const int id = ::inotify_add_watch(fd_, file.c_str(), IN_MODIFY);
    if (id < 0 && errno == ENOSPC) {
      throw Error(Fault::kFailed, "the limit on inotify watches is reached",
                  "raise fs.inotify.max_user_watches");
    }
    if (id < 0) throw SystemError("watch", file.native());
    callbacks_[id] = std::move(on_write);
    return id;
  }

  void Remove(int id) {
    const std::lock_guard lock(mutex_);
    ::inotify_rm_watch(fd_, id);
    callbacks_.erase(id);
  }

 private:
  Inotify() : fd_(::inotify_init1(IN_CLOEXEC)) {
    if (fd_ < 0) throw SystemError("start", "inotify (see fs.inotify.max_user_instances)");
    std::thread([this] { Listen(); }).detach();
  }

  void Listen() {
    // An event on a watched file carries no name, so all have one size.
    constexpr std::size_t kEventsAtOnce = 64;
    alignas(inotify_event) char events[kEventsAtOnce * sizeof(inotify_event)];
    for (;;) {
      const ssize_t size = TEMP_FAILURE_RETRY(::read(fd_, events, sizeof events));
      REDOUBT_CHECK(size > 0);
      const std::lock_guard lock(mutex_);
      for (ssize_t at = 0; at < size; at += sizeof(inotify_event)) {
        const auto* const event = reinterpret_cast<const inotify_event*>(events + at);
        if ((event->mask & IN_Q_OVERFLOW) != 0) {
          for (const auto& [id, callback] : callbacks_) callback();
        } else if (const auto found = callbacks_.find(event->wd); found != callbacks_.end()) {
          found->second();
        }
      }
    }
  }

  const int fd_;
  std::mutex mutex_;
  std::map<int, Waker> callbacks_;
};

}  // namespace

FileWatch::FileWatch(const Path& file, Waker on_write) : id_(Inotify::Get().Add(file, std::move(on_write))) {}
FileWatch::~FileWatch() { Inotify::Get().Remove(id_); }

}  // namespace redoubt
