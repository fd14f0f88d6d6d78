#pragma once

#include "applier/rows/change.h"
#include "redoubt/v1/changes.pb.h"
#include "shared/rpc/rpc.h"

namespace redoubt {

// Sends commits to a consumer as the messages of the public change stream.
class BatchWriter final : public CommitSink {
 public:
  explicit BatchWriter(std::function<void(const Message&)> send) : send_(std::move(send)) {}

  void Begin(const CommitMark& commit) override;
  void Schema(const SchemaChange& change) override;
  void Table(const TableLayout& table) override;
  void Row(const RowChange& change) override;
  void Commit() override;

  void Heartbeat(const CommitMark& last, WallTime now);

  // False if nothing was waiting.
  bool Flush();

 private:
  v1::Change& Start(v1::Change::Op op);
  void End();
  void SetField(v1::Field& field, const std::string& name, const Value& value) const;

  std::function<void(const Message&)> send_;
  v1::ChangeBatch batch_;
  std::size_t batch_bytes_ = 0;
  CommitMark commit_;
  std::string lsa_;  // Empty until the commit has something to say.
  const TableLayout* table_ = nullptr;
  std::string table_name_, rowid_name_;
  std::vector<std::string> column_names_;
};

}  // namespace redoubt
