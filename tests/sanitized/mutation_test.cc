#include <gtest/gtest.h>

#include <filesystem>

#include <numeric>
#include "applier/history/commit_summary.h"
#include "applier/rows/cursor.h"
#include "applier/rows/decoder/row_decoder.h"
#include "primary/recovery/structure_check.h"
#include "shared/log/transaction_reader.h"
#include "shared/snapshot/snapshot.h"
#include "shared/sqlite/connection.h"
#include "shared/store/control.h"
#include "support/memory_disk.h"
#include "support/model_database.h"

namespace redoubt {
namespace {

// Always gives other bytes: some changed, a run of ones or zeros, or fewer.
std::string Mutated(const std::string& original, std::mt19937_64& chance) {
  std::string bytes = original;
  while (bytes == original) {
    const std::size_t at = chance() % bytes.size(),
                      count = std::min<std::size_t>(1 + chance() % 9, bytes.size() - at);
    switch (chance() % 5) {
      case 0:
        bytes.resize(at);
        break;
      case 1:
        bytes.replace(at, count, count, chance() % 2 == 0 ? '\xff' : '\0');
        break;
      case 2:
        bytes.replace(at, count, RandomBytes(chance, count));
        break;
      default:
        bytes[at] = static_cast<char>(bytes[at] ^ (1 << chance() % 8));
    }
  }
  return bytes;
}

// How many of the mutations were refused. Anything but an Error ends the test.
int CountRefusals(const std::string& original, int rounds,
                  const std::function<void(const std::string&)>& read) {
  read(original);
  std::mt19937_64 chance(rounds);
  int refused = 0;
  for (int round = 0; round < rounds; ++round) {
    try {
      read(Mutated(original, chance));
    } catch (const Error&) {
      ++refused;
    }
  }
  return refused;
}

class MutatedFiles : public testing::Test {
 protected:
  MutatedFiles() {
    for (int turn = 0; turn < 40; ++turn) database_.Change(30);
    log_.Flush();
  }

  MemoryDisk disk_;
  Log log_{{&disk_, "/log"}, FirstLogState(), 32 * kKiB};
  ModelDatabase database_{log_, 1};
};

TEST_F(MutatedFiles, EveryChangeToAnArchiveIsRefused) {
  const std::vector<Lsa> segments = log_.folder().Segments();
  ASSERT_GT(segments.size(), 2U);
  std::string& archive = disk_.Bytes(log_.folder().SegmentPath(segments[1]));
  const auto read = [&](const std::string& bytes) {
    archive = bytes;
    AnalyzeLog(log_.folder(), segments[2]);
    for (TransactionReader reader(log_.folder(), segments[0]); reader.Next(segments[2]) != nullptr;) {
      reader.ForEachRecord({RecordType::kPageChange}, [](const Record&) {});
    }
  };
  EXPECT_EQ(CountRefusals(std::string(archive), 1000, read), 1000);
}

TEST_F(MutatedFiles, EveryChangeToASnapshotIsRefused) {
  const Path path = TakeSnapshot(database_, {&disk_, "/snapshots"}, log_, IgnoreProgress).path;
  const auto read = [&](const std::string& bytes) {
    disk_.Bytes(path) = bytes;
    for (SnapshotReader reader(disk_, path); reader.NextRun();) reader.Images();
  };
  EXPECT_EQ(CountRefusals(std::string(disk_.Bytes(path)), 2000, read), 2000);
}

CommitSummary Summarize(std::string_view payload) {
  CommitSummary summary;
  ChangeParser().Feed(payload, summary);
  return summary;
}

// These stand behind checksums, which a faulty peer could have made right.
TEST_F(MutatedFiles, PayloadsGiveAnErrorOrAValue) {
  std::string pages, rows, image(512, 'a');
  PutPageChange(pages, 3, image, std::string(image).replace(100, 3, "xyz").replace(400, 2, "pq"));
  const TableLayout table{.name = "t", .rowid = RowidAccess::kRowid, .columns = {{"a"}, {"b"}}};
  const Value before[] = {Value::Integer(1), {Value::kText, 0, "text"}}, after[] = {Value::Real(2), {}};
  ChangeEncoder encoder([&](RecordType, std::string_view payload) { rows = payload; });
  encoder.Table(table);
  encoder.Row({RowAction::kUpdate, 5, before, after});
  encoder.Flush();

  const std::pair<std::string, std::function<void(const std::string&)>> readers[] = {
      {EncodeLogState(log_.flushed()), DecodeLogState},
      {Pack(RecordType::kRowChange, std::string(5000, 'r')).bytes,
       [](const std::string& bytes) {
         if (bytes.size() >= 4) Unpack({.bytes = bytes});
       }},
      {pages,
       [&](const std::string& bytes) {
         for (ByteReader reader(bytes); !reader.empty();)
           ApplyPageChange(TakePageChange(reader).ranges, Direction::kRedo, image);
       }},
      {rows, Summarize},
      {EncodeControl({.holds = {{"b", {1}}}}),
       [](const std::string& bytes) {
         if (!DecodeControl(bytes)) throw Error(Fault::kDamaged, "it fails its checksum");
       }},
      {EncodeCursor({.filter = {{{"a"}}, {{"b"}}}, .members = {"c"}}), DecodeCursor},
  };
  for (const auto& [original, read] : readers) EXPECT_GT(CountRefusals(original, 3000, read), 0);
}

class BytesAsPages : public PageView {
 public:
  explicit BytesAsPages(std::string bytes) : bytes_(std::move(bytes)) {}

  std::uint32_t page_size() const override { return 512; }
  PageNumber page_count() const override { return bytes_.size() / 512; }
  PageImage Read(PageNumber page) override {
    const bool inside = page >= 1 && page <= page_count();
    return std::make_shared<std::string>(inside ? bytes_.substr(std::size_t{page - 1} * 512, 512)
                                                : std::string(512, '\0'));
  }

 private:
  std::string bytes_;
};

std::string ImageAfter(Connection& connection, const char* sql) {
  connection.Execute(sql);
  sqlite3_int64 size = 0;
  const std::unique_ptr<unsigned char, void (*)(void*)> bytes(
      sqlite3_serialize(connection.get(), "main", &size, 0), sqlite3_free);
  return {reinterpret_cast<const char*>(bytes.get()), static_cast<std::size_t>(size)};
}

bool SqliteFindsItSound(std::string bytes) {
  Connection connection(":memory:", SQLITE_OPEN_READWRITE);
  const auto size = static_cast<sqlite3_int64>(bytes.size());
  connection.Check(sqlite3_deserialize(connection.get(), "main",
                                       reinterpret_cast<unsigned char*>(bytes.data()), size, size,
                                       SQLITE_DESERIALIZE_READONLY));
  try {
    return connection.QueryText("PRAGMA integrity_check") == "ok";
  } catch (const SqliteError&) {
    return false;
  }
}

TEST(MutatedDatabase, IsFaultyAfterAWipedPageJustWhenSqliteSaysSo) {
  Connection connection(":memory:", SQLITE_OPEN_READWRITE);
  const std::string sound = ImageAfter(connection, R"(
      PRAGMA page_size = 512; CREATE TABLE t(id INTEGER PRIMARY KEY, v); CREATE TABLE w(k PRIMARY KEY) WITHOUT ROWID;
      WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 60) INSERT INTO t SELECT i, printf('%.*c', i * i, 'x') FROM n;
      INSERT INTO w SELECT printf('%40d', id) FROM t; DELETE FROM t WHERE id % 7 = 0)");
  const auto has_fault = [](const std::string& bytes) {
    BytesAsPages pages(bytes);
    return !FindStructuralFaults(pages, IgnoreProgress).empty();
  };
  EXPECT_FALSE(has_fault(sound));
  int faulty = 0;
  for (std::size_t at = 512; at < sound.size(); at += 512) {
    const std::string wiped = std::string(sound).replace(at, 512, 512, '\0');
    EXPECT_NE(has_fault(wiped), SqliteFindsItSound(wiped)) << "page " << at / 512 + 1;
    faulty += has_fault(wiped) ? 1 : 0;
  }
  EXPECT_GT(faulty, 50);
  EXPECT_EQ(CountRefusals(sound, 600, has_fault), 0);
}

TEST(MutatedDatabase, NeverStopsTheRowDecoder) {
  Connection connection(":memory:", SQLITE_OPEN_READWRITE);
  const auto image_after = std::bind_front(ImageAfter, std::ref(connection));
  const std::string before = image_after(
      "PRAGMA page_size = 512; CREATE TABLE t(id INTEGER PRIMARY KEY, v UNIQUE); CREATE TABLE w(k PRIMARY "
      "KEY, v) WITHOUT ROWID;"
      "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 40) INSERT INTO t SELECT i, "
      "printf('%.*c', i * i, 'x') FROM n;"
      "INSERT INTO w SELECT id, id FROM t");
  const std::string after =
      image_after("UPDATE t SET v = id WHERE id % 3 = 0; DELETE FROM w WHERE k < 9; ALTER TABLE w ADD c");
  std::vector<PageNumber> all(std::max(before.size(), after.size()) / 512);
  std::iota(all.begin(), all.end(), 1);

  int reloads = 0;
  const auto decode = [&](const std::string& bytes) {
    BytesAsPages sound(before), mutated(bytes);
    const auto emit = [&](RecordType, std::string_view payload) {
      reloads += Summarize(payload).schema_changes().contains("reload") ? 1 : 0;
    };
    RowDecoder decoder({&RealFileSystem(), testing::TempDir()});
    decoder.Decode(sound, mutated, all, emit);
    decoder.Decode(mutated, sound, all, emit);
  };
  EXPECT_EQ(CountRefusals(after, 600, decode), 0);
  EXPECT_GT(reloads, 0);
}

}  // namespace

}  // namespace redoubt
