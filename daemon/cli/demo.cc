// `redoubt demo`: two real daemons, and this process as their application.
#include <fcntl.h>
#include <netinet/in.h>
#include <sqlite3.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "daemon/cli/client.h"
#include "daemon/cli/command.h"
#include "daemon/monitoring/status.h"
#include "shared/fs/posix_file.h"

namespace redoubt {
namespace {

volatile std::sig_atomic_t demo_interrupted = 0;

void CheckInterruption() {
  if (demo_interrupted != 0) throw Error(Fault::kCancelled, "the demo was interrupted, and has cleaned up");
}

void Narrate(const std::string& text) {
  CheckInterruption();
  PrintResult(text + '\n');
}

class DemoFolder {
 public:
  DemoFolder() {
    std::string name = std::filesystem::temp_directory_path() / "redoubt-demo-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw SystemError("create", name);
    path = name;
  }
  DemoFolder(const DemoFolder&) = delete;
  ~DemoFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  Path path;
};

// A free port, kept from others while it is bound here. A daemon may still listen on it.
class ReservedPort {
 public:
  ReservedPort() {
    const int yes = 1;
    sockaddr_in place{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof place;
    auto* const generic = reinterpret_cast<sockaddr*>(&place);
    if (::setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
        ::bind(socket_, generic, size) != 0 || ::getsockname(socket_, generic, &size) != 0) {
      throw SystemError("find", "a free port");
    }
    address = fmt::format("127.0.0.1:{}", ntohs(place.sin_port));
  }
  ReservedPort(const ReservedPort&) = delete;
  ~ReservedPort() { ::close(socket_); }

  std::string address;

 private:
  int socket_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
};

// An ordinary SQLite connection, which knows nothing of redoubt.
class DemoConnection {
 public:
  DemoConnection(const Path& file, int flags) : file_(file) {
    sqlite3* opened = nullptr;
    const int code = sqlite3_open_v2(file.c_str(), &opened, flags, nullptr);
    handle_.reset(opened);
    Check(code);
    sqlite3_busy_timeout(opened, 30000);
  }

  // Returns the first value of the last row.
  std::string Run(const std::string& sql) {
    std::string value;
    const auto keep = [](void* out, int, char** row, char**) {
      *static_cast<std::string*>(out) = row[0] == nullptr ? "" : row[0];
      return 0;
    };
    Check(sqlite3_exec(handle_.get(), sql.c_str(), keep, &value, nullptr));
    return value;
  }

  void CopyFrom(DemoConnection& source) {
    source.Run("SELECT count(*) FROM sqlite_schema");
    sqlite3_backup* const backup = sqlite3_backup_init(handle_.get(), "main", source.handle_.get(), "main");
    if (backup != nullptr) sqlite3_backup_step(backup, -1);
    Check(backup == nullptr ? SQLITE_ERROR : sqlite3_backup_finish(backup));
  }

 private:
  void Check(int code) const {
    if (code == SQLITE_OK) return;
    throw Error(Fault::kFailed,
                fmt::format("cannot use {}: {}", file_.native(), sqlite3_errmsg(handle_.get())));
  }

  Path file_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close};
};

class DemoNode {
 public:
  DemoNode(const Path& folder, std::string node_name, const std::string& follow)
      : name(std::move(node_name)),
        database(folder / name / "app.db"),
        log_(folder / (name + ".log"), O_RDWR | O_CREAT | O_APPEND) {
    client.node = listen_.address;
    client.keys.key = folder / "cluster.key";
    RealFileSystem().MakeFolder(database.parent_path());
    std::vector<std::string> words = {"redoubt",    "serve",    database,       "--name",
                                      name,         "--listen", client.node,    "--http",
                                      http.address, "--key",    client.keys.key};
    if (!follow.empty()) words.insert(words.end(), {"--follow", follow});
    Narrate(fmt::format("\n$ redoubt serve {}/app.db{}", name, follow.empty() ? "" : " --follow " + follow));
    Launch(words);
  }
  DemoNode(const DemoNode&) = delete;
  ~DemoNode() {
    if (pid_ <= 0) return;
    ::kill(pid_, SIGKILL);  // Its files are about to go.
    ::waitpid(pid_, nullptr, 0);
  }

  v1::NodeStatus Status() { return client.channel().Ask(method::kStatus, v1::StatusRequest(), 30s); }

  void AwaitRole(const std::string& role) {
    constexpr Duration kPatience = 2min;
    std::string news;
    for (Instant deadline = Now() + kPatience; Now() < deadline; std::this_thread::sleep_for(20ms)) {
      CheckInterruption();
      if (::waitpid(pid_, nullptr, WNOHANG) == pid_) pid_ = 0;
      if (pid_ == 0) break;
      try {
        const v1::DatabaseStatus status = Status().databases(0);
        if (status.role() == role && (status.writable() || (status.healthy() && status.connected()))) return;
        if (std::exchange(news, status.activity()) != news) deadline = Now() + kPatience;
      } catch (const Error&) {
        // It is still starting.
      }
    }
    fmt::print(stderr, "{}", ReadBytes(log_, 0, kMiB));
    throw Error(Fault::kFailed, fmt::format("node {} did not become a {}", name, role), "its log is above");
  }

  void CatchUp() {
    v1::WaitRequest request;
    request.set_timeout_microseconds(Duration(2min).count());
    client.Relay(method::kWait, request);
  }

  const std::string name;
  const Path database;
  const ReservedPort http;
  Client client;

 private:
  void Launch(std::vector<std::string>& words) {
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    const Path program = std::filesystem::read_symlink("/proc/self/exe");
    pid_ = ::fork();
    if (pid_ < 0) throw SystemError("start", "a daemon");
    if (pid_ > 0) return;
    ::setsid();  // Ctrl-C reaches only the demo, which ends its daemons itself.
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::dup2(log_.fd(), STDOUT_FILENO);
    ::dup2(log_.fd(), STDERR_FILENO);
    ::execv(program.c_str(), arguments.data());
    ::_exit(127);
  }

  const ReservedPort listen_;
  PosixFile log_;
  pid_t pid_ = 0;
};

constexpr const char* kNewOrder =
    "INSERT INTO redoubt_demo(item, cents) VALUES (hex(randomblob(8)), abs(random() % 10000)) RETURNING id";
constexpr const char* kOrdersSummary =
    "SELECT count(*) || ' orders worth ' || sum(cents) || ' cents' FROM redoubt_demo";

void MakeDemoDatabase(const Path& file, const Path& source) {
  RealFileSystem().MakeFolder(file.parent_path());
  DemoConnection database(file, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
  if (!source.empty()) {
    DemoConnection original(source, SQLITE_OPEN_READONLY);
    database.CopyFrom(original);
  }
  database.Run(R"(
      DROP TABLE IF EXISTS redoubt_demo;
      CREATE TABLE redoubt_demo(id INTEGER PRIMARY KEY, item TEXT, cents INTEGER);
      WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
      INSERT INTO redoubt_demo SELECT i, hex(randomblob(8)), abs(random() % 10000) FROM n)");
}

// Commits on one node, and times each commit until a reader on the other sees it.
void WriteAndWatch(const DemoNode& primary, const DemoNode& standby, Duration length) {
  Narrate(fmt::format("\nWriting to {}/app.db and reading {}/app.db, with plain SQLite:", primary.name,
                      standby.name));
  DemoConnection writer(primary.database, SQLITE_OPEN_READWRITE),
      reader(standby.database, SQLITE_OPEN_READONLY);
  const Instant end = Now() + length;
  do {
    std::vector<Duration> lags;
    for (const Instant line_end = std::min(end, Now() + 1s); lags.empty() || Now() < line_end;) {
      const std::string id = writer.Run(kNewOrder);
      const Instant committed = Now();
      while (reader.Run("SELECT max(id) FROM redoubt_demo") != id) {
        CheckInterruption();
        if (Now() - committed > 1min)
          throw Error(Fault::kFailed, "a commit did not reach the standby in a minute");
        std::this_thread::sleep_for(100us);
      }
      lags.push_back(Now() - committed);
      std::this_thread::sleep_for(4ms);
    }
    std::ranges::sort(lags);
    Narrate(fmt::format("  {:3} commits, visible after {} (median), {} (worst)", lags.size(),
                        FormatDuration(lags[lags.size() / 2]), FormatDuration(lags.back())));
  } while (Now() < end);
}

void RunDemo(const Path& source, Duration length) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE})
    std::signal(signal, [](int) { demo_interrupted = 1; });
  const DemoFolder folder;
  MakeDemoDatabase(folder.path / "a/app.db", source);
  Narrate(fmt::format("Working in {}, on {}.", folder.path.native(),
                      source.empty() ? "a new database" : "a copy of " + source.native()));
  DemoNode a(folder.path, "a", {});
  a.AwaitRole("primary");
  Narrate(fmt::format("a is the primary. Its dashboard is at http://{}/", a.http.address));
  DemoNode b(folder.path, "b", a.client.node);
  b.AwaitRole("standby");
  b.CatchUp();
  WriteAndWatch(a, b, length / 2);

  Narrate("\n$ redoubt promote --node " + b.client.node);
  b.client.Relay(method::kPromote, v1::PromoteRequest());
  b.AwaitRole("primary");
  a.AwaitRole("standby");
  WriteAndWatch(b, a, length / 2);

  Narrate(fmt::format("\n$ redoubt status --node {}\n{}", b.client.node, StatusTable(b.Status())));
  std::vector<std::string> summaries;
  for (DemoNode* node : {&a, &b}) {
    Narrate("$ redoubt verify --node " + node->client.node);
    node->client.Relay(method::kVerify, v1::VerifyRequest());
    summaries.push_back(DemoConnection(node->database, SQLITE_OPEN_READONLY).Run(kOrdersSummary));
  }
  if (summaries[0] != summaries[1]) {
    throw Error(Fault::kDamaged, fmt::format("a has {}, but b has {}", summaries[0], summaries[1]));
  }
  Narrate(fmt::format("\nBoth nodes have the same {}. Cleaning up.", summaries[0]));
}

}  // namespace

Command DemoCommand() {
  struct State {
    Path source;
    Duration length = 6s;
  };
  const auto state = std::make_shared<State>();
  return {"demo",
          "Run a primary and a standby in a scratch folder, and switch them over",
          {"redoubt demo", "redoubt demo my.db --duration 5m"},
          {parameter::Location("DB", "FILE", "Use a copy of this database", state->source).Optional(),
           parameter::Span("--duration", "How long to write", state->length)},
          [state] {
            RunDemo(state->source, state->length);
            return 0;
          }};
}

}  // namespace redoubt
