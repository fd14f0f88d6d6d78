#include "applier/rows/commit_stream.h"

#include "shared/log/payloads.h"

namespace redoubt {
namespace {

enum StreamEntry : std::uint8_t { kBeginEntry = 1, kPayloadEntry, kCommitEntry, kMemoryEntry };

// The reader can store its work only between commits, so most messages should end there.
constexpr std::size_t kFullBetweenCommits = 256 * kKiB, kFullInsideCommit = kMiB;

}  // namespace

CommitStreamWriter::CommitStreamWriter(std::function<void()> full)
    : full_(std::move(full)),
      encoder_([this](RecordType, std::string_view payload) { PutEntry(kPayloadEntry, payload); }) {}

void CommitStreamWriter::Begin(const CommitMark& commit) {
  bytes_.push_back(kBeginEntry);
  PutPosition(bytes_, commit.position);
  PutFixed(bytes_, commit.chain);
  PutTime(bytes_, commit.time);
  bytes_ += {static_cast<char>(commit.kind), static_cast<char>(commit.replaces_all),
             static_cast<char>(commit.encoding)};
}

void CommitStreamWriter::Remember(const std::string& memory) {
  if (std::exchange(memory_, memory) == memory) return;
  std::size_t at = 0;
  do {
    PutEntry(kMemoryEntry, std::string_view(memory).substr(at, kFullInsideCommit));
  } while ((at += kFullInsideCommit) < memory.size());
}

void CommitStreamWriter::PutEntry(char entry, std::string_view bytes) {
  bytes_.push_back(entry);
  PutCounted(bytes_, bytes);
  if (bytes_.size() >= kFullInsideCommit) full_();
}

void CommitStreamWriter::Commit() {
  encoder_.Flush();
  bytes_.push_back(kCommitEntry);
  if (bytes_.size() >= kFullBetweenCommits) full_();
}

void CommitStreamReader::Feed(std::string_view bytes, CommitSink& sink) {
  for (ByteReader reader(bytes); !reader.empty();) {
    const auto entry = reader.Fixed<std::uint8_t>();
    if (entry == kBeginEntry && !inside_commit_) {
      CommitMark commit;
      commit.position = TakePosition(reader);
      commit.chain = reader.Fixed<std::uint64_t>();
      commit.time = TakeTime(reader);
      commit.kind = static_cast<CommitMark::Kind>(reader.Fixed<std::uint8_t>());
      commit.replaces_all = reader.Fixed<std::uint8_t>() != 0;
      commit.encoding = static_cast<TextEncoding>(reader.Fixed<std::uint8_t>());
      inside_commit_ = true;
      sink.Begin(commit);
    } else if (entry == kPayloadEntry && inside_commit_) {
      parser_.Feed(reader.Counted(), sink);
    } else if (entry == kMemoryEntry && inside_commit_) {
      (memory_ ? *memory_ : memory_.emplace()) += reader.Counted();
    } else if (entry == kCommitEntry && inside_commit_ && !parser_.inside_entry()) {
      if (memory_) sink.Remember(*std::exchange(memory_, std::nullopt));
      sink.Commit();
      inside_commit_ = false;
    } else {
      throw Error(Fault::kDamaged, "the stream of changes is out of order");
    }
  }
}

}  // namespace redoubt
