#include "daemon/process/daemon.h"

#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include <malloc.h>
#include "daemon/application/application.h"
#include "daemon/application/preload.h"
#include "daemon/monitoring/pages.h"
#include "daemon/process/lending.h"
#include "daemon/proxy/proxy.h"
#include "daemon/supervisor/first_start.h"
#include "daemon/supervisor/node.h"
#include "primary/archiving/archiver.h"
#include "redoubt/v1/admin.pb.h"
#include "shared/base/poll.h"
#include "shared/base/version.h"
#include "shared/cluster/etcd_client.h"
#include "shared/fs/access.h"
#include "shared/rpc/cluster_key.h"
#include "shared/sqlite/wal_keeper.h"
#include "shared/store/log_key.h"

namespace redoubt {
namespace {

// Threads inherit the mask, so these signals reach only the loop that waits for them.
sigset_t BlockSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2}) sigaddset(&signals, signal);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  return signals;
}

void CheckFilesOf(const DatabaseOptions& database) {
  EtcdClient::CheckFiles(database.failover.etcd);
  CheckArchiveFiles(database.archive);
  SealedDisk disk = DataDisk(RealFileSystem(), database.data_dir, database.log_key);
  RequireLogKeys(disk, database.data_dir);
}

class Daemon {
 public:
  // Takes the key and the ports, so that a mistake in them touches no database.
  Daemon(const ServeOptions& options, bool reconfigurable)
      : options_(options.node),
        reconfigurable_(reconfigurable),
        keys_(options_.keys, std::ranges::any_of(options.databases, StartsNewPrimary)),
        node_(options_, keys_),
        http_(options_.http.empty() ? nullptr
                                    : std::make_unique<HttpListener>(options_.http, MonitoringPages(node_))),
        application_(options_.application, options_.proxy.in_use(), node_.context().name,
                     {[this](int status) { RequestExit(status); },
                      [this](const std::string& name) { return node_.RefusesWrites(name); }}),
        proxy_(!options_.proxy.in_use()
                   ? nullptr
                   : std::make_unique<Proxy>(options_.proxy, application_.doorway(), keys_.keyring())) {
    Say(Level::kInfo, {},
        fmt::format("redoubt {} is node {} at {}{}", kVersion, node_.context().name, node_.context().address,
                    http_ ? fmt::format(", with its dashboard at http://{}/", http_->address()) : ""));
    node_.SetExtras(MakeExtras());
    Serve(options.databases);
    node_.SetOpen(true);
    if (proxy_) proxy_->Start();
  }

  int Run(const sigset_t& signals, const std::function<ServeOptions()>& load) {
    sd_notify(0, "READY=1");
    for (int signal = 0; ::sigwait(&signals, &signal) == 0;) {
      if (signal == SIGUSR1) {
        application_.Restart();
      } else if (signal == SIGHUP) {
        HangUp(load);
      } else if (signal == SIGUSR2) {
        application_.Forward(signal);
      } else {
        return Stop(signal);
      }
    }
    throw SystemError("wait for", "signals");
  }

 private:
  Node::Extras MakeExtras() {
    Node::Extras extras;
    extras.routes.Run(method::kLend, [this](const v1::LendRequest&, Call& call) {
      ServeLending(node_, application_, call);
    });
    Proxy::Route(proxy_.get(), extras.routes);
    extras.problem = [this] {
      const std::string problem = application_.Problem();
      return problem.empty() && proxy_ ? proxy_->Problem() : problem;
    };
    extras.hands_over = std::bind_front(&Application::IsDismissedFor, &application_);
    if (proxy_)
      extras.describe = [this](v1::NodeStatus& status) { proxy_->Describe(*status.mutable_proxy()); };
    return extras;
  }

  // Makes these the databases. One whose options changed is restarted.
  void Serve(const std::vector<DatabaseOptions>& wanted) {
    std::vector<std::string> leaving;
    for (const auto& [name, options] : served_) {
      if (!std::ranges::contains(wanted, options)) leaving.push_back(name);
    }
    for (const std::string& name : leaving) {
      Say(Level::kInfo, name, "stopping");
      served_.erase(name);
    }
    node_.Remove(leaving);
    for (const std::string& name : leaving) {
      if (!std::ranges::contains(wanted, name, &DatabaseOptions::name)) application_.RemoveDatabase(name);
    }

    node_.Expect(wanted);
    std::vector<const DatabaseOptions*> joining;
    for (const DatabaseOptions& options : wanted) {
      if (served_.emplace(options.name, options).second) joining.push_back(&options);
    }
    // All are announced first, or the application would start with the first role.
    for (const DatabaseOptions* options : joining) application_.AddDatabase(*options);
    for (const DatabaseOptions* options : joining) node_.Add(*options, HooksFor(options->name));
    if (proxy_) proxy_->SetDatabases(node_.DatabasesWithLogs(), node_.TableReplicas());
  }

  DatabaseHooks HooksFor(const std::string& name) {
    DatabaseHooks hooks;
    hooks.refused = [this, name](const Error& error) {
      Say(Level::kError, name, error.what());
      if (!reconfigurable_) RequestExit(1);
    };
    hooks.role_changed = NonBlocking<const std::string&, std::uint32_t>(
        std::bind_front(&Application::RoleChanged, &application_, name));
    hooks.lease_ends = NonBlocking<BootTime>(std::bind_front(&Application::NoteLease, &application_, name));
    hooks.must_reconnect = Waker([this] { application_.Restart(); });
    hooks.dismiss_application =
        NonBlocking<bool>(std::bind_front(&Application::DismissFor, &application_, name));
    hooks.application_is_active = [this] { return application_.IsActive(); };
    if (proxy_) hooks.progress = proxy_->waker();
    return hooks;
  }

  // The proxy's requests would outlast neither a restart of their database, nor an application that dies of
  // the signal.
  void HangUp(const std::function<ServeOptions()>& load) {
    constexpr Duration kTimeToDie = 100ms;
    application_.HoldRequests(true);
    PollUntil(options_.application.drain, [&] { return application_.doorway().empty(); });
    if (reconfigurable_) Reload(load);
    keys_.Reload(options_.keys);
    EtcdClient::ReloadAll();
    application_.Forward(SIGHUP);
    if (proxy_) std::this_thread::sleep_for(kTimeToDie);
    application_.HoldRequests(false);
  }

  void Reload(const std::function<ServeOptions()>& load) {
    ServeOptions options;
    try {
      options = load();
      // The proxy, which has vouched for the databases' commits or has not, is as it was.
      for (DatabaseOptions& database : options.databases) database.behind_proxy = proxy_ && !database.tables;
      // A database that runs must not be stopped for options with which it cannot start.
      for (const DatabaseOptions& database : options.databases) {
        if (const auto old = served_.find(database.name); old != served_.end() && old->second != database)
          CheckFilesOf(database);
      }
    } catch (const std::exception& error) {
      return Say(Level::kError, {}, fmt::format("the configuration stays as it was: {}", error.what()));
    }
    ConfigureLogging(options.node.log_level, options.node.log_format);
    options_.log_level = options.node.log_level;
    options_.log_format = options.node.log_format;
    options_.keys = options.node.keys;
    if (options.node != options_) {
      Say(Level::kWarning, {}, "the node's own options have changed; restart the daemon to apply them");
    }
    Serve(options.databases);
    Say(Level::kInfo, {}, fmt::format("reloaded the configuration; databases: {}", served_.size()));
  }

  // From any thread. The first status stands.
  void RequestExit(int status) {
    int none = kNoStatus;
    if (exit_status_.compare_exchange_strong(none, status)) ::kill(::getpid(), SIGTERM);
  }

  int Stop(int signal) {
    sd_notify(0, "STOPPING=1");
    const int requested = exit_status_;
    if (proxy_) proxy_->Stop(options_.application.drain);
    const std::optional<int> of_application = application_.Stop(signal);
    node_.SetOpen(false);
    Serve({});
    Say(Level::kInfo, {}, "stopped");
    if (requested != kNoStatus) return requested;
    // Dying of the signal that was passed on is a clean stop.
    return of_application == 128 + signal ? 0 : of_application.value_or(0);
  }

  static constexpr int kNoStatus = -1;

  NodeOptions options_;
  const bool reconfigurable_;
  std::atomic<int> exit_status_ = kNoStatus;
  std::map<std::string, DatabaseOptions> served_;
  NodeKeys keys_;
  Node node_;
  std::unique_ptr<HttpListener> http_;
  Application application_;
  std::unique_ptr<Proxy> proxy_;
};

}  // namespace

int RunDaemon(const std::function<ServeOptions()>& load, bool reconfigurable) {
  const sigset_t signals = BlockSignals();
  RaiseOpenFileLimit();
  // A task runs on any thread, so each of many arenas would come to keep a copy of its freed buffers.
  ::mallopt(M_ARENA_MAX, 2);
  const ServeOptions options = load();
  ConfigureLogging(options.node.log_level, options.node.log_format);
  StartWalKeeper();
  // Never destroyed: once its databases have stopped, no slow client should hold up the exit.
  static auto* const daemon = new Daemon(options, reconfigurable);
  return daemon->Run(signals, load);
}

void CheckStart(const ServeOptions& options) {
  for (const DatabaseOptions& database : options.databases) {
    CheckFilesOf(database);
    CheckAccess(database.path);
    if (StartsNewPrimary(database) && !database.archive.in_use()) CheckNewPrimary(database);
  }
  const KeyOptions& keys = options.node.keys;
  const bool makes_key = keys.authority.empty() && std::ranges::any_of(options.databases, StartsNewPrimary) &&
                         !RealFileSystem().Exists(keys.key.empty() ? DefaultClusterKeyPath() : keys.key);
  if (!makes_key || !keys.certificate.empty() || !keys.private_key.empty()) LoadCredentials(keys);
  if (!options.node.application.exec.empty()) PreloadWithGuard();
}

}  // namespace redoubt
