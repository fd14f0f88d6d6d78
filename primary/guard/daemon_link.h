#pragma once

#include <sys/types.h>

#include <string>

#include "guard_file.h"
#include "open_files.h"

namespace redoubt::guard {

enum class Verdict {
  kOff,  // There is no guard file.
  kRefused,
  kPaused,
  kAllowed,
};

// Who acknowledged a ticket.
enum class Answer { kNone, kFromSameRun, kFromLaterRun };

// One connection's view of the guard file. Like the connection, it is used by one thread at a time.
class DaemonLink {
 public:
  explicit DaemonLink(const char* database) : path_(std::string(database) + kSuffix) {}
  DaemonLink(const DaemonLink&) = delete;
  DaemonLink& operator=(const DaemonLink&) = delete;
  ~DaemonLink() { Unmap(); }

  // Looks for the file afresh, since the daemon may have made or removed it. What cannot be read refuses.
  Verdict Look();
  // Like Look, but waits out a pause; one that outlasts the timeout refuses.
  Verdict LookPastPause();
  // Like Look, but leaves this link as a running transaction last saw it.
  Verdict Peek() const { return DaemonLink(path_.substr(0, path_.rfind(kSuffix)).c_str()).Look(); }

  // The rest need the last verdict to have been kAllowed or kPaused.
  std::uint64_t run() const { return run_; }
  Page& page() { return *page_; }
  // Outlasts the daemon. Gives up at the timeout, if there is one, or once no acknowledgement can come.
  Answer AwaitAcknowledgement(std::uint64_t ticket, const OpenFiles& files);

 private:
  bool Map();
  void Unmap();
  bool DaemonLives() const;
  bool Ring() const;

  std::string path_;
  int fd_ = -1;
  ino_t inode_ = 0;
  Page* page_ = nullptr;
  std::uint64_t run_ = 0, tenure_ = 0;
};

}  // namespace redoubt::guard
