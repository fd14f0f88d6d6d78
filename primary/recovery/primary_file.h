#pragma once

#include "shared/role/held_file.h"
#include "shared/upkeep/workspace.h"

namespace redoubt {

// That a primary's file is not one to go on from. It outlasts the attempts to run.
struct FileRefusal {
  using Stamps = std::array<std::optional<FileStamp>, 2>;

  std::optional<Error> error;
  std::optional<Stamps> stamps;  // While the closed file and its -wal have these, it is not read again.
};

// Opens a primary's database, refuses one that cannot be trusted, and closes it so that the application goes
// on as it would alone.
class PrimaryFile {
 public:
  PrimaryFile(Workspace work, FileRefusal& refusal, HeldFile held)
      : work_(std::move(work)), refusal_(refusal), held_(std::move(held)) {}
  PrimaryFile(PrimaryFile&&) = default;
  ~PrimaryFile();

  // Throws Fault::kRefused if the file is missing, unreadable or unsupported, or is as it was when refused.
  DatabaseFile& Open();
  DatabaseFile& database() const { return *held_.database; }
  HeldFile& held() { return held_; }
  // It is then not closed.
  HeldFile Release() { return std::move(held_); }

  // Names the ways out. `finding` is a whole clause.
  Error Refuse(const std::string& finding);
  // The same, but it holds from now on, whatever is written to the file.
  Error Distrust(const std::string& finding);

 private:
  void NoteDamage(const std::string& finding) const;

  Workspace work_;
  FileRefusal& refusal_;
  HeldFile held_;
  bool refused_now_ = false;
};

}  // namespace redoubt
