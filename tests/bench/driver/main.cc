// The timed loops of `./dev bench`. It plays the application, so it uses none of redoubt's code.
#include <sys/prctl.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "connection.h"
#include "workloads.h"

int main(int argc, char** argv) try {
  prctl(PR_SET_TIMERSLACK, 1);  // The default of 50 µs would double the probes' shortest naps.
  CLI::App app("Runs one workload on SQLite, PostgreSQL or dqlite");
  app.require_subcommand(1);

  bench::TpcbOptions tpcb;
  std::string copy;
  CLI::App* command = app.add_subcommand("tpcb")->callback([&] {
    RunTpcb(tpcb);
    if (!copy.empty()) bench::ProbeLag({.target = tpcb.target, .copy = copy, .rate = 1, .seconds = 1});
  });
  command->add_option("target", tpcb.target)->required();
  command->add_option("--accounts", tpcb.accounts);
  command->add_option("--writers", tpcb.writers);
  command->add_option("--seconds", tpcb.seconds);
  command->add_option("--transactions", tpcb.transactions);
  command->add_option("--rate", tpcb.rate);
  command->add_option("--reader", tpcb.with_reader);
  command->add_option("--seed", tpcb.seed);
  command->add_option("--copy", copy, "Afterwards, times one more commit until it is visible here");

  bench::LagOptions lag;
  command = app.add_subcommand("lag")->callback([&] { ProbeLag(lag); });
  command->add_option("target", lag.target)->required();
  command->add_option("copy", lag.copy)->required();
  command->add_option("--seconds", lag.seconds);
  command->add_option("--poll", lag.poll_seconds);

  std::string target;
  std::int64_t mark = 0;
  command = app.add_subcommand("await")->callback([&] { bench::AwaitMark(target, mark); });
  command->add_option("copy", target)->required();
  command->add_option("--mark", mark)->required();

  std::string from;
  command = app.add_subcommand("handover")->callback([&] { bench::ProbeHandover(from, target); });
  command->add_option("to", target)->required();
  command->add_option("from", from);

  std::vector<std::string> statements;
  command = app.add_subcommand("sql", "Prints each statement's first value")->callback([&] {
    const auto connection = bench::Connect(target);
    for (const std::string& sql : statements)
      std::cout << connection->Run(connection->Prepare(sql), {}) << '\n';
  });
  command->add_option("target", target)->required();
  command->add_option("statements", statements)->required();

  int port = 0, target_port = 0;
  double delay = 0;
  command = app.add_subcommand("relay")->callback([&] { bench::Relay(port, target_port, delay); });
  command->add_option("port", port)->required();
  command->add_option("target", target_port)->required();
  command->add_option("delay", delay)->required();

  command = app.add_subcommand("web-app")->callback([&] { bench::ServeWeb(port, target); });
  command->add_option("port", port)->required();
  command->add_option("target", target)->required();

  bench::WebLoadOptions load;
  command = app.add_subcommand("web-load")->callback([&] { LoadWeb(load); });
  command->add_option("port", load.port)->required();
  command->add_option("--method", load.method);
  command->add_option("--clients", load.clients);
  command->add_option("--seconds", load.seconds);
  command->add_option("--ready", load.says_ready);

  CLI11_PARSE(app, argc, argv);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
