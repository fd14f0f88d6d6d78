#include "daemon/supervisor/node.h"

#include <fmt/format.h>

#include <latch>

#include "daemon/supervisor/supervisor.h"
#include "redoubt/v1/admin.pb.h"
#include "redoubt/v1/election.pb.h"
#include "replica/tables/table_replica_node.h"
#include "shared/base/poll.h"
#include "shared/base/printed_command.h"
#include "shared/base/version.h"
#include "shared/rpc/message_text.h"

namespace redoubt {
namespace {

constexpr std::size_t kIdleChannelsMax = 64;

}  // namespace

// Among several databases a name matters: without this, each of them would be seeded from a peer's only one.
class Node::PeerChannel : public Channel {
 public:
  PeerChannel(const Node& node, std::shared_ptr<Channel> channel)
      : node_(node), channel_(std::move(channel)) {}

  std::shared_ptr<Call> Open(std::string_view path, const Message& request, const Headers& headers) override {
    if (!node_.serves_several_) return channel_->Open(path, request, headers);
    v1::Addressed addressed;
    addressed.ParseFromString(request.SerializeAsString());
    addressed.set_exact_name(true);
    return channel_->Open(path, addressed, headers);
  }

 private:
  const Node& node_;
  const std::shared_ptr<Channel> channel_;
};

Node::Node(const NodeOptions& options, const NodeKeys& keys)
    : keys_(keys),
      server_(Server::Listen(options.listen, keys_.keyring(), std::bind_front(&Node::Route, this))),
      sampler_([this] { TakeSamples(); }, [](const Error& error) { Say(Level::kError, {}, error.what()); }) {
  HostAndPort address = HostAndPort::Parse(options.listen);
  address.port = server_->port();
  if (address.wildcard()) address.host = HostName();
  context_.address = options.advertise.empty() ? address.ToString() : options.advertise;
  context_.name = !options.name.empty()          ? options.name
                  : address.port == kDefaultPort ? HostName()
                                                 : fmt::format("{}:{}", HostName(), address.port);
  SetOwnAddress(context_.address);
  context_.connect = std::bind_front(&Node::Connect, this);
  sampler_.WakeAfter(UntilNextSecond());
}

Node::~Node() = default;

void Node::Expect(const std::vector<DatabaseOptions>& databases) {
  serves_several_ = databases.size() > 1;
  std::map<std::string, std::string> groups;
  for (const DatabaseOptions& database : databases) {
    if (!database.tables) groups.emplace(database.name, database.group);
  }
  coordinator_.Expect(std::move(groups));
}

void Node::Add(const DatabaseOptions& options, DatabaseHooks hooks) {
  const std::shared_ptr<ServedDatabase> database =
      options.tables ? ServeTableReplica({options.name, options.path, options.data_dir, options.log_key,
                                          options.follow, options.filter, options.audit},
                                         context_, std::move(hooks))
                     : std::make_shared<Supervisor>(options, context_, coordinator_, std::move(hooks));
  database->Start();
  const std::lock_guard lock(mutex_);
  databases_.emplace(options.name, database);
}

void Node::Remove(const std::vector<std::string>& names) {
  Databases leaving;
  {
    const std::lock_guard lock(mutex_);
    for (const std::string& name : names) leaving.insert(*databases_.find(name));
  }
  // They stay reachable meanwhile, since a follower may be fetching their last commits.
  const auto stopped = std::make_shared<std::latch>(leaving.size());
  for (const auto& entry : leaving) {
    Spawn(Lane::kStopping, [&entry, stopped] {
      if (!entry.second->Stop()) Say(Level::kWarning, entry.first, "stopped before every commit was shipped");
      stopped->count_down();
    });
  }
  stopped->wait();
  const std::lock_guard lock(mutex_);
  for (const std::string& name : names) databases_.erase(name);
}

bool Node::RefusesWrites(const std::string& name) const {
  std::unique_lock lock(mutex_);
  const auto found = databases_.find(name);
  const std::shared_ptr<ServedDatabase> database = found == databases_.end() ? nullptr : found->second;
  lock.unlock();
  return database && database->RefusesWrites();
}

void Node::SetOpen(bool open) {
  if (!open) coordinator_.Close();  // Not under the mutex, which a group takes to connect.
  const std::lock_guard lock(mutex_);
  open_ = open;
}

void Node::CheckOpen() const {
  if (!open_) throw Error(Fault::kUnreachable, "the daemon is starting or stopping", "try again in a moment");
}

const Node::Databases::value_type& Node::Find(const std::string& name, bool or_only) const {
  constexpr std::size_t kNamesShown = 10;
  if (const auto found = databases_.find(name); found != databases_.end()) return *found;
  if (databases_.size() == 1 && (name.empty() || (or_only && !serves_several_))) return *databases_.begin();
  std::vector<std::string> names;
  for (const auto& entry : databases_) {
    names.push_back(names.size() < kNamesShown ? entry.first : "...");
    if (names.size() > kNamesShown) break;
  }
  const std::string served = names.empty() ? "no database" : fmt::to_string(fmt::join(names, ", "));
  throw Error(Fault::kUsage,
              name.empty() ? fmt::format("{} serves {}", context_.name, served)
                           : fmt::format("{} serves {}, not '{}'", context_.name, served,
                                         name.substr(0, kNameBytesMax)),
              "name the database with --database, or with `name` in a configuration file");
}

v1::NodeStatus Node::Status(const v1::StatusRequest& request) const {
  // Keeps the status of thousands of databases within one message.
  constexpr int kEventsInAll = 2000;
  Databases chosen;
  {
    const std::lock_guard lock(mutex_);
    CheckOpen();
    chosen = request.database().empty() ? databases_ : Databases{Find(request.database(), request.or_only())};
  }
  v1::NodeStatus status;
  status.set_node(context_.name);
  status.set_address(context_.address);
  status.set_version(kVersion);
  status.set_certificate_expires(keys_.keyring()->Get()->validity.ExpiryText());
  for (const auto& database : chosen) {
    v1::DatabaseStatus& described = *status.add_databases();
    Describe(database, request.brief(), described);
    auto& events = *described.mutable_events();
    const int surplus = events.size() - kEventsInAll / static_cast<int>(chosen.size());
    if (surplus > 0) events.DeleteSubrange(0, surplus);
  }
  extras_.describe(status);
  MendText(status);
  return status;
}

void Node::Describe(const Databases::value_type& database, bool brief, v1::DatabaseStatus& status) const {
  status.set_name(database.first);
  database.second->Describe(brief, status);
  status.set_handing_over(extras_.hands_over(database.first));
  if (const std::string problem = keys_.Problem(); !problem.empty())
    status.set_problem(status.problem().empty() ? problem : problem + "; also, " + status.problem());
  // The database's own trouble is the likely cause of the application's.
  if (status.problem().empty()) status.set_problem(extras_.problem());
  status.set_healthy(status.problem().empty());
  // Readers of the JSON find these whatever the role.
  status.mutable_lag();
  status.mutable_storage();
}

std::shared_ptr<ServedDatabase> Node::Database(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  CheckOpen();
  return Find(name, false).second;
}

std::vector<std::shared_ptr<ServedDatabase>> Node::DatabasesOfKind(bool with_logs) const {
  std::vector<std::shared_ptr<ServedDatabase>> chosen;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, database] : databases_) {
    if (database->HasLog() == with_logs) chosen.push_back(database);
  }
  return chosen;
}

// A database's own turns may be held up by long work, which is just when its samples matter.
void Node::TakeSamples() {
  std::unique_lock lock(mutex_);
  const Databases databases = open_ ? databases_ : Databases();
  lock.unlock();
  v1::DatabaseStatus status;
  for (const auto& database : databases) {
    status.Clear();
    Describe(database, true, status);
    database.second->journal().Observe(status);
  }
  sampler_.WakeAfter(UntilNextSecond());
}

Router<> Node::Routes() {
  Router<> router;
  router.Answer(method::kStatus, [this](const v1::StatusRequest& request) { return Status(request); });
  router.Answer(method::kExchange, [this](const v1::GroupReport& poll) { return coordinator_.Answer(poll); });
  return router;
}

void Node::Route(const std::string& path, const std::shared_ptr<Call>& call) {
  const AdmittedCall admitted = Admit(path, Rights::All(), call);  // Every key has all rights.
  if (router_.Serve(admitted)) return;
  std::shared_ptr<ServedDatabase> database;
  if (std::unique_lock lock(mutex_); open_) {
    lock.unlock();
    if (extras_.routes.Serve(admitted)) return;
  }
  {
    const std::lock_guard lock(mutex_);
    if (!databases_.contains(admitted.database)) CheckOpen();
    // An operator's typo should not promote another database, but a copy may be named unlike its source.
    database =
        Find(admitted.database, !admitted.exact_name && admitted.method.right != Right::kOperator).second;
  }
  database->Serve(admitted);
}

std::shared_ptr<Channel> Node::Connect(const std::string& address) {
  const std::lock_guard lock(mutex_);
  if (channels_.size() > kIdleChannelsMax) {
    std::erase_if(channels_, [](const auto& entry) { return entry.second.use_count() == 1; });
  }
  std::shared_ptr<Channel>& channel = channels_[address];
  if (!channel) channel = std::make_shared<PeerChannel>(*this, Channel::To(address, keys_.keyring()));
  return channel;
}

}  // namespace redoubt
