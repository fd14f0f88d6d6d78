#include "open_files.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace redoubt::guard {

ino_t InodeAt(const std::string& path) {
  struct stat info{};
  return ::stat(path.c_str(), &info) == 0 ? info.st_ino : 0;
}

OpenFiles::OpenFiles(const std::string& database)
    : database_{database, InodeAt(database)}, wal_{database + "-wal"}, index_{database + "-shm"} {}

void OpenFiles::NoteWal() {
  for (Name* name : {&wal_, &index_}) name->inode = InodeAt(name->path);
}

bool OpenFiles::InPlace() const {
  return std::ranges::all_of(std::array{&database_, &wal_, &index_}, [](const Name* name) {
    return !name->inode || (name->inode != 0 && InodeAt(name->path) == name->inode);
  });
}

bool OpenFiles::WalHolds(const IndexHeader& header) const {
  // SQLite keeps no lock on the -wal, so closing this descriptor costs it none.
  const int fd = ::open(wal_.path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  FrameHeader frame{};
  const ssize_t read = ::pread(fd, &frame, sizeof frame, FrameOffset(header.last_frame, header.page_size()));
  ::close(fd);
  return read == sizeof frame && frame.salts == header.salts &&
         std::array{be32toh(frame.checksum[0]), be32toh(frame.checksum[1])} == header.frame_checksum;
}

}  // namespace redoubt::guard
