#include "shared/fs/access.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "shared/base/error.h"

namespace redoubt {
namespace {

// Reading it means changing it, so that is done before there are threads.
const mode_t kUmask = [] {
  const mode_t mask = ::umask(0);
  ::umask(mask);
  return mask;
}();

void SetMode(const PosixFile& file, unsigned mode) {
  // Only its owner may, and some file systems have no modes.
  if (::fchmod(file.fd(), mode) != 0 && errno != EPERM)
    throw SystemError("set the mode of", file.path().native());
}

}  // namespace

Access AccessOf(const Path& path) {
  struct stat info{};
  if (::stat(path.empty() ? "." : path.c_str(), &info) != 0) throw SystemError("examine", path.native());
  return {info.st_uid, info.st_gid, info.st_mode & 0777};
}

bool GiveAccess(const PosixFile& file, const Access& access) {
  const bool same_group = ::fchown(file.fd(), access.owner, access.group) == 0 ||
                          ::fchown(file.fd(), static_cast<uid_t>(-1), access.group) == 0;
  SetMode(file, same_group ? access.mode : (access.mode & 0707) | (access.mode & 07) << 3);
  return same_group;
}

void HandOver(const PosixFile& file, const Path& model) {
  if (::geteuid() != 0) return;
  const Access access = AccessOf(model);
  // Root in a container may lack the right, or the user.
  if (access.owner != 0 && ::fchown(file.fd(), access.owner, access.group) != 0 && errno != EPERM &&
      errno != EINVAL)
    throw SystemError("set the owner of", file.path().native());
}

bool OwnerCanWriteOthersFile(const Access& access) {
  if (access.owner == 0 || (access.mode & 06) == 06) return true;
  passwd entry{};
  passwd* user = nullptr;
  std::vector<char> text(1 << 16);
  ::getpwuid_r(access.owner, &entry, text.data(), text.size(), &user);
  if (user == nullptr) return true;
  int count = NGROUPS_MAX;
  std::vector<gid_t> groups(count);
  if (::getgrouplist(user->pw_name, user->pw_gid, groups.data(), &count) < 0) return true;
  groups.resize(count);
  return std::ranges::contains(groups, access.group);
}

void AdoptPermissions(PendingFile& file, const Path& replaced, unsigned mode) {
  const auto& open = dynamic_cast<const PosixFile&>(file.file());
  if (IdentifyFile(replaced)) {
    GiveAccess(open, AccessOf(replaced));
  } else {
    SetMode(open, (mode | 0600) & 0666 & ~kUmask);
  }
}

void CheckAccess(const Path& database) {
  const Path folder = database.parent_path();
  if (!IdentifyFile(folder)) {
    throw Error(Fault::kRefused, fmt::format("the folder {} does not exist", folder.native()),
                "create it, or check the path");
  }
  const bool exists = IdentifyFile(database).has_value();
  if (std::error_code code; exists && !std::filesystem::is_regular_file(database, code)) {
    throw Error(Fault::kRefused, fmt::format("{} is not a file", database.native()),
                "name the database itself");
  }
  for (const Path& path : {folder, exists ? database : folder}) {
    if (::access(path.c_str(), R_OK | W_OK) == 0) continue;
    throw Error(Fault::kRefused, fmt::format("this user cannot write {}", path.native()),
                "run redoubt as the application's user, on a disk that is not read-only");
  }
}

}  // namespace redoubt
