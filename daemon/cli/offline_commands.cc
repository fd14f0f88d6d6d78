// The commands that need no daemon.
#include "daemon/cli/command.h"
#include "daemon/cli/source_arguments.h"
#include "daemon/config/settings.h"
#include "daemon/offline/offline.h"
#include "shared/base/text.h"
#include "shared/fs/secret_file.h"
#include "shared/rpc/cluster_key.h"

namespace redoubt {
namespace {

Parameter LsaParameter(std::string name, std::string help, std::optional<EpochLsa>& target) {
  return {std::move(name), "LSA", std::move(help),
          [&target](const std::string& text) { target = ParseLsa(text); }};
}

Command RestoreEntry() {
  struct State {
    SourceArguments source;
    Path output, data_dir;
    bool in_place = false;
    Moment moment;

    void Run() const {
      if (moment.choices() > 1)
        throw Error(Fault::kUsage, "give only one of --to-time, --to-lsa and --before");
      if (in_place == !output.empty() || (!in_place && !data_dir.empty())) {
        throw Error(Fault::kUsage,
                    in_place || !output.empty() ? "these arguments do not go together" : "OUTPUT is required",
                    "use `redoubt restore DATA_DIR OUTPUT`, or `redoubt restore DB --in-place`");
      }
      if (!in_place) return RestoreCommand(source.Resolve(), output, moment);
      const Path path = source.RequirePath();
      RestoreInPlaceCommand(path, data_dir.empty() ? DefaultDataDir(path) : ResolvePath(data_dir),
                            source.log_key(), moment);
    }
  };
  const auto state = std::make_shared<State>();
  return {
      "restore",
      "Rebuild the database as it was at some moment, in a new file or in place",
      {"redoubt restore app.db-redoubt latest.db",
       "redoubt restore app.db-redoubt before.db --to-time '15m ago'",
       "redoubt restore s3://backups/app latest.db --archive-key archive.key",
       "redoubt restore app.db --in-place --before 2/1043:512"},
      Parameters{
          state->source.source("A data directory, an archive or, with --in-place, the primary's database"),
          parameter::Location("OUTPUT", "FILE", "The file to make", state->output).Optional(),
          parameter::Flag("--in-place",
                          "Take the database itself back, as one new commit that followers follow",
                          state->in_place),
          parameter::Location("--data-dir", "DIR", "With --in-place: its data directory (default DB-redoubt)",
                              state->data_dir),
          {"--to-time", "TIME", "Stop at the last commit up to this time",
           [&time = state->moment.time](const std::string& text) { time = ParseTime(text, WallNow()); }},
          LsaParameter("--to-lsa", "Stop at the last commit up to this position", state->moment.lsa),
          LsaParameter("--before", "Stop just before the commit at this position", state->moment.before),
          state->source.database_option()} +
          state->source.options(),
      [state] {
        state->Run();
        return 0;
      }};
}

Command LogEntry() {
  struct State {
    SourceArguments source;
    std::optional<EpochLsa> from;
    bool json = false;
  };
  const auto state = std::make_shared<State>();
  return {"log",
          "Print the log's records",
          {"redoubt log app.db-redoubt | less", "redoubt log app.db-redoubt --from 2/1043:512 --json"},
          Parameters{state->source.source("A primary's or a standby's data directory, or an archive"),
                     LsaParameter("--from", "Start at this position", state->from),
                     parameter::Flag("--json", "Print JSON lines", state->json),
                     state->source.database_option()} +
              state->source.options(),
          [state] {
            LogCommand(state->source.Resolve(), state->from, state->json);
            return 0;
          }};
}

// A command on a database whose daemon is stopped.
Command FileEntry(const std::string& name, std::string summary,
                  void (*act)(const Path&, const Path&, const Path&)) {
  struct State {
    Path database, data_dir, log_key;
  };
  const auto state = std::make_shared<State>();
  return {
      name,
      std::move(summary),
      {fmt::format("redoubt {} app.db", name)},
      {parameter::Location("DB", "FILE", "The database, with its daemon stopped", state->database),
       parameter::Location("--data-dir", "DIR", "Its data directory (default DB-redoubt)", state->data_dir),
       LogKeyParameter(state->log_key)},
      [state, act] {
        const Path database = ResolvePath(state->database);
        act(database, state->data_dir.empty() ? DefaultDataDir(database) : ResolvePath(state->data_dir),
            state->log_key);
        return 0;
      }};
}

Command DecryptEntry() {
  struct State {
    Path file, output, log_key;
  };
  const auto state = std::make_shared<State>();
  return {
      "decrypt",
      "Make a plain copy of a file that --log-key has encrypted",
      {"redoubt decrypt app.db-redoubt/history/2026-03-01T120000.000000Z/app.db old.db --log-key log.key"},
      {parameter::Location("FILE", "FILE", "A file of a data directory", state->file),
       parameter::Location("OUTPUT", "FILE", "The file to make", state->output),
       LogKeyParameter(state->log_key)},
      [state] {
        DecryptCommand(state->file, state->output, state->log_key);
        return 0;
      }};
}

Command KeygenEntry() {
  struct State {
    Path file;
    bool encryption = false;
  };
  const auto state = std::make_shared<State>();
  return {"keygen",
          "Make a cluster key ahead of the first primary, or an encryption key",
          {"redoubt keygen /etc/redoubt/cluster.key", "redoubt keygen /etc/redoubt/archive.key --encryption"},
          {parameter::Location("FILE", "FILE", "The file to make", state->file),
           parameter::Flag("--encryption", "Make a key for --archive-key or --log-key", state->encryption)},
          [state] {
            const Path& file = state->file;
            if (!(state->encryption ? CreateSecretFile(file, KeyRing::Generate()) : CreateClusterKey(file))) {
              throw Error(Fault::kRefused, fmt::format("{} already exists", file.native()),
                          "use it, or name another file");
            }
            PrintResult(Printable(file.native()) +
                        (state->encryption
                             ? " is a new encryption key; keep a copy on another machine, since "
                               "nothing can be restored without it\n"
                             : " is a new cluster key; give it to every node, and keep it secret\n"));
            return 0;
          }};
}

}  // namespace

std::vector<Command> OfflineCommands() {
  return {
      RestoreEntry(),
      LogEntry(),

      FileEntry("adopt", "Take a primary's file as the truth, keeping its earlier history", AdoptCommand),
      FileEntry("release", "Make a standby's file, or a backup of it, an ordinary database", ReleaseCommand),
      KeygenEntry(),
      DecryptEntry(),
  };
}

}  // namespace redoubt
