#pragma once

#include <deque>
#include <memory>

#include "shared/decision/grouping.h"
#include "simulated_world.h"

namespace redoubt::simulation {

class Node;

enum class Mode { kAsync, kSync, kEtcd, kBucket };

// All of one schedule, with what its checkers have seen.
struct World {
  static constexpr Duration kTtl = 2s;

  explicit World(std::uint64_t seed);

  const bool has_application;  // It takes a turn to stop.

  bool elects() const { return mode >= Mode::kEtcd; }

  // These are in checks.cc, and look only at what a client or a disk would show.
  void CheckClaims();
  void Acknowledge(int database, const LogRecord* commit);
  void CheckAppend(int database, const LogRecord* record);

  Timeline timeline;
  Network network{timeline};
  Arbiter arbiter{timeline, kTtl};
  std::vector<Archive> archives;  // One for each database, or none.
  std::function<void(Node&)> after_next_taking;
  Mode mode = Mode::kAsync;
  Sabotage sabotage = Sabotage::kNone;
  int databases = 1;
  unsigned min_in_sync = 1;  // What the operator expects.

  std::deque<LogRecord> records;
  std::vector<std::unique_ptr<Node>> nodes;
  std::unique_ptr<Node> clone;
  std::uint64_t serial = 0;

  std::vector<std::pair<int, const LogRecord*>> acknowledged;
  std::uint64_t commits = 0;
  int epochs_opened = 0, rescues = 0;
  int wiped = 0;
  bool grouped = false;  // Every node has had the whole group in its logs.
  bool two_leaders = false, split_group = false, too_few_disks = false, copy_took_part = false;
  bool two_logs_of_an_epoch = false;
};

// A daemon: the real cores and their grouping, over a model of the roles, the log, its shipping and the
// guard.
class Node {
 public:
  Node(World& world, int host, unsigned priority, const Wishes& wishes);

  void CreateDatabases();
  // The same disk, at another address.
  std::unique_ptr<Node> Clone() const;
  void Start();
  void Kill() { process_.reset(); }
  // Kills it, and takes the log that it has shipped but not flushed.
  void CutPower();
  // A standby tells its primary first.
  void Stop();
  // Kills it, and empties that database's disk.
  void Wipe(int database);
  // Its clock and its guard go on.
  void Freeze(Duration length) { thaws_at_ = world_.timeline.now() + length; }
  void SetWorking(int database, bool working);
  // A client commits, if the guard lets it.
  void Write(int database);

  // The operator's commands, on all its groups.
  void Promote(bool force, bool partial = false);
  void Forget(const std::string& name);

  bool running() const { return process_ != nullptr; }
  bool awake() const { return running() && thaws_at_ <= world_.timeline.now(); }
  bool promoting() const;
  bool forcing() const;
  bool primary(int database) const;
  bool pledged(int database) const { return disks_[database].pledge != Pledge(); }
  bool AllowsWrites(int database) const;
  // It leads, or is about to, as far as it knows.
  bool Claims(int database) const;
  bool Contested() const;
  bool Awaits(int database, const Node& standby) const;
  const LogRecord* log(int database) const { return disks_[database].log; }
  const LogRecord* FlushedLog(int database) const;
  Member self(int database) const { return {name_, address_, disks_[database].incarnation}; }
  const std::string& name() const { return name_; }
  bool delayed() const { return wishes_.delayed; }
  std::string Describe() const;

 private:
  struct Disk {
    std::uint64_t incarnation = 0;
    const LogRecord* log = nullptr;
    std::uint64_t unflushed = 0;  // Records at the log's end.
    std::uint64_t owned_epoch = 0, doubted_epoch = 0;
    Pledge pledge;
    bool fenced = true;
  };
  struct Follower {
    Member node;
    Duration heard{};
    std::uint64_t flushed = 0;
    bool leaving = false;
  };
  // One database's role.
  struct Role {
    Orders orders;
    bool obeyed = true, in_turn = false;
    Claim claim;
    std::uint64_t confirmed_epoch = 0;
    std::optional<Grouping> regroup;
    std::map<std::string, Follower> followers;
    std::deque<const LogRecord*> waiting;
    int upstream = -1;
    bool upstream_leads = false;
    Duration heard_upstream{};

    Claim archive_claim;  // It outlasts the role.
    struct {
      std::uint64_t epoch_id = 0, uploaded = 0;
      BootTime surveyed{};
      bool conflict = false, claimed = false, fails = false;
    } writer;
    bool asks_store = false;
    Taking taking;
  };
  struct Group {
    Core core;
    FoundGroup found;
    Duration due = Duration::max();  // Of its next step.
    bool settled = false, may_move = false, promoting = false, forcing = false, has_stepped = false;
  };
  // What a kill loses.
  struct Process {
    std::vector<Role> roles;
    std::map<std::uint64_t, std::shared_ptr<Group>> groups;
    std::vector<std::shared_ptr<Group>> group_of;
    bool leaving = false;
  };
  using SharedGroup = std::shared_ptr<Group>;

  // simulated_node.cc: the process, and its cores.
  BootTime Clock() const;
  // Wraps an action so that it runs only in the present process, and not while that is frozen.
  Action InProcess(Action action);
  void RunWhenAwake(std::uint64_t run, const Action& action);
  // Sends to whichever process the other node is running when the message arrives.
  void Tell(int host, std::function<void(Node&)> message);
  void Regroup();
  bool IsCurrent(const SharedGroup& group) const;
  void StepAfter(const SharedGroup& group, Duration delay);
  void Notify(int database) { StepAfter(process_->group_of[database], {}); }
  void Step(const SharedGroup& group);
  DatabaseView View(int database) const;
  void AskArbiter(const SharedGroup& group, const ArbiterRequest& request);
  void Poll(const SharedGroup& group, const std::string& address, const SharedReport& report);
  SharedReport Answer(const SharedReport& poll);
  // Sets Copy::strays.
  SharedReport Examined(const SharedReport& report) const;

  // simulated_roles.cc: carrying out orders, and the log.
  void Obey(int database, const DatabaseDecision& decision);
  void TakeTurn(int database);
  void CarryOut(int database, const Orders& orders);
  void GiveUpEpoch(int database);
  void Append(int database, const std::function<void(Lineage&)>& change = {});
  void FlushSoon(int database);
  bool IsResuming(int database) const;
  void TakeBackTail(int database, const LogRecord* log);
  void Release(int database);
  void Tick();
  void Greet(int database, int host);
  void Greeted(int database, int host, const LogRecord* log, bool is_primary);
  void Report(int database);
  void Reported(int database, const Member& member, const LogRecord* log, bool leaving);
  void Ship(int database, int host);
  void Receive(int database, int host, const LogRecord* log, bool from_primary);
  bool Connected(const Follower& follower) const;

  // simulated_archiving.cc
  void TendArchive(int database);
  // `at_store` returns what to do with the reply. `on_silence` runs if that does not come in time.
  void AskStore(int database, const std::function<Action()>& at_store, const Action& on_silence);
  void WriteToArchive(int database);
  void TakeArchive(int database);
  void TakeLog(int database, const LogRecord* head);

  World& world_;
  const int host_;
  std::string name_;
  const std::string address_;
  const unsigned priority_;
  const Wishes wishes_;
  const int clock_rate_;  // In thousandths.
  const Duration clock_start_;
  Duration thaws_at_{};
  std::vector<bool> working_;
  std::uint64_t run_ = 0;
  std::unique_ptr<Process> process_;
  std::vector<Disk> disks_;
};

// A node's address is one letter, and a database's id one bit.
inline int HostOf(const std::string& address) { return address[0] - 'a'; }
constexpr std::uint64_t IdOf(int database) { return 2ULL << database; }

}  // namespace redoubt::simulation
