// The commands that talk to a daemon.
#include <unistd.h>

#include <future>
#include <set>
#include <thread>

#include "daemon/cli/client.h"
#include "daemon/cli/command.h"
#include "daemon/cli/source_arguments.h"
#include "daemon/monitoring/checks.h"
#include "daemon/monitoring/status.h"
#include "daemon/offline/offline.h"
#include "shared/base/outcome.h"
#include "shared/base/printed_command.h"
#include "shared/base/text.h"
#include "shared/log/lsa.h"

namespace redoubt {
namespace {

v1::NodeStatus AskStatus(Client& client) {
  return client.channel().Ask(method::kStatus, client.Addressed<v1::StatusRequest>(), 10s);
}

[[noreturn]] void WatchStatus(Client& client, bool json) {
  const bool redraw = !json && ::isatty(STDOUT_FILENO) != 0;
  for (;; std::this_thread::sleep_for(1s)) {
    const std::string start = json ? "" : redraw ? "\x1b[H\x1b[2J" : "\n";
    try {
      const v1::NodeStatus status = AskStatus(client);
      PrintResult(start + (json ? ToJson(status) : StatusTable(status)));
    } catch (const Error& error) {
      if (error.fault() != Fault::kUnreachable) throw;
      PrintResult(start);
      fmt::print(stderr, "{}\n", Printable(error.what()));
    }
  }
}

int CheckStatus(Client& client) {
  auto request = client.Addressed<v1::StatusRequest>();
  request.set_brief(true);
  const Objection objection = CheckAll(client.channel().Ask(method::kStatus, request, 10s), CheckHealthy);
  PrintResult(objection.value_or("ok\n"));
  return objection ? 1 : 0;
}

Command StatusCommand() {
  struct State : Client {
    bool json = false, watch = false, check = false;
  };
  const auto state = std::make_shared<State>();
  return {"status",
          "Show roles, positions, lag and problems",
          {"redoubt status", "redoubt status --node db2:7420 --watch", "redoubt status --json",
           "redoubt status --check"},
          Parameters{parameter::Flag("--json", "Print JSON", state->json),
                     parameter::Flag("--watch", "Print it again every second", state->watch),
                     parameter::Flag("--check", "Print only the problems, and exit with 1 if there are any",
                                     state->check)} +
              state->parameters(),
          [state] {
            if (state->check && (state->watch || state->json))
              throw Error(Fault::kUsage, "--check goes with neither --watch nor --json");
            if (state->check) return CheckStatus(*state);
            if (state->watch) WatchStatus(*state, state->json);
            const v1::NodeStatus status = AskStatus(*state);
            PrintResult(state->json ? ToJson(status) : StatusTable(status));
            return 0;
          }};
}

// Goes on through a daemon's start, during which its key may not even exist.
void WaitThroughRestarts(Client& client, v1::WaitRequest request, Duration timeout) {
  constexpr Duration kRetryPause = 50ms, kAnswerGrace = 2s;
  const Instant start = Now(), deadline = start + timeout;
  for (bool told = false;; std::this_thread::sleep_for(kRetryPause)) {
    const Duration left = std::max<Duration>(deadline - Now(), 1us);
    request.set_timeout_microseconds(left.count());
    bool has_key = false;
    try {
      client.channel();
      has_key = true;
      return client.Relay(method::kWait, request, left + kAnswerGrace);
    } catch (const Error& error) {
      const bool passing =
          has_key ? IsPassing(error) : error.fault() == Fault::kRefused && Now() < start + kAnswerGrace;
      if (!passing || Now() + kRetryPause >= deadline) throw;
      if (!told && Now() > start + kAnswerGrace) {
        fmt::print(stderr, "still trying: {}\n", Printable(error.what()));
        told = true;
      }
    }
  }
}

Command WaitCommand() {
  struct State : Client {
    std::string lsa;
    Duration timeout = 30s;
    bool archived = false;
  };
  const auto state = std::make_shared<State>();
  return {"wait",
          "Wait until a node shows all that the primary has committed",
          {"redoubt wait --node db2:7420", "redoubt wait --lsa 2/1043:512 --timeout 5s"},
          Parameters{{"--lsa", "LSA", "Wait for this position instead",
                      [&lsa = state->lsa](const std::string& text) { lsa = ToString(ParseLsa(text)); }},
                     parameter::Span("--timeout", "When to give up", state->timeout, 1ms),
                     parameter::Flag("--archived", "On the primary: until its archive can restore that too",
                                     state->archived)} +
              state->parameters(),
          [state] {
            auto request = state->Addressed<v1::WaitRequest>();
            request.set_lsa(state->lsa);
            request.set_archived(state->archived);
            WaitThroughRestarts(*state, request, state->timeout);
            return 0;
          }};
}

// Side by side, so that an application that uses them all pauses once.
void PromoteAll(Client& client, const v1::PromoteRequest& asked) {
  const bool force = asked.force();
  if (!client.database.empty()) throw Error(Fault::kUsage, "give either --all or --database");
  const v1::NodeStatus status = AskStatus(client);
  std::vector<std::string> standbys;  // One of each group.
  std::set<std::string> groups;
  for (const v1::DatabaseStatus& database : status.databases()) {
    if (database.role() == "replica" || database.writable()) continue;
    if (!force && !database.connected() && database.role() != "primary") {
      throw Error(Fault::kRefused,
                  fmt::format("nothing was promoted, since {} is out of contact with its primary",
                              Mention(database.name())),
                  fmt::format("see {}; only if the primary is lost, and cannot be taking writes, add --force",
                              StatusCommandFor(client.node)));
    }
    if (!database.has_group() || groups.insert(database.group().id()).second)
      standbys.push_back(database.name());
  }
  if (standbys.empty()) PrintResult(Printable(status.node()) + " has no standby to promote\n");
  std::vector<std::future<void>> promotions;
  promotions.reserve(standbys.size());
  for (const std::string& name : standbys) {
    promotions.push_back(std::async(std::launch::async, [&client, &asked, name] {
      v1::PromoteRequest request = asked;
      request.set_database(name);
      client.Relay(method::kPromote, request, Client::kNoLimit, name + ": ");
    }));
  }
  int failures = 0;
  for (std::size_t i = 0; i < promotions.size(); ++i) {
    try {
      promotions[i].get();
    } catch (const Error& error) {
      ++failures;
      fmt::print(stderr, "{}\n", Printable(standbys[i] + ": " + error.what()));
    }
  }
  if (failures == 0) return;
  throw Error(Fault::kFailed, fmt::format("{} of {} databases were not promoted", failures, standbys.size()),
              "mend what is named above, and run the command again");
}

Command PromoteCommand() {
  struct State : Client {
    bool force = false, partial = false, all = false;
  };
  const auto state = std::make_shared<State>();
  return {
      "promote",
      "Make a standby the primary, with the rest of its group",
      {"redoubt promote --node db2:7420", "redoubt promote --force", "redoubt promote --all"},
      Parameters{parameter::Flag("--force", "Go ahead without the primary, whose last commits may be missing",
                                 state->force),
                 parameter::Flag("--partial",
                                 "With --force: go ahead though this node lacks some databases of the group, "
                                 "or the archive's commits",
                                 state->partial),
                 parameter::Flag("--all", "Promote every standby that the daemon serves", state->all)} +
          state->parameters(),
      [state] {
        auto request = state->Addressed<v1::PromoteRequest>();
        if (state->partial && !state->force) throw Error(Fault::kUsage, "--partial needs --force");
        request.set_force(state->force);
        request.set_partial(state->partial);
        state->all ? PromoteAll(*state, request) : state->Relay(method::kPromote, request);
        return 0;
      }};
}

Command ForgetCommand() {
  struct State : Client {
    std::string follower;
  };
  const auto state = std::make_shared<State>();
  return {"forget",
          "Stop keeping log for a follower, and waiting for it",
          {"redoubt forget db3"},
          Parameters{parameter::Name("NODE", "NODE", "The follower, as status names it", state->follower)} +
              state->parameters(),
          [state] {
            auto request = state->Addressed<v1::ForgetRequest>();
            request.set_node(state->follower);
            state->Relay(method::kForget, request);
            return 0;
          }};
}

Command FailoverCommand() {
  struct State : Client {
    bool pause = true;
  };
  const auto state = std::make_shared<State>();
  Parameter action = parameter::Choice("ACTION", "", {"pause", "resume"},
                                       [&pause = state->pause](std::size_t index) { pause = index == 0; });
  action.help = "pause or resume";
  return {"failover",
          "Pause or resume automatic failover, on all nodes",
          {"redoubt failover pause", "redoubt failover resume"},
          Parameters{action} + state->parameters(),
          [state] {
            auto request = state->Addressed<v1::FailoverRequest>();
            request.set_pause(state->pause);
            state->Relay(method::kFailover, request);
            return 0;
          }};
}

Command ReloadCommand() {
  struct State : Client {
    std::string table;
  };
  const auto state = std::make_shared<State>();
  return {"reload",
          "Copy one table to a table replica again",
          {"redoubt reload orders --node replica:7420"},
          Parameters{parameter::Text("TABLE", "TABLE", "The table, or a pattern with *", state->table)} +
              state->parameters(),
          [state] {
            auto request = state->Addressed<v1::ReloadRequest>();
            request.set_table(state->table);
            state->Relay(method::kReload, request);
            return 0;
          }};
}

Command VerifyCommand() {
  struct State : Client {
    SourceArguments source;
  };
  const auto state = std::make_shared<State>();
  return {"verify",
          "Check a node's database, log and snapshots, or an archive, against their checksums",
          {"redoubt verify --node db2:7420", "redoubt verify s3://backups/app --archive-key archive.key"},
          Parameters{state->source.source("An archive to check, in place of a node").Optional()} +
              state->parameters() + state->source.options(),
          [state] {
            if (!state->source.given()) {
              state->source.RequirePath();
              state->Relay(method::kVerify, state->Addressed<v1::VerifyRequest>());
              return 0;
            }
            const LogSource source = state->source.Resolve(state->database);
            if (!source.archive.in_use()) {
              throw Error(Fault::kUsage, fmt::format("{} holds no archive", source.data_dir.native()),
                          "to check a node, name its daemon with --node");
            }
            VerifyArchiveCommand(source);
            return 0;
          }};
}

}  // namespace

std::vector<Command> AdminCommands() {
  return {
      StatusCommand(), WaitCommand(),   PromoteCommand(), FailoverCommand(),
      ForgetCommand(), VerifyCommand(), ReloadCommand(),  ChangesCommand(),
  };
}

}  // namespace redoubt
