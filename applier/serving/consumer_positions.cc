#include "applier/serving/consumer_positions.h"

#include <utility>

#include "shared/fs/checked_file.h"

namespace redoubt {

void ConsumerPositions::Load() {
  if (loaded_) return;
  const std::optional<std::string> bytes = ReadCheckedFile(*folder_.fs, folder_.consumers_file());
  damaged_ = !bytes && folder_.fs->Exists(folder_.consumers_file());
  for (ByteReader in(bytes ? *bytes : std::string_view()); !in.empty();) {
    const std::string name(in.Counted());
    positions_[name] = TakePosition(in);
  }
  loaded_ = true;
}

std::optional<EpochLsa> ConsumerPositions::Find(const std::string& name) {
  const std::lock_guard lock(mutex_);
  Load();
  if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
  if (!damaged_) return std::nullopt;
  throw Error(Fault::kRefused,
              fmt::format("{} was damaged, so it is not known where {} stopped",
                          folder_.consumers_file().native(), name),
              "give --from or --since once");
}

void ConsumerPositions::Set(const std::string& name, EpochLsa position) {
  const std::lock_guard lock(mutex_);
  Load();
  unsaved_ = std::exchange(positions_[name], position) != position || unsaved_;
}

bool ConsumerPositions::Forget(const std::string& name) {
  std::unique_lock lock(mutex_);
  Load();
  if (positions_.erase(name) == 0) return false;
  unsaved_ = true;
  lock.unlock();
  Save({});
  return true;
}

void ConsumerPositions::Save(Duration spacing) {
  const std::lock_guard lock(mutex_);
  if (!unsaved_ || Now() < saved_at_ + spacing) return;
  std::string body;
  for (const auto& [name, position] : positions_) {
    PutCounted(body, name);
    PutPosition(body, position);
  }
  WriteCheckedFile(*folder_.fs, folder_.consumers_file(), body);
  unsaved_ = false;
  saved_at_ = Now();
}

}  // namespace redoubt
