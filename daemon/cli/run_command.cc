#include "daemon/application/preload.h"
#include "daemon/cli/client.h"
#include "daemon/cli/command.h"
#include "redoubt/v1/admin.pb.h"

namespace redoubt {
namespace {

// Prints the progress. False if the call ends without a result.
bool AwaitResult(ClientCall<v1::LendRequest, v1::Report>& call) {
  for (v1::Report report; call.Read(report, Client::kNoLimit);) {
    if (!report.is_progress()) return true;
    fmt::print(stderr, "{}\n", Printable(report.text()));
  }
  return false;
}

int RunExclusively(Client& client, const std::vector<std::string>& command) {
  const auto call = client.channel().Start(method::kLend, v1::LendRequest());
  if (!AwaitResult(*call)) throw Error(Fault::kFailed, "the daemon did not let go of the database");
  const int status = RunUnguarded(command, [&] { return call->Ended(); });
  call->Finish();
  try {
    AwaitResult(*call);
  } catch (const Error& error) {
    throw Error(Fault::kFailed,
                fmt::format("the command ended with status {}, but what it wrote is not known to be safe: {}",
                            status, error.what()));
  }
  return status;
}

}  // namespace

Command RunCommand() {
  struct State : Client {
    std::vector<std::string> words;
    bool exclusive = false;
  };
  const auto state = std::make_shared<State>();
  const auto add = [&words = state->words](const std::string& word) { words.push_back(word); };
  Parameters of_client = state->parameters();
  std::erase_if(of_client, [](const Parameter& parameter) { return parameter.name == "--database"; });
  return {
      "run",
      "Run a program with the guard preloaded, or with the database to itself",
      {"redoubt run -- python3 manage.py migrate", "redoubt run --exclusive -- npx prisma migrate deploy"},
      Parameters{
          Parameter{"COMMAND", "COMMAND", "The program and its arguments, after --", add}
              .Repeating()
              .Optional(),
          parameter::Flag("--exclusive", "Have the primary's daemon let go meanwhile, and merge afterwards",
                          state->exclusive)} +
          of_client,
      [state] {
        if (state->words.empty())
          throw Error(Fault::kUsage, "no command was given", "use: redoubt run -- COMMAND");
        if (!state->exclusive) RunGuarded(state->words);
        return RunExclusively(*state, state->words);
      }};
}

}  // namespace redoubt
