#include "shared/cluster/etcd_client.h"

#include <fmt/format.h>

#include <algorithm>

#include "etcd/etcd.pb.h"
#include "shared/base/logging.h"
#include "shared/base/printed_command.h"
#include "shared/cluster/password_file.h"
#include "shared/rpc/cluster_key.h"

namespace redoubt {
namespace {

constexpr Method<etcd::Transaction, etcd::Outcome> kEtcdTransact("/etcdserverpb.KV/Txn");
constexpr Method<etcd::Grant, etcd::Lease> kEtcdGrant("/etcdserverpb.Lease/LeaseGrant");
constexpr Method<etcd::Renewal, etcd::Lease> kEtcdRenew("/etcdserverpb.Lease/LeaseKeepAlive");
constexpr Method<etcd::Login, etcd::Session> kEtcdLogIn("/etcdserverpb.Auth/Authenticate");

// Each probe costs etcd a flush, and each login a slow hash.
constexpr Duration kProbePeriod = 2s, kLoginPause = 1s;

enum class Cause { kOther, kNoSpace, kDenied, kNoUser, kStaleToken, kWrongPassword, kNoLogins };

// Several of etcd's errors share a status code, so its protocol defines them by these words.
constexpr std::pair<std::string_view, Cause> kCauses[] = {
    {"database space exceeded", Cause::kNoSpace},
    {"permission denied", Cause::kDenied},
    {"user name is empty", Cause::kNoUser},
    {"invalid auth token", Cause::kStaleToken},
    {"revision of auth store is old", Cause::kStaleToken},
    {"revision in header is old", Cause::kStaleToken},
    {"invalid user ID or password", Cause::kWrongPassword},
    {"authentication is not enabled", Cause::kNoLogins}};

Cause CauseOf(const Refusal& refusal) {
  for (const auto& [words, cause] : kCauses) {
    if (refusal.text.contains(words)) return cause;
  }
  return Cause::kOther;
}

Credentials LoadEtcdCredentials(const EtcdOptions& options) {
  return options.certificate.empty()
             ? LoadAuthority(options.authority)
             : LoadCertificates(options.authority, options.certificate, options.private_key);
}

std::string LoadEtcdPassword(const EtcdOptions& options) {
  return options.user.empty() ? "" : ReadPasswordFile(options.password_file);
}

Guarded<std::vector<std::weak_ptr<EtcdClient>>>& AllClients() {
  static auto* const clients = new Guarded<std::vector<std::weak_ptr<EtcdClient>>>;
  return *clients;
}

// Where etcd has passwords, only its root may mend it, and etcdctl asks for that password.
std::string Etcdctl(const EtcdOptions& options) {
  std::string command = "etcdctl --endpoints " + ShellWord(fmt::to_string(fmt::join(options.endpoints, ",")));
  const auto add = [&](const char* option, const Path& file) {
    if (!file.empty()) command += fmt::format(" {} {}", option, ShellWord(file.native()));
  };
  add("--cacert", options.authority);
  add("--cert", options.certificate);
  add("--key", options.private_key);
  return options.user.empty() ? command : command + " --user root";
}

// A user that is denied cannot ask which roles it has, so it gets a new one.
std::string HowToPermit(const EtcdOptions& options) {
  if (options.user.empty()) return "as etcd's root, grant one of its roles readwrite on that prefix";
  return fmt::format(
      "run `{0} role add {1}; {0} role grant-permission {1} --prefix readwrite {2} && {0} user "
      "grant-role -- {3} {1}`",
      Etcdctl(options), ShellWord("redoubt-" + options.user), ShellWord(options.prefix + "/"),
      ShellWord(options.user));
}

}  // namespace

struct EtcdClient::Failure {
  Cause cause;
  std::string text;  // With the remedy.
};

std::shared_ptr<EtcdClient> EtcdClient::For(const EtcdOptions& options, Duration timeout) {
  return AllClients().Update([&](std::vector<std::weak_ptr<EtcdClient>>& clients) {
    std::erase_if(clients, [](const auto& client) { return client.expired(); });
    for (const auto& weak : clients) {
      std::shared_ptr<EtcdClient> client = weak.lock();
      if (client && client->options_ == options && client->timeout_ == timeout) return client;
    }
    auto client = std::make_shared<EtcdClient>(options, timeout);
    clients.push_back(client);
    return client;
  });
}

void EtcdClient::CheckFiles(const EtcdOptions& options) {
  if (!options.authority.empty()) LoadEtcdCredentials(options);
  LoadEtcdPassword(options);
}

void EtcdClient::ReloadAll() {
  for (const auto& weak : AllClients().Get()) {
    if (const auto client = weak.lock()) client->Reload();
  }
}

EtcdClient::EtcdClient(EtcdOptions options, Duration timeout)
    : options_(std::move(options)),
      timeout_(timeout),
      keyring_(options_.authority.empty() ? nullptr
                                          : std::make_shared<Keyring>(LoadEtcdCredentials(options_))),
      password_(LoadEtcdPassword(options_)),
      probe_([this] { Probe(); }, [this](const Error& error) { obstacle_.Exchange(error.what()); }) {
  for (const std::string& endpoint : options_.endpoints) channels_.push_back(Channel::To(endpoint, keyring_));
  probe_.Wake();
}

void EtcdClient::Reload() {
  const auto reload = [](const char* what, const Callback& replace) {
    try {
      replace();
      Say(Level::kInfo, {}, fmt::format("reloaded the {} for etcd", what));
    } catch (const std::exception& error) {
      Say(Level::kError, {}, fmt::format("the {} for etcd stays as it was: {}", what, error.what()));
    }
  };
  if (keyring_) {
    reload("certificate", [&] {
      const Credentials credentials = LoadEtcdCredentials(options_);
      RequireCurrent(credentials, options_.certificate.empty() ? options_.authority : options_.certificate);
      keyring_->Replace(credentials);
    });
  }
  // The token stays, so the file may change before etcd's password does.
  if (!options_.user.empty()) reload("password", [&] { password_.Exchange(LoadEtcdPassword(options_)); });
  probe_.Wake();
}

template <typename Request, typename Reply>
Reply EtcdClient::Ask(const Method<Request, Reply>& method, const Request& request) {
  Reply reply;
  if (const Result failure = Exchange(method, request, reply))
    throw Error(Fault::kUnreachable, failure->text);
  return reply;
}

etcd::Outcome EtcdClient::Transact(const etcd::Transaction& transaction) {
  return Ask(kEtcdTransact, transaction);
}

etcd::Lease EtcdClient::GrantLease(Duration ttl) {
  etcd::Grant grant;
  grant.set_seconds(std::chrono::ceil<std::chrono::seconds>(ttl).count());
  return Ask(kEtcdGrant, grant);
}

etcd::Lease EtcdClient::RenewLease(std::int64_t lease) {
  etcd::Renewal renewal;
  renewal.set_lease(lease);
  return Ask(kEtcdRenew, renewal);
}

void EtcdClient::OnAnyEndpoint(const Callback& attempt) const {
  for (std::size_t left = channels_.size();; --left) {
    try {
      return attempt();
    } catch (const Error&) {
      if (left == 0) throw;
    }
  }
}

// It logs in only when etcd asks, so the options may be given before etcd turns authentication on. A request
// that was refused for its token has had no effect, and is safe to repeat.
EtcdClient::Result EtcdClient::Exchange(const MethodInfo& method, const Message& request, Message& reply) {
  const std::size_t endpoint = current_;
  const std::string token = token_.Get();
  Result failure = Send(endpoint, method, token, request, reply);
  // With no token, etcd takes the name in the client's certificate for the user's.
  const bool wants_login =
      failure && (failure->cause == Cause::kNoUser || failure->cause == Cause::kStaleToken ||
                  (failure->cause == Cause::kDenied && token.empty()));
  if (wants_login && !options_.user.empty()) {
    failure = LogIn(endpoint, token);
    if (!failure) failure = Send(endpoint, method, token_.Get(), request, reply);
  }
  if (!failure) return failure;
  current_ = (endpoint + 1) % channels_.size();
  // An etcd that was restored from a backup leaves a token from its future unanswered, and never refuses it.
  if (failure->cause == Cause::kOther) token_.Exchange("");
  return failure;
}

EtcdClient::Result EtcdClient::Send(std::size_t endpoint, const MethodInfo& method, const std::string& token,
                                    const Message& request, Message& reply) {
  std::shared_ptr<Call> call;
  try {
    call = channels_[endpoint]->Open(method.path, request,
                                     token.empty() ? Headers() : Headers{{"token", token}});
    ReadOnlyReply(*call, reply, timeout_);
    return std::nullopt;
  } catch (const Error& error) {
    if (const std::optional<Refusal> refusal = call ? call->refusal() : std::nullopt)
      return Explain(endpoint, *refusal);
    const std::string_view text = error.what();  // Its remedy is advice on redoubt's own peers.
    return Explain(endpoint, {std::string(text.substr(0, text.find("; ")))});
  }
}

EtcdClient::Result EtcdClient::LogIn(std::size_t endpoint, const std::string& refused_token) {
  const std::lock_guard lock(login_mutex_);
  if (const std::string token = token_.Get(); !token.empty() && token != refused_token) return std::nullopt;
  if (login_failure_ && Now() < next_login_) return *login_failure_;
  etcd::Login login;
  login.set_user(options_.user);
  login.set_password(password_.Get());
  etcd::Session session;
  Result failure = Send(endpoint, kEtcdLogIn, "", login, session);
  if (failure && failure->cause == Cause::kNoLogins) failure.reset();
  // gRPC aborts on a header that is not plain text.
  if (!std::ranges::all_of(session.token(), [](char letter) { return letter >= ' ' && letter <= '~'; }))
    failure = Explain(endpoint, {"its token is malformed"});
  token_.Exchange(failure ? "" : session.token());
  login_failure_ = failure ? std::make_shared<const Failure>(*failure) : nullptr;
  next_login_ = Now() + kLoginPause;
  return failure;
}

EtcdClient::Failure EtcdClient::Explain(std::size_t endpoint, const Refusal& refusal) const {
  const Cause cause = CauseOf(refusal);
  switch (cause) {
    case Cause::kNoSpace:
      return {cause,
              fmt::format(
                  "etcd is out of space, so no failover can happen; compact and defragment it or raise its "
                  "quota, and then run `{} alarm disarm`",
                  Etcdctl(options_))};
    case Cause::kDenied:
      return {cause,
              fmt::format(
                  "etcd denies {0} permission for the keys under {1}/, so no failover can happen; {2}",
                  options_.user.empty() ? "the user of --etcd-cert" : "the user " + Mention(options_.user),
                  Mention(options_.prefix), HowToPermit(options_))};
    case Cause::kNoUser:
      if (!options_.user.empty()) break;
      return {cause, "etcd wants a user and a password; give --etcd-user and --etcd-password-file"};
    case Cause::kWrongPassword:
      return {cause,
              fmt::format("etcd does not accept the user {} with the password in {}; check --etcd-user, or "
                          "correct the file and send the daemon SIGHUP",
                          options_.user, options_.password_file.native())};
    default:
      break;
  }
  return {cause, fmt::format("etcd at {} failed: {}; check etcd, and the --etcd options",
                             options_.endpoints[endpoint], refusal.text)};
}

// etcd checks permissions and space for both branches of a transaction. One with no conditions always takes
// the first, so this writes no key and makes no revision.
void EtcdClient::Probe() {
  etcd::Transaction transaction;
  const std::string key = options_.prefix + "/probe";
  transaction.add_otherwise()->mutable_put()->set_key(key);
  transaction.add_otherwise()->mutable_get()->set_key(key);
  etcd::Outcome outcome;
  const Result failure = Exchange(kEtcdTransact, transaction, outcome);
  const bool refused = failure && failure->cause != Cause::kOther && failure->cause != Cause::kStaleToken;
  // Silence raises no obstacle, but neither does it show that one is gone.
  if (!failure || refused || !obstacle_.Get().empty()) obstacle_.Exchange(failure ? failure->text : "");
  probe_.WakeAfter(kProbePeriod);
}

std::string EtcdClient::WriteObstacle() const {
  const std::string lapse = keyring_ ? keyring_->Get()->validity.LapseAt(WallNow()) : "";
  if (lapse.empty()) return obstacle_.Get();
  return fmt::format("the certificate for etcd {}; renew {} and send the daemon SIGHUP, or correct the clock",
                     lapse, options_.certificate.empty() ? "--etcd-ca" : "--etcd-cert");
}

std::string EtcdClient::CertificateExpiry() const {
  return keyring_ ? keyring_->Get()->validity.ExpiryText() : "";
}

}  // namespace redoubt
