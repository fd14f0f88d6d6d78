#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "shared/fs/sealed_disk.h"
#include "support/memory_disk.h"
#include "support/temporary_folder.h"

namespace redoubt {
namespace {

SealedDisk AllSealed(FileSystem& inner, const KeyRing& ring) {
  return {inner, ring, [](const Path&) { return true; }};
}

class SealedFile : public testing::Test {
 protected:
  std::string Content(const Path& path = "/file") {
    return ReadBytes(*disk_.Open(path, OpenMode::kRead), 0, 100'000);
  }

  MemoryDisk memory_;
  SealedDisk disk_ = AllSealed(memory_, KeyRing::Ephemeral());
};

TEST_F(SealedFile, ActsAsAPlainOneThroughAnyDescriptor) {
  for (int seed = 0; seed < 40; ++seed) {
    std::mt19937_64 chance(seed);
    // Often at or beside the edge of a sector.
    const auto number = [&](std::size_t most) {
      return chance() % 2 == 0 ? chance() % most
                               : std::max<std::size_t>(chance() % most / 470 * 470 + chance() % 3, 1) - 1;
    };
    const auto plain = memory_.Open("/plain", OpenMode::kCreate);
    std::array files{disk_.Open("/file", OpenMode::kCreate), disk_.Open("/file", OpenMode::kWrite)};
    for (int step = 0; step < 300; ++step) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      std::unique_ptr<File>& file = files[chance() % 2];
      const std::uint64_t offset = chance() % 4 == 0 ? plain->Size() : number(6000);
      if (const auto action = chance() % 8; action == 0) {
        file = disk_.Open("/file", OpenMode::kWrite);
      } else if (action < 3) {
        for (File* each : {plain.get(), file.get()}) each->Truncate(offset);
      } else {
        std::string bytes(1 + number(1500), '\0');
        if (action != 3) std::ranges::generate(bytes, std::ref(chance));
        for (File* each : {plain.get(), file.get()}) each->WriteAt(offset, bytes);
      }
      File& reader = *files[chance() % 2];
      const std::size_t from = number(8000), count = number(3000);
      ASSERT_EQ(reader.Size(), plain->Size());
      ASSERT_EQ(ReadBytes(reader, from, count), ReadBytes(*plain, from, count));
      ASSERT_EQ(memory_.Bytes("/file").size() % 512, 0);
    }
    ASSERT_EQ(Content(), memory_.Bytes("/plain"));
  }
}

TEST_F(SealedFile, ADamagedSectorSpoilsOnlyItself) {
  const std::string content(1400, 'x');
  WriteFileAtomically(disk_, "/file", content);
  std::string& stored = memory_.Bytes("/file");
  EXPECT_FALSE(stored.contains("xxxxxxxx"));
  for (std::size_t at = 0; at < 1024; at += at < 512 ? 1 : 13) {
    stored[at] ^= 1;
    // The header is there twice.
    EXPECT_EQ(Content(), at < 512 ? content : std::string(470, '\xdb') + content.substr(470)) << at;
    stored[at] ^= 1;
  }
}

TEST_F(SealedFile, ASectorIsOfNoUseInAnotherPlaceOrFile) {
  for (const char* path : {"/file", "/other"}) WriteFileAtomically(disk_, path, std::string(940, 'x'));
  std::string& stored = memory_.Bytes("/file");
  stored.replace(1024, 512, stored.substr(512, 512));
  stored.replace(512, 512, memory_.Bytes("/other"), 512, 512);
  EXPECT_FALSE(Content().contains('x'));
}

TEST_F(SealedFile, AnotherKeyOrNoneIsRefusedAndNotDamage) {
  WriteFileAtomically(disk_, "/file", "content");
  for (const KeyRing& ring : {KeyRing(), KeyRing::Ephemeral()}) {
    try {
      AllSealed(memory_, ring).Open("/file", OpenMode::kRead);
      ADD_FAILURE();
    } catch (const Error& error) {
      EXPECT_EQ(error.fault(), Fault::kRefused);
    }
  }
}

TEST_F(SealedFile, APlainFileIsReadButNeverWritten) {
  WriteFileAtomically(memory_, "/file", "content");
  EXPECT_EQ(Content(), "content");
  EXPECT_THROW(disk_.Open("/file", OpenMode::kWrite), Error);
}

TEST(SealedFileOnThreads, WritesToOneSectorKeepEachOther) {
  constexpr std::size_t kBytes = 6000;
  const TemporaryFolder folder;
  SealedDisk disk = AllSealed(RealFileSystem(), KeyRing::Ephemeral());
  WriteFileAtomically(disk, folder / "file", std::string(kBytes, '.'));
  const auto fill = [&](std::size_t first) {
    const auto file = disk.Open(folder / "file", OpenMode::kWrite);
    for (std::size_t at = first; at < kBytes; at += 2) {
      file->WriteAt(at, "x");
      ASSERT_EQ(ReadBytes(*file, at, 1), "x");
    }
  };
  std::thread other(fill, 1);
  fill(0);
  other.join();
  EXPECT_EQ(ReadBytes(*disk.Open(folder / "file", OpenMode::kRead), 0, kBytes), std::string(kBytes, 'x'));
}

}  // namespace
}  // namespace redoubt
