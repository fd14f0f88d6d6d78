#pragma once

#include <cstring>
#include <map>
#include <random>
#include <set>

#include "shared/base/error.h"
#include "shared/fs/file_system.h"

namespace redoubt {

// A disk in memory whose power can be cut. For one thread.
class MemoryDisk : public FileSystem {
 public:
  // Every change and sync from this one on fails, until Reboot.
  void CutPowerAt(int call) { calls_left_ = call; }
  bool is_cut() const { return calls_left_ == 0; }

  // Of what was not synced, each sector, size and name survives or not on its own.
  void Reboot(std::mt19937_64& chance) {
    calls_left_ = -1;
    for (const auto& [path, name] : pending_names_) {
      if (chance() % 2 == 0) Apply(durable_names_, path, name);
    }
    pending_names_.clear();
    names_ = durable_names_;
    for (const auto& [path, inode] : names_) {
      std::string kept = inode->durable;
      if (chance() % 2 == 0) kept.resize(inode->bytes.size());
      for (std::size_t at = 0; at < std::min(kept.size(), inode->bytes.size()); at += kSectorBytes) {
        const std::size_t count = std::min({kSectorBytes, kept.size() - at, inode->bytes.size() - at});
        if (chance() % 2 == 0) kept.replace(at, count, inode->bytes, at, count);
      }
      inode->bytes = inode->durable = kept;
    }
  }

  std::string& Bytes(const Path& file) { return names_.at(file)->bytes; }

  std::unique_ptr<File> Open(const Path& file, OpenMode mode) override {
    if (mode == OpenMode::kCreate) {
      Count();
      if (!names_.contains(file)) SetName(file, {std::make_shared<Inode>()});
      Bytes(file).clear();
    }
    if (!names_.contains(file)) throw Error(Fault::kFailed, file.native() + " is missing");
    return std::make_unique<MemoryFile>(*this, names_.at(file));
  }
  bool Exists(const Path& path) override { return names_.contains(path) || !List(path).empty(); }
  std::vector<std::string> List(const Path& folder) override {
    std::vector<std::string> found;
    for (const auto& [path, inode] : names_) {
      if (Path(path).parent_path() == folder) found.push_back(Path(path).filename());
    }
    return found;
  }
  void MakeFolder(const Path& /*folder*/) override {}
  void Rename(const Path& from, const Path& to) override {
    Count();
    SetName(to, {names_.at(from), from});
  }
  void Remove(const Path& path) override {
    Count();
    SetName(path, {});
  }
  void SyncFolder(const Path& folder) override {
    Count();
    std::erase_if(pending_names_, [&](const auto& entry) {
      if (Path(entry.first).parent_path() != folder) return false;
      Apply(durable_names_, entry.first, entry.second);
      return true;
    });
  }
  std::unique_ptr<File> TryLock(const Path& /*folder*/, LockMode /*mode*/) override {
    return std::make_unique<MemoryFile>(*this, std::make_shared<Inode>());
  }

 private:
  static constexpr std::size_t kSectorBytes = 512;

  struct Inode {
    std::string bytes, durable;
  };
  struct Name {
    std::shared_ptr<Inode> inode;  // Null removes the name.
    std::string replaces;
  };
  using Names = std::map<std::string, std::shared_ptr<Inode>>;

  class MemoryFile : public File {
   public:
    MemoryFile(MemoryDisk& disk, std::shared_ptr<Inode> inode) : disk_(disk), inode_(std::move(inode)) {}

    std::size_t ReadAt(std::uint64_t offset, std::span<char> out) override {
      return offset >= Size() ? 0 : inode_->bytes.copy(out.data(), out.size(), offset);
    }
    void WriteAt(std::uint64_t offset, std::string_view bytes) override {
      Truncate(std::max(Size(), offset + bytes.size()));
      inode_->bytes.replace(offset, bytes.size(), bytes);
    }
    void Truncate(std::uint64_t size) override {
      disk_.Count();
      inode_->bytes.resize(size);
    }
    std::uint64_t Size() override { return inode_->bytes.size(); }
    void Sync() override {
      disk_.Count();
      inode_->durable = inode_->bytes;
    }

   private:
    MemoryDisk& disk_;
    std::shared_ptr<Inode> inode_;
  };

  static void Apply(Names& names, const std::string& path, const Name& name) {
    names.erase(name.replaces);
    name.inode ? void(names[path] = name.inode) : void(names.erase(path));
  }
  void SetName(const Path& path, const Name& name) {
    Apply(names_, path, name);
    pending_names_.emplace_back(path, name);
  }
  void Count() {
    if (calls_left_ > 0) --calls_left_;
    if (is_cut()) throw Error(Fault::kFailed, "the power is off");
  }

  int calls_left_ = -1;
  Names names_, durable_names_;
  std::vector<std::pair<std::string, Name>> pending_names_;
};

}  // namespace redoubt
