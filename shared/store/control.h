#pragma once

#include <map>
#include <string>

#include "shared/fs/posix_file.h"
#include "shared/log/lsa.h"

namespace redoubt {

// What a standby binds itself to before it claims an epoch. While either is set, it follows no one.
struct Pledge {
  std::uint64_t version = 0;  // A swap of the arbiter's record to this version may be under way.
  std::uint32_t epoch = 0;    // Every database of the group must open this epoch, once one has.
  friend bool operator==(const Pledge&, const Pledge&) = default;
};

// Where a data directory is at home. Each part is 0 if it is not known.
struct Home {
  std::uint64_t folder = 0;  // Its identity on its disk, which no copy of it has.
  std::uint64_t place =
      0;  // A checksum of its path and its node's names, which a backup that is put back there has.
  friend bool operator==(const Home&, const Home&) = default;
};

// What a node knows that is not in the log.
struct Control {
  std::uint64_t database_id = 0;  // 0 until the node has created a log or been seeded.
  std::uint64_t incarnation = 0;
  // This node is the primary if the log's current epoch has this id and has not ended in a step-down.
  std::uint64_t owned_epoch = 0;
  std::uint64_t former_epoch = 0;  // As good as that, while a primary follows its own epoch with another.
  std::uint64_t file_mode = 0600;  // Of the primary's database, which copies do not exceed.
  FileIdentity file;               // The database file that the log describes.
  std::string upstream;            // The --follow address that `cascading` was decided for.
  bool cascading = false;          // That was a standby, so this node stays with it.

  Pledge pledge;
  Home home;

  // Log is shipped and applied before it is flushed. While that goes on, this is the PageCacheMark under
  // which it does. If that differs at the next start, the log of that epoch is in doubt.
  std::uint64_t page_cache = 0;
  std::uint64_t doubted_epoch = 0;
  Lsa unsure_after;  // If set, a primary's file may lack the commits after this one.

  // The epoch in which this node was restored from an archive, until it finds a primary to follow.
  std::uint64_t restored_epoch = 0;

  // The checkpoint.
  LogPoint flushed;       // An invalid record before this is damage, not a torn tail.
  Lsa settled;            // The primary had flushed this much too. 0 if that is all of the log.
  Lsa applied;            // A standby's database durably shows this commit or a later one.
  std::string log_state;  // As of `flushed`, for starting afresh if the log is lost.

  // Work that a restart must finish.
  LogPoint log_start;  // Where a seeded log begins.
  Lsa install_from;    // If set, the database is to be rebuilt, once the log has come this far.
  Lsa rewind_to;       // If set, all past this fork is saved, and is to be undone.

  // The oldest LSA that each follower or named consumer still needs.
  std::map<std::string, Lsa> holds;

  friend bool operator==(const Control&, const Control&) = default;
};

std::string EncodeControl(const Control& control);
// Nothing if it is damaged.
std::optional<Control> DecodeControl(std::string_view bytes);

}  // namespace redoubt
