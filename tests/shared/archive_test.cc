#include <gtest/gtest.h>

#include <random>

#include "shared/archive/archive_options.h"
#include "shared/archive/plans.h"
#include "shared/archive/sealing.h"
#include "support/temporary_folder.h"

namespace redoubt {
namespace {

// Its checksums are its positions.
LogObject ObjectOf(std::uint64_t from, std::uint64_t to, std::uint32_t epoch = 1) {
  return {{{from}, from}, {{to}, to}, {}, epoch, 100 + epoch};
}

TEST(ArchiveCatalog, TraceCoversJustTheBytesOfItsHistory) {
  constexpr std::uint64_t kEnd = 60, kFork = 25;
  const Lineage lineage{1, {{1, 101, {}}, {3, 103, {kFork}}}};
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    Catalog catalog;
    std::vector<bool> expected(kEnd), traced(kEnd);
    for (int count = 0; count < 14; ++count) {
      const std::uint64_t from = random() % (kEnd - 1), to = std::min(kEnd, from + 1 + random() % 12);
      const auto epoch = static_cast<std::uint32_t>(1 + random() % 3);
      catalog.Add({ObjectOf(from, to, epoch).Name()});
      for (std::uint64_t at = from; at < to; ++at)
        expected[at] = expected[at] || epoch == 3 || (epoch == 1 && at < kFork);
    }
    std::optional<Lsa> last;
    for (const Stretch& stretch : Trace(catalog, lineage)) {
      EXPECT_LT(last, stretch.from()) << seed;
      for (last = stretch.from(); const Stretch::Span& span : stretch.spans) {
        EXPECT_EQ(std::exchange(last, span.to), span.from) << seed;
        EXPECT_TRUE(span.object.from.lsa <= span.from && span.to <= span.object.to.lsa) << seed;
        for (std::uint64_t at = span.from.byte; at < span.to.byte; ++at) traced[at] = true;
      }
    }
    EXPECT_EQ(traced, expected) << seed;
  }
}

TEST(ArchivePlans, JoinsKeepADayOfUploadsFewAndCheap) {
  const Lineage lineage{1, {{1, 101, {}}}};
  std::mt19937 random(1);
  Catalog catalog;
  std::uint64_t end = 0, joined_bytes = 0, joins = 0;
  constexpr int kUploads = 86400;
  for (int upload = 1; upload <= kUploads; ++upload) {
    const std::uint64_t from = std::exchange(end, end + 100 + random() % 900);
    catalog.Add({ObjectOf(from, end).Name()});
    if (upload % (8 * kObjectsWorthJoining) != 0 && (upload > 5000 || upload % kObjectsWorthJoining != 0))
      continue;
    for (const std::vector<LogObject>& run : PlanJoins(Trace(catalog, lineage))) {
      const LogObject joined = ObjectOf(run.front().from.lsa.byte, run.back().to.lsa.byte);
      ASSERT_LE(joined.bytes(), kArchivedPieceBytes);
      for (const LogObject& object : run) ASSERT_LT(object.Name(), joined.Name());
      catalog.Add({joined.Name()});
      joined_bytes += joined.bytes();
      ++joins;
    }
    for (const LogObject& object : UnusedLog(catalog, Trace(catalog, lineage))) catalog.Remove(object.Name());
  }
  const std::vector<Stretch> stretches = Trace(catalog, lineage);
  ASSERT_EQ(stretches.size(), 1U);
  EXPECT_EQ(BytesBetween(stretches.front().from(), stretches.front().to()), end);
  EXPECT_LT(catalog.logs.size(), 8 * kObjectsWorthJoining);
  EXPECT_LT(joined_bytes, 6 * end);
  EXPECT_LT(joins, kUploads / kObjectsWorthJoining);
}

TEST(ArchiveSealing, NoChangedByteOrNamePassesOrLooksLikeAnotherKey) {
  const TemporaryFolder folder;
  WriteFileAtomically(RealFileSystem(), folder / "key", KeyRing::Generate());
  for (const Path& file : {folder / "key", Path(ArchiveOptions::kNoKey)}) {
    const EncryptionKeys keys(file);
    const std::string stored = keys.Seal("name", "some content");
    EXPECT_EQ(keys.Unseal("name", stored, "it"), "some content");
    const auto expect_damage = [&](std::string_view name, const std::string& bytes) {
      try {
        keys.Unseal(name, bytes, "it");
        ADD_FAILURE() << "it passed";
      } catch (const Error& error) {
        EXPECT_EQ(error.fault(), Fault::kDamaged) << error.what();
      }
    };
    expect_damage("other", stored);
    for (std::size_t at = 0; at < stored.size(); ++at) {
      std::string altered = stored;
      altered[at] ^= 4;
      expect_damage("name", altered);
      expect_damage("name", stored.substr(0, at));
    }
  }
}

}  // namespace
}  // namespace redoubt
