#pragma once

#include <map>
#include <string>

#include "shared/fs/posix_file.h"
#include "shared/log/lsa.h"

namespace redoubt {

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

  std::uint64_t stood_on = 0;  // If set, it stands for election, and follows no one.

  // The checkpoint.
  LogPoint flushed;       // An invalid record before this is damage, not a torn tail.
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
// Throws Fault::kDamaged.
Control DecodeControl(std::string_view bytes);

}  // namespace redoubt
