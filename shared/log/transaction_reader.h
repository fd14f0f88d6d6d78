#pragma once

#include <functional>
#include <initializer_list>

#include "shared/base/progress.h"
#include "shared/log/log_reader.h"
#include "shared/log/page_change.h"

namespace redoubt {

// Reads committed transactions in order. It finds each one's commit before it hands out any of its records,
// so aborted and unfinished ones are never seen. A large one is read twice instead of being held in memory.
class TransactionReader {
 public:
  // `from` lies between transactions, or starts a segment: a transaction begun before that is left out.
  // Throws as LogReader does.
  TransactionReader(LogFolder folder, Lsa from);

  // The next commit that ends by `limit`, or null. Valid until the next call.
  const Commit* Next(Lsa limit);
  // The records of the transaction that Next last returned, in order.
  void ForEachRecord(std::initializer_list<RecordType> types,
                     const std::function<void(const Record&)>& visit);
  // Its page changes. `reached` hears where each of their records starts, before that record's changes.
  void ForEachChange(const ChangeVisitor& visit, const std::function<void(Lsa)>& reached = {});

  // How far it has read with no transaction open: past heartbeats, but never into an unfinished transaction.
  Lsa position() const { return position_; }

  // Of the transaction that Next last returned: where its first change lies, if it has any; and the LSA of
  // the commit before it, if this reader has passed that, else where the reader started.
  std::optional<Lsa> begin() const { return begin_; }
  Lsa previous() const { return previous_; }

  // The log's checksum at the commit that Next last returned.
  std::uint64_t chain() const { return reader_.position().chain; }

 private:
  void Forget();

  LogFolder folder_;
  LogReader reader_;
  Lsa position_, previous_;
  std::optional<Lsa> begin_;  // Of the open transaction, or the one just returned.
  std::vector<PackedRecord> held_;
  std::size_t held_bytes_ = 0;
  bool headless_ = false;  // The open transaction began before `from`.
  std::optional<Commit> commit_;
};

// Visits the page changes of the commits that end after `from` and by `to`, in order. `from` is as for
// TransactionReader.
void ForEachChange(const LogFolder& log, Lsa from, Lsa to, std::string_view what, const Progress& progress,
                   const ChangeVisitor& visit);

// The commit whose record ends at `lsa`, if there is one. Throws as LogReader does.
std::optional<Commit> CommitAt(const LogFolder& folder, Lsa lsa);

}  // namespace redoubt
