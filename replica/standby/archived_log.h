#pragma once

#include "replica/standby/seed.h"
#include "shared/archive/archive_reader.h"

namespace redoubt {

// A database's archive as a source for a standby, as it was when it was listed.
class ArchivedLog {
 public:
  // Null if there is no log of that database. Throws if the listing has not come within `patience`.
  static std::unique_ptr<ArchivedLog> Find(const Workspace& work, const ArchiveOptions& options,
                                           std::uint64_t database_id, Duration patience);

  ArchivedLog(const Workspace& work, std::shared_ptr<Archive> archive, Subscription interrupt);

  const Lineage& lineage() const { return reader_.lineage(); }
  Lsa end() const { return reader_.stretches().back().to(); }

  // What a database that shows that commit can get from it, which is not a rebase that has no snapshot yet.
  struct Usable {
    Lsa end;
    Lsa restorable_to;  // As its writer would say.
  };
  Usable UsableFrom(Lsa shown) const;

  void Claim(std::uint32_t epoch) const { archive_->Put(NameOfClaim(epoch), ""); }
  // Appends what it has after the end of `log`, up to `limit`. `appended` runs after each flush. False if it
  // does not continue that log, or has no more.
  bool Extend(Log& log, Lsa limit, const Callback& appended) const;
  // Of its last commit. Throws Fault::kDamaged if that cannot be restored.
  std::shared_ptr<Seed> MakeSeed() const;

 private:
  const Workspace& work_;
  const std::shared_ptr<Archive> archive_;
  const Subscription interrupt_;
  const ArchiveReader reader_;
};

}  // namespace redoubt
