#include "shared/sqlite/wal_keeper.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <climits>
#include <map>

#include "shared/base/bytes.h"
#include "shared/base/logging.h"
#include "shared/sqlite/wal_repair.h"

namespace redoubt {
namespace {

int keeper_socket = -1;

// A message is a database's path. With a descriptor it starts the keeping, and without one it ends it.
struct KeeperMessage {
  KeeperMessage(char* text, std::size_t size) : path{text, size} {}

  iovec path;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{.msg_iov = &path, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

void TellKeeper(const Path& database, int index) {
  if (keeper_socket < 0) return;
  std::string text = database;
  KeeperMessage message(text.data(), text.size());
  cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof index), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &index, sizeof index);
  if (index < 0) message.header.msg_controllen = 0;
  if (TEMP_FAILURE_RETRY(::sendmsg(keeper_socket, &message.header, MSG_NOSIGNAL)) < 0 && index >= 0) {
    Say(Level::kWarning, database.stem().native(),
        "the process that mends the -wal if this one is killed has ended; restart the daemon to get it back");
  }
}

void TidyUp(const Path& path) {
  if (!IdentifyFile(WalPath(path)) || !IdentifyFile(ShmPath(path)) || RecoveryKeepsAllFrames(path)) return;
  DatabaseFile database(path, DatabaseFile::Use::kGuest);
  try {
    MendWholeWal(database, 5s);
  } catch (const Error&) {
    database.Leave();
  }
}

[[noreturn]] void KeepWals(int socket) {
  ::setsid();  // A signal to the daemon's group is not for this process.
  ::prctl(PR_SET_NAME, "wal-keeper");
  std::map<std::string, int> indexes;
  for (char text[PATH_MAX];;) {
    KeeperMessage message(text, sizeof text);
    const ssize_t size = TEMP_FAILURE_RETRY(::recvmsg(socket, &message.header, 0));
    if (size <= 0) break;
    const std::string path(text, size);
    if (const auto known = indexes.extract(path)) ::close(known.mapped());
    if (const cmsghdr* const rights = CMSG_FIRSTHDR(&message.header))
      indexes[path] = Load<int>(reinterpret_cast<const char*>(CMSG_DATA(rights)));
  }
  for (const auto& [path, index] : indexes) {
    try {
      TidyUp(path);
    } catch (const std::exception& error) {
      Say(Level::kError, Path(path).stem().native(), error.what());
    }
    ::close(index);
  }
  ::_exit(0);
}

}  // namespace

void StartWalKeeper() {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    throw SystemError("make", "a socket");
  const pid_t child = ::fork();
  if (child < 0) throw SystemError("start", "a process");
  ::close(ends[child == 0 ? 0 : 1]);
  if (child == 0) KeepWals(ends[1]);
  keeper_socket = ends[0];
}

KeptWal::KeptWal(const Path& database) : database_(database), index_(ShmPath(database), O_RDWR | O_NOFOLLOW) {
  if (index_.LockBytes(F_RDLCK, kIndexInUseByte, 1)) TellKeeper(database_, index_.fd());
}

KeptWal::~KeptWal() {
  // The keeper closes its descriptor only a moment later.
  struct flock all = {.l_type = F_UNLCK, .l_whence = SEEK_SET};
  ::fcntl(index_.fd(), F_OFD_SETLK, &all);
  TellKeeper(database_, -1);
}

}  // namespace redoubt
