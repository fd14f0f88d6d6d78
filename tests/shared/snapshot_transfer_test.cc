#include <gtest/gtest.h>

#include "shared/snapshot/transfer.h"
#include "support/memory_disk.h"
#include "support/model_database.h"

namespace redoubt {
namespace {

constexpr std::size_t kPageSize = ModelDatabase::kPageSize;

class SnapshotTransfer : public testing::TestWithParam<int> {
 protected:
  SnapshotTransfer() {
    disk_.MakeFolder("/snapshots");
    for (int turn = 0; turn < 40; ++turn) database_.Change(80);
    log_.Flush();
    snapshot_ = TakeSnapshot(database_, {&disk_, "/snapshots"}, log_, IgnoreProgress);
  }

  static PageChecksums ChecksumsOf(std::string_view file) {
    PageChecksums checksums = {0};
    for (; !file.empty(); file.remove_prefix(kPageSize))
      checksums.push_back(PageChecksum(checksums.size(), file.substr(0, kPageSize)));
    return checksums;
  }

  std::string SendTo(std::string_view file) {
    SnapshotReader reader(disk_, snapshot_.path);
    std::string sent;
    SendSnapshot(reader, ChecksumsOf(file), [&](const std::string& piece) { sent += piece; });
    return sent;
  }

  // Nothing if more is awaited.
  std::optional<std::string> Unpack(std::string_view sent, std::string_view file) {
    const auto output = disk_.Open("/staged", OpenMode::kCreate);
    output->WriteAt(0, file);
    SnapshotUnpacker unpacker(*output, ChecksumsOf(file));
    unpacker.Take(sent);
    return unpacker.finished() ? std::optional(ReadBytes(*output, 0, output->Size())) : std::nullopt;
  }

  MemoryDisk disk_;
  Log log_{{&disk_, "/log"}, FirstLogState(), kMiB};
  ModelDatabase database_{log_, static_cast<std::uint64_t>(GetParam())};
  Snapshot snapshot_;
};

TEST_P(SnapshotTransfer, AnyEarlierFileBecomesTheDatabaseByThePagesThatDiffer) {
  const std::string& wanted = database_.states.back().second;
  const std::size_t framing = SendTo(wanted).size();
  for (const auto& [commit, earlier] : database_.states) {
    std::size_t differing = 0;
    for (std::size_t at = 0; at < wanted.size(); at += kPageSize) {
      if (at >= earlier.size() || earlier.compare(at, kPageSize, wanted, at, kPageSize) != 0)
        differing += kPageSize;
    }
    const std::string sent = SendTo(earlier);
    EXPECT_LE(sent.size(), framing + differing + wanted.size() / 32);
    EXPECT_TRUE(Unpack(sent, earlier) == wanted);
  }
  EXPECT_LT(framing, 256 + wanted.size() / 16);
}

TEST_P(SnapshotTransfer, AFlippedByteIsNoticed) {
  const std::string sent = SendTo("");
  for (std::size_t at = GetParam(); at < sent.size(); at += 97) {
    std::string damaged = sent;
    damaged[at] = static_cast<char>(~damaged[at]);
    EXPECT_THROW(Unpack(damaged, ""), Error) << at;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, SnapshotTransfer, testing::Range(1, 5));

}  // namespace
}  // namespace redoubt
