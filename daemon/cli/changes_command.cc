#include <absl/strings/escaping.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <thread>

#include "applier/changes/batch_writer.h"
#include "applier/changes/change_feed.h"
#include "applier/rows/commit_stream.h"
#include "applier/rows/text.h"
#include "daemon/cli/client.h"
#include "daemon/cli/command.h"
#include "daemon/cli/source_arguments.h"
#include "daemon/offline/offline.h"
#include "daemon/offline/temporary_files.h"
#include "redoubt/v1/changes.pb.h"
#include "shared/base/logging.h"
#include "shared/base/outcome.h"

namespace redoubt {
namespace {

// Whatever a JSON reader might round, or cannot hold, is an object that names its kind.
nlohmann::json JsonOf(const v1::Field& field) {
  constexpr std::int64_t kExactInADouble = std::int64_t{1} << 53;
  switch (field.value_case()) {
    case v1::Field::kInteger:
      if (field.integer() > -kExactInADouble && field.integer() < kExactInADouble) return field.integer();
      return {{"integer", std::to_string(field.integer())}};
    case v1::Field::kReal:
      if (std::isfinite(field.real())) return field.real();
      return {{"real", field.real() > 0 ? "Infinity" : "-Infinity"}};
    case v1::Field::kText:
      return field.text();
    case v1::Field::kBlob:
      return {{"blob", absl::Base64Escape(field.blob())}};
    case v1::Field::kInvalidText:
      return {{"text", absl::Base64Escape(field.invalid_text())}};
    default:
      return nullptr;
  }
}

// Prints changes as JSON lines, value by value: a tree for each line would cost most of the time.
class ChangePrinter {
 public:
  void Print(const v1::Change& change) {
    if (change.time_microseconds() != microseconds_) {
      microseconds_ = change.time_microseconds();
      time_ = FormatTime(WallTime(Duration(microseconds_)));
    }
    out_.append("{\"op\":\"").append(FoldName(v1::Change::Op_Name(change.op()))).append("\",\"lsa\":");
    Put(change.lsa());
    out_.append(",\"time\":\"").append(time_).append("\",\"table\":");
    change.table().empty() ? Put(nullptr) : Put(change.table());
    PutRow(",\"key\":", change.key());
    PutRow(",\"old\":", change.old_row());
    PutRow(",\"new\":", change.new_row());
    out_ += ",\"sql\":";
    change.sql().empty() ? Put(nullptr) : Put(change.sql());
    if (!change.note().empty()) {
      out_ += ",\"note\":";
      Put(change.note());
    }
    out_ += "}\n";
  }

  void Flush() {
    PrintResult(out_);
    out_.clear();
  }

 private:
  void Put(const nlohmann::json& value) { out_ += value.dump(); }

  // A long one goes out in pieces, so that it is in memory only once.
  void PutValue(const v1::Field& field) {
    constexpr std::size_t kPieceBytes = 3 << 16;  // Base64 takes three bytes at a time.
    std::string_view rest = field.has_text() ? field.text() : field.blob();
    if (rest.size() <= kPieceBytes) return Put(JsonOf(field));
    out_ += field.has_text() ? "\"" : "{\"blob\":\"";
    for (std::size_t size = 0; !rest.empty(); rest.remove_prefix(size)) {
      size = std::min(rest.size(), kPieceBytes);
      while (field.has_text() && size < rest.size() && (rest[size] & 0xc0) == 0x80) ++size;
      const std::string piece(rest.substr(0, size));
      const std::string quoted = nlohmann::json(field.has_text() ? piece : absl::Base64Escape(piece)).dump();
      out_.append(quoted, 1, quoted.size() - 2);
      Flush();
    }
    out_ += field.has_text() ? "\"" : "\"}";
  }

  void PutRow(std::string_view label, const google::protobuf::RepeatedPtrField<v1::Field>& row) {
    out_ += label;
    char before = '{';
    for (const v1::Field& field : row) {
      out_ += std::exchange(before, ',');
      Put(field.name());
      out_ += ':';
      PutValue(field);
    }
    out_ += row.empty() ? "null" : "}";
  }

  std::string out_, time_;
  std::int64_t microseconds_ = -1;
};

// Prints one call's changes, and moves `request` on past each commit.
class ChangeFollower {
 public:
  explicit ChangeFollower(v1::ChangesRequest request) : request_(std::move(request)) {}

  void Run(Channel& channel) {
    for (;;) {
      try {
        return RunOnce(channel);
      } catch (const Error& error) {
        // Inside a commit, going on would print part of it twice.
        const bool passing = IsPassing(error);
        if (!request_.watch() || !passing || !started_ || inside_commit_) throw;
        Say(Level::kWarning, {}, std::string(error.what()) + "; trying again");
        std::this_thread::sleep_for(200ms);
      }
    }
  }

  void Print(const v1::ChangeBatch& batch) {
    for (const std::string& report : batch.withheld()) Say(Level::kWarning, {}, report);
    for (const v1::Change& change : batch.changes()) Print(change);
    pieces_ += batch.piece();
    if (batch.last_piece()) Print(TakeChange(pieces_));
    printer_.Flush();
  }

 private:
  void RunOnce(Channel& channel) {
    const auto call = channel.Start(method::kChanges, request_);
    pieces_.clear();
    bool finished = false;
    for (v1::ChangeBatch batch; call->Read(batch, Client::kNoLimit);) {
      started_ = true;
      if (finished) continue;
      const std::string before = request_.after();
      Print(batch);
      if (request_.consumer().empty()) continue;
      if (request_.after() != before) {
        v1::ChangesRequest acknowledgement;
        acknowledgement.set_acknowledge(request_.after());
        if (!call->Ended()) call->Write(acknowledgement);
      }
      finished = batch.changes().empty() && batch.piece().empty();
      if (finished) call->Finish();
    }
  }

  static v1::Change TakeChange(std::string& bytes) {
    v1::Change change;
    if (!change.ParseFromString(bytes)) throw Error(Fault::kDamaged, "the daemon sent a malformed change");
    std::string().swap(bytes);
    return change;
  }

  void Print(const v1::Change& change) {
    printer_.Print(change);
    inside_commit_ = change.op() != v1::Change::COMMIT && change.op() != v1::Change::HEARTBEAT;
    if (!inside_commit_) request_.set_after(change.lsa());
  }

  v1::ChangesRequest request_;
  ChangePrinter printer_;
  std::string pieces_;
  bool started_ = false, inside_commit_ = false;
};

void PrintStoredChanges(const LogSource& from, const v1::ChangesRequest& request, const TableFilter& filter) {
  const auto after = request.after().empty() ? std::nullopt : std::optional(ParseLsa(request.after()));
  const WallTime time(Duration(request.since_microseconds()));
  const auto since = time == WallTime() ? std::nullopt : std::optional(time);
  const OpenFolder source(from, {after.transform([](EpochLsa position) { return position.lsa; }), since},
                          OpenFolder::Need::kRest);
  RowCache cache(source.folder(), TemporaryFilesFor(from));
  ChangeFollower follower(request);
  BatchWriter writer(
      [&](const Message& batch) { follower.Print(static_cast<const v1::ChangeBatch&>(batch)); });
  ChangeFeed feed(cache, std::make_shared<Log>(source.folder().log(), source.state()), {}, filter, writer,
                  [] {});
  after ? feed.StartAfter(*after) : feed.StartAt(since);
  ChangeFeed::Pumped pumped = ChangeFeed::Pumped::kMore;
  while (pumped == ChangeFeed::Pumped::kMore) {
    pumped = feed.Pump();
    for (const std::string& report : feed.TakeReports()) Say(Level::kWarning, {}, report);
    writer.Flush();
  }
  if (pumped == ChangeFeed::Pumped::kWaiting) {
    throw Error(Fault::kNotKept, fmt::format("the changes after {} need a snapshot that is not there yet",
                                             ToString(feed.last().position)));
  }
  source.CheckEnd();
}

void AddPatterns(const Patterns& patterns, google::protobuf::RepeatedPtrField<std::string>& tables,
                 google::protobuf::RepeatedPtrField<v1::ColumnName>& columns) {
  tables.Add(patterns.tables.begin(), patterns.tables.end());
  if (!patterns.columns.empty()) tables.Add(kColumnsNeedNewerDaemon);
  for (const ColumnPattern& pattern : patterns.columns) {
    v1::ColumnName& name = *columns.Add();
    name.set_table(pattern.table);
    name.set_column(pattern.column);
  }
}

}  // namespace

Command ChangesCommand() {
  struct State : Client {
    v1::ChangesRequest request;
    std::string consumer;
    bool watch = false;
    FilterOptions filter;
    SourceArguments source;
  };
  const auto state = std::make_shared<State>();
  v1::ChangesRequest& request = state->request;
  const Parameters own = {
      state->source.source("An archive or a data directory to read, in place of a daemon").Optional(),
      {"--from", "LSA", "Start with the first commit that ends after this",
       [&request](const std::string& lsa) { request.set_after(ToString(ParseLsa(lsa))); }},
      {"--since", "TIME", "Start at this time, such as '15m ago'",
       [&request](const std::string& time) {
         request.set_since_microseconds(ParseTime(time, WallNow()).time_since_epoch().count());
       }},
      parameter::Flag("--watch", "Go on as commits come", state->watch),
      parameter::Name("--consumer", "NAME", "Have the log kept for this reader, and resume where it stopped",
                      state->consumer),
  };
  return {"changes",
          "Print row and schema changes as JSON lines",
          {"redoubt changes --since '15m ago' --include orders",
           "redoubt changes --from 2/1043:512 --watch --consumer search"},
          own + ParametersOf(state->filter) + state->parameters() + state->source.options(),
          [state, &request] {
            if (!request.after().empty() && request.since_microseconds() != 0)
              throw Error(Fault::kUsage, "give --from or --since, not both");
            const TableFilter filter = TableFilter::Read(state->filter);
            if (state->source.given()) {
              if (state->watch || !state->consumer.empty())
                throw Error(Fault::kUsage, "--watch and --consumer need a daemon", "name it with --node");
              PrintStoredChanges(state->source.Resolve(state->database), request, filter);
              return 0;
            }
            state->source.RequirePath();
            request.set_database(state->database);
            request.set_watch(state->watch);
            request.set_consumer(state->consumer);
            request.mutable_include()->Add(filter.include.tables.begin(), filter.include.tables.end());
            AddPatterns(filter.exclude, *request.mutable_exclude(), *request.mutable_exclude_columns());
            AddPatterns(filter.allow, *request.mutable_allow(), *request.mutable_allow_columns());
            ChangeFollower(request).Run(state->channel());
            return 0;
          }};
}

}  // namespace redoubt
