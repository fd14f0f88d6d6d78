#pragma once

#include <random>

#include "shared/log/log.h"
#include "shared/log/page_change.h"
#include "shared/snapshot/scan.h"

namespace redoubt {

inline std::string RandomBytes(std::mt19937_64& chance, std::size_t count) {
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(chance());
  return bytes;
}

inline LogState FirstLogState() {
  return {.end = {Lsa::OfPage(1)}, .lineage = std::make_shared<Lineage>(Lineage{7})};
}

// Pages of random bytes, which logs its own random commits and remembers every state.
class ModelDatabase : public LiveDatabase {
 public:
  static constexpr std::uint32_t kPageSize = 512;

  ModelDatabase(Log& log, std::uint64_t seed) : log_(log), chance_(seed) {
    log_.Append(RecordType::kHeartbeat, EncodeHeartbeat({Beat::kOpen, {}, 1, 1, "a", "a:1"}));
    LogCommit(CommitKind::kRebased);
  }

  // It may grow or shrink. One in ten is aborted.
  void Change(PageNumber pages_max) {
    std::string next = bytes_;
    if (chance_() % 4 == 0) next.resize((1 + chance_() % pages_max) * kPageSize);
    for (auto edits = 1 + chance_() % 8; edits > 0; --edits) {
      const std::size_t at = chance_() % next.size(),
                        count = std::min<std::size_t>(1 + chance_() % 700, next.size() - at);
      next.replace(at, count, RandomBytes(chance_, count));
    }
    std::string payload;
    for (PageNumber page = 1; page <= std::max(next.size(), bytes_.size()) / kPageSize; ++page) {
      if (PageOf(bytes_, page) != PageOf(next, page))
        PutPageChange(payload, page, PageOf(bytes_, page), PageOf(next, page));
    }
    log_.Append(RecordType::kPageChange, payload);
    if (chance_() % 10 == 0) {
      log_.Append(RecordType::kAbort, "");
      return;
    }
    bytes_ = next;
    LogCommit(CommitKind::kCaptured);
  }

  // A few pages at a time, with `between_runs` free to commit.
  void ReadRun(std::size_t /*bytes*/, PageRun& run) override {
    if (between_runs) between_runs();
    run.commit = states.back().first;
    run.images =
        bytes_.substr(std::min<std::size_t>((run.first - 1) * kPageSize, bytes_.size()), 4 * kPageSize);
  }
  void FlushLog() override { log_.Flush(); }

  Callback between_runs;
  std::vector<std::pair<Commit, std::string>> states;

 private:
  static std::string PageOf(const std::string& bytes, PageNumber page) {
    const std::size_t at = std::size_t{page - 1} * kPageSize;
    return at < bytes.size() ? bytes.substr(at, kPageSize) : std::string(kPageSize, '\0');
  }

  void LogCommit(CommitKind kind) {
    Commit commit{.epoch = 1,
                  .kind = kind,
                  .page_size = kPageSize,
                  .page_count = PageNumber(bytes_.size() / kPageSize)};
    for (PageNumber page = 1; page <= commit.page_count; ++page)
      commit.checksum ^= PageChecksum(page, PageOf(bytes_, page));
    std::string payload;
    PutCommit(payload, commit);
    commit.lsa = log_.Append(RecordType::kCommit, payload);
    states.emplace_back(commit, bytes_);
  }

  Log& log_;
  std::mt19937_64 chance_;
  std::string bytes_ = std::string(kPageSize, 'x');
};

}  // namespace redoubt
