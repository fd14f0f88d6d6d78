#include <gmock/gmock.h>

#include <fstream>

#include "daemon/config/config_file.h"
#include "support/temporary_folder.h"

namespace redoubt {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

auto IsUsageError(const std::string& words) {
  return testing::Throws<Error>(testing::AllOf(testing::Property(&Error::fault, Fault::kUsage),
                                               testing::Property(&Error::what, HasSubstr(words))));
}

class ConfigFile : public testing::Test {
 protected:
  ServeOptions Read(const std::string& text) const {
    std::ofstream(folder_ / "redoubt.toml") << text;
    return ReadConfigFile(folder_ / "redoubt.toml");
  }

  const TemporaryFolder folder_;
};

TEST_F(ConfigFile, APathIsEnoughAndIsRelativeToTheFile) {
  const ServeOptions options = Read("[[database]]\npath = 'data/../app.db'");
  EXPECT_TRUE(options.node == NodeOptions());
  ASSERT_EQ(options.databases.size(), 1);
  EXPECT_EQ(options.databases[0].name, "app");
  EXPECT_EQ(options.databases[0].path, folder_ / "app.db");
  EXPECT_EQ(options.databases[0].data_dir, folder_ / "app.db-redoubt");
}

TEST_F(ConfigFile, KeysAtTheTopAreTheNodesOrDefaultsForEveryDatabase) {
  const ServeOptions options = Read(R"(
    name = "db1"
    listen = ":7000"
    http = false
    log_level = "Warning"
    retain = "1h30m"
    [[database]]
    path = "a.db"
    [[database]]
    path = "b.db"
    name = "orders"
    retain = "2d"
    segment_size = "1MiB"
    redo_workers = 4
    create = true)");
  EXPECT_EQ(options.node.name, "db1");
  EXPECT_EQ(options.node.listen, "0.0.0.0:7000");
  EXPECT_EQ(options.node.http, "");
  EXPECT_EQ(options.node.log_level, Level::kWarning);
  ASSERT_EQ(options.databases.size(), 2);
  const auto values = [](const DatabaseOptions& d) {
    return std::tuple(d.name, d.retain, d.segment_size, d.redo_workers, d.create);
  };
  EXPECT_EQ(values(options.databases[0]), std::tuple("a", 90min, 16 * kMiB, 2U, false));
  EXPECT_EQ(values(options.databases[1]), std::tuple("orders", 48h, kMiB, 4U, true));
}

TEST_F(ConfigFile, ADatabaseReplacesTheDefaultInclusionsButAddsToTheExclusions) {
  const ServeOptions options = Read(R"(
    follow = "db1"
    tables = true
    include = ["a", "b"]
    exclude = "cards"
    [[database]]
    path = "app.db"
    include = "c"
    exclude = ["keys"])");
  ASSERT_EQ(options.databases.size(), 1);
  const TableFilter& filter = options.databases[0].filter;
  EXPECT_THAT(filter.include.tables, ElementsAre("c"));
  EXPECT_THAT(filter.exclude.tables, testing::IsSupersetOf({"cards", "keys"}));
}

TEST_F(ConfigFile, MistakesAreNamedWithTheirLine) {
  const std::string one = "[[database]]\npath = 'a.db'\n";
  const std::pair<std::string, const char*> cases[] = {
      {"", "names no database"},
      {std::string("[\0[\0", 4), "is UTF-16"},
      {std::string(kConfigBytesMax + 1, '#'), "is larger than"},
      {"\nname = db1", "line 2: "},
      {"[database]\npath = 'a.db'", "line 1: start each database with [[database]]"},
      {"path = 'a.db'", "line 1: unknown key 'path'; put it under a [[database]] line"},
      {"[[database]]\ncreate = true", "line 1: this database has no path"},
      {one + "retian = '1h'", "line 3: unknown key 'retian'"},
      {one + "Max-Log-Size = '1GiB'", "line 3: unknown key 'Max-Log-Size'; write max_log_size"},
      {one + "listen = ':1'", "move it above the first [[database]]"},
      {one + "create = 1.5", "line 3: create: the value is of the wrong type; write true or false"},
      {one + "redo_workers = true", "write a whole number"},
      {one + "data_dir = 5", "the value is of the wrong type"},
      {one + "retain = ['1h']", "the value is of the wrong type"},
      {one + "exclude = []", "line 3: exclude: the list is empty"},
      {one + "delay = '1h'", "line 1: --delay needs --follow"},
      {one + one, "line 3: two databases have the path"},
      {one + "[[database]]\npath = 'other/a.db'", "two databases have the name 'a'"},
      {one + "[[database]]\npath = 'b.db'\ndata_dir = 'a.db-redoubt/'", "two databases have the data_dir"},
  };
  for (const auto& c : cases) EXPECT_THAT([&] { Read(c.first); }, IsUsageError(c.second));
}

TEST_F(ConfigFile, ALinkDoesNotMakeOneFileTwoDatabases) {
  std::filesystem::create_symlink("a.db", folder_ / "b.db");
  EXPECT_THAT([&] { Read("[[database]]\npath = 'a.db'\n[[database]]\npath = 'b.db'"); },
              IsUsageError("two databases have the path"));
}

TEST_F(ConfigFile, ExecMakesOneGroupOfAllThatNameNone) {
  const std::string databases =
      "[[database]]\npath = 'a.db'\n[[database]]\npath = 'b.db'\ngroup = 'own'\nmin_in_sync = 0\n";
  for (const auto& [head, group] : {std::pair{"", ""}, {"exec = 'app'\n", "application"}}) {
    ServeOptions options = Read(head + databases);
    Complete(options);
    EXPECT_EQ(options.databases[0].group, group);
    EXPECT_EQ(options.databases[1].group, "own");
    EXPECT_EQ(options.databases[0].min_in_sync, std::nullopt);
    EXPECT_EQ(options.databases[1].min_in_sync, 0U);
  }
  ServeOptions mixed = Read("group = 'own'\n" + databases + "etcd = 'e:1'");
  EXPECT_THAT([&] { Complete(mixed); }, IsUsageError("differ in their failover options"));
}

using Arguments = std::vector<std::pair<std::string, std::string>>;

ServeOptions FromArguments(const Arguments& arguments) {
  ServeOptions options;
  options.databases.emplace_back().path = "/nowhere/app.db";
  const Parameters parameters = ParametersOf(options.node) + ParametersOf(options.databases[0]);
  for (const auto& [name, value] : arguments)
    parameters.at(std::ranges::find(parameters, name, &Parameter::name) - parameters.begin()).set(value);
  Complete(options.databases[0]);
  Complete(options);
  return options;
}

TEST(Options, BadValuesAndCombinationsAreRefused) {
  const std::pair<Arguments, const char*> cases[] = {
      {{{"--name", ""}}, "cannot be a name"},
      {{{"--name", "a\nb"}}, "cannot be a name"},
      {{{"--name", "caf\xe9"}}, "cannot be a name"},
      {{{"--name", std::string(kNameBytesMax + 1, 'n')}}, "cannot be a name"},
      {{{"--http", "localhost"}}, "has no port"},
      {{{"--log-level", "loud"}}, "is not one of info, debug"},
      {{{"--create", "maybe"}}, "neither true nor false"},
      {{{"--redo-workers", "0"}}, "from 1 to 64"},
      {{{"--redo-workers", "65"}}, "from 1 to 64"},
      {{{"--segment-size", "1KiB"}}, "too small"},
      {{{"--segment-size", "2GiB"}}, "too large"},
      {{{"--verify-every", "1ms"}}, "too short"},
      {{{"--data-dir", ""}}, "is not a path"},
      {{{"--advertise", "0.0.0.0:1"}}, "cannot dial"},
      {{{"--exec-on", "always"}}, "needs --exec"},
      {{{"--create", "true"}, {"--follow", "db1"}}, "give only one"},
      {{{"--sync", "true"}, {"--no-sync", "true"}}, "--no-sync goes with neither"},
      {{{"--exclude", "cards"}, {"--follow", "db1"}}, "a filter needs --tables"},
      {{{"--tables", "true"}}, "--tables needs --follow"},
      {{{"--tables", "true"}, {"--follow", "db1"}, {"--delay", "1h"}}, "not table replicas"},
      {{{"--priority", "5"}}, "need --etcd"},
      {{{"--etcd", "e1"}, {"--no-etcd", "true"}}, "not both"},
      {{{"--etcd", "e1"}, {"--lease-ttl", "2500ms"}}, "give whole seconds"},
      {{{"--failover", "archive"}}, "needs --archive"},
      {{{"--failover", "etcd"}}, "neither archive nor off"},
      {{{"--failover", "Archive"}, {"--etcd", "e1"}}, "not both"},
      {{{"--failover", "off"}, {"--etcd", "e1"}}, "not both"},
      {{{"--etcd", "https://e1"}}, "is encrypted"},
      {{{"--etcd", "http://e1"}, {"--etcd-ca", "ca.pem"}}, "is not encrypted"},
  };
  for (const auto& c : cases) EXPECT_THAT([&] { FromArguments(c.first); }, IsUsageError(c.second));
}

TEST(Options, EtcdTakesEndpointsAsEtcdctlDoesAndImpliesSync) {
  const DatabaseOptions database = FromArguments({{"--etcd", "e1, http://e2:4001/,[::1]"}}).databases[0];
  EXPECT_THAT(database.failover.etcd.endpoints, ElementsAre("e1:2379", "e2:4001", "[::1]:2379"));
  EXPECT_TRUE(database.sync);
}

TEST(Options, Addresses) {
  const std::pair<const char*, const char*> good[] = {
      {"db1", "db1:7420"}, {" db1:1 ", "db1:1"}, {":0", "0.0.0.0:0"}, {"[::1]", "[::1]:7420"}};
  for (const auto& [text, address] : good) EXPECT_EQ(HostAndPort::Parse(text).ToString(), address);
  for (const char* bad : {"", "7420", "db1:", "db1:65536", "db1:-1", "::1", "http://db1:1", "a b"})
    EXPECT_THAT([&] { HostAndPort::Parse(bad); }, IsUsageError("is not an address")) << bad;
}

}  // namespace
}  // namespace redoubt
