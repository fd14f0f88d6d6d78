// The public change stream.

#include "applier/changes/batch_writer.h"
#include "applier/rows/commit_stream.h"
#include "applier/rows/text.h"
#include "applier/serving/change_stream.h"

namespace redoubt {
namespace {

Patterns PatternsOf(const google::protobuf::RepeatedPtrField<std::string>& tables,
                    const google::protobuf::RepeatedPtrField<v1::ColumnName>& columns) {
  Patterns patterns;
  for (const std::string& name : tables) patterns.tables.insert(FoldName(name));
  for (const v1::ColumnName& name : columns)
    patterns.columns.insert({FoldName(name.table()), FoldName(name.column())});
  patterns.tables.erase(kColumnsNeedNewerDaemon);
  return patterns;
}

class ConsumerStream final : public ChangeStream {
 public:
  ConsumerStream(const ChangeSource& source, const std::shared_ptr<Call>& call,
                 const v1::ChangesRequest& request)
      : ChangeStream(source, call, request.consumer().empty() ? "" : kConsumerHold + request.consumer(), ""),
        name_(request.consumer()),
        watch_(request.watch()),
        writer_(
            [this](const Message& message) { WriteBatch(static_cast<const v1::ChangeBatch&>(message)); }) {
    if (!name_.empty()) CheckPeerText(name_, "");
    OpenFeed({PatternsOf(request.include(), {}), PatternsOf(request.exclude(), request.exclude_columns()),
              PatternsOf(request.allow(), request.allow_columns())},
             writer_, Detail::kWhole, watch_);
    const WallTime since(Duration(request.since_microseconds()));
    if (!request.after().empty()) {
      feed_->StartAfter(ParseLsa(request.after()));
    } else if (since != WallTime()) {
      feed_->StartAt(since);
    } else if (name_.empty() || !Resume()) {
      feed_->StartAt(std::nullopt);
    }
    end_ = feed_->log()->settled().commit.lsa;
    Start(feed_->last().position.lsa);
  }
  ~ConsumerStream() override {
    Stop();
    try {
      source_.consumers.Save({});
    } catch (const Error&) {
      // It gets some commits twice, as after a crash.
    }
  }

 private:
  // False for a name that is new here.
  bool Resume() {
    std::optional<EpochLsa> position = source_.consumers.Find(name_);
    const std::map<std::string, Lsa> holds = source_.store.control().holds;
    // Format 1 has only the hold.
    if (!position && holds.contains(hold()))
      position = feed_->log()->settled().lineage->Position(holds.at(hold()));
    try {
      if (position) feed_->StartAfter(*position);
    } catch (const Error& error) {
      if (error.fault() == Fault::kUnreachable || error.fault() == Fault::kDamaged) throw;
      const std::string_view cause = error.what();
      throw Error(error.fault(), fmt::format("{} cannot resume: {}", name_, cause.substr(0, cause.find(';'))),
                  "bring its data up to date by other means, and give --from or --since once");
    }
    return position.has_value();
  }

  std::optional<Lsa> ReadAcknowledgement() override {
    v1::ChangesRequest request;
    return call_->TryRead(request) ? std::optional(ParseLsa(request.acknowledge()).lsa) : std::nullopt;
  }

  void Acknowledged(Lsa lsa) override {
    if (name_.empty()) return;
    source_.consumers.Set(name_, feed_->log()->settled().lineage->Position(lsa));
    source_.consumers.Save(std::exchange(has_position_, true) ? 1s : 0s);
  }

  bool Send(bool at_end, bool beat) override {
    if (!writer_.Flush() && beat && watch_ && feed_->accepted()) {
      writer_.Heartbeat(feed_->last(), WallNow() + source_.freshness().clock_offset);
      writer_.Flush();
    }
    if (!name_.empty()) source_.consumers.Save(1s);
    if (watch_ || (!at_end && feed_->read_to() < end_)) return true;
    // A named consumer's last acknowledgement comes after the last change, so it ends the call itself.
    if (!std::exchange(told_end_, true)) WriteBatch({});
    return !name_.empty() && !call_->ReadsDone();
  }

  // A batch of reports alone would pass for the end of the log.
  void WriteBatch(const v1::ChangeBatch& batch) {
    const std::vector<std::string> reports = feed_->TakeReports();
    if (reports.empty()) {
      if (!name_.empty() || !batch.changes().empty() || !batch.piece().empty()) Write(batch);
      return;
    }
    v1::ChangeBatch reporting = batch;
    for (const std::string& report : reports) reporting.add_withheld(report);
    Write(reporting);
  }

  const std::string name_;
  const bool watch_;
  bool told_end_ = false, has_position_ = false;
  Lsa end_;
  BatchWriter writer_;
};

}  // namespace

std::shared_ptr<ChangeStream> ServeConsumer(const ChangeSource& source, const v1::ChangesRequest& request,
                                            const std::shared_ptr<Call>& call) {
  return std::make_shared<ConsumerStream>(source, call, request);
}

}  // namespace redoubt
