#pragma once

#include "shared/role/role.h"

namespace redoubt {

// A primary whose unflushed log may be gone, though its members may have received it. It appends nothing, and
// leaves the database alone. It takes from the others whatever they have of its epoch, and waits to be told
// to open the next one, or to yield.
class ResumingRole : public Role {
 public:
  explicit ResumingRole(const RoleContext& context);

  std::optional<Ending> Tend(const Orders& orders, Duration& again) override;
  bool Finish() override { return true; }
  HeldFile End() override { return {}; }

  void Show(DatabaseView& view) const override;
  std::string Problem() const override { return failure_.Get(); }
  void Describe(v1::DatabaseStatus& status) const override;
  LiveDatabase* database() override { return nullptr; }
  Outcome<EpochLsa> Head(std::uint32_t hops, Duration patience) override;
  Lsa Applied() const override { return {}; }
  std::string MissingFile() const override { return {}; }

 private:
  // False while some node has yet to answer.
  bool TakeLongestTail(Instant asked_since);
  void Fetch(const Sighting& source, Lsa end);

  const RoleContext context_;
  const Workspace& work_ = context_.upkeep.work;
  Neighbours& neighbours_ = context_.upkeep.neighbours;
  const std::shared_ptr<Log> log_;
  const Instant started_ = Now();
  Instant ordered_at_ = Instant::max();
  Lsa sure_;
  // It lacks log that it had flushed, which no power cut takes. It then starts as any primary does, and its
  // members raise the alarm.
  bool rolled_back_ = false;
  Guarded<std::string> failure_;
};

// Whether this node, whose log is open and is a primary's, must take that role.
bool MustResume(const Store& store, const std::string& own_name);

}  // namespace redoubt
