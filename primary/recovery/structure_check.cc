#include "primary/recovery/structure_check.h"

#include <optional>
#include <utility>

#include "applier/rows/btree.h"
#include "shared/sqlite/header.h"

namespace redoubt {
namespace {

constexpr std::size_t kFaultsMax = 1000;

class StructureCheck {
 public:
  StructureCheck(PageView& view, const Progress& progress)
      : view_(view), pages_(view), progress_(progress), used_(std::size_t{pages_.count()} + 1) {}

  std::set<std::string> Run() {
    if (pages_.count() == 0) return {};
    const PageImage first = pages_.Read(1);
    if (const PageNumber stated = PageCountIn(*first); stated > pages_.count())
      return {fmt::format("it has {} pages, and its header says {}", pages_.count(), stated)};
    Tree(1);
    for (const PageNumber root : Roots()) Tree(root);
    Attempt([&] { FreePages(LoadBig32(first->data() + kFreePagesOffset)); });
    for (PageNumber page = 1; page <= pages_.count() && !Enough(); ++page) {
      if (!used_[page] && !pages_.IsPointerMap(page) && page != LockBytePage(view_.page_size()))
        faults_.insert(fmt::format("page {} of the database belongs to nothing", page));
    }
    return std::move(faults_);
  }

 private:
  bool Enough() const { return faults_.size() >= kFaultsMax; }

  void Attempt(const auto& step) {
    try {
      if (!Enough()) step();
    } catch (const Unreadable& error) {
      faults_.insert(error.what());
    }
  }

  void Use(PageNumber page) {
    if (page == 0 || page > pages_.count())
      throw Unreadable(fmt::format("page {} of the database is referred to, but does not exist", page));
    if (used_[page]) throw Unreadable(fmt::format("page {} of the database is used twice", page));
    used_[page] = true;
    constexpr std::uint64_t kPagesBetweenReports = 256;
    if (const std::uint64_t size = view_.page_size(); ++visited_ % kPagesBetweenReports == 0)
      progress_("checking the database's structure", visited_ * size, pages_.count() * size);
  }

  std::vector<PageNumber> Roots() {
    constexpr std::size_t kRootColumn = 3;
    std::vector<PageNumber> roots;
    const std::string problem = ForEachRow(pages_, 1, true, [&](const Cell&, StoredRecord& record) {
      if (record.field_count() <= kRootColumn) return;
      const Value& root = record.field(kRootColumn).value;
      if (root.type == Value::kInteger && root.integer != 0) roots.push_back(root.integer);
    });
    if (!problem.empty()) faults_.insert("in the schema, " + problem);
    return roots;
  }

  void Tree(PageNumber root) {
    last_rowid_.reset();
    Attempt([&] { Subtree(root, TreePage(pages_, root).has_rowids(), 0); });
  }

  void Subtree(PageNumber number, bool has_rowids, int depth) {
    Use(number);
    if (depth > TreePage::kDepthMax)
      throw Unreadable(fmt::format("page {} of the database lies too deep", number));
    const TreePage page(pages_, number, has_rowids);
    for (unsigned i = 0; i < page.child_count(); ++i)
      Attempt([&] { Subtree(page.Child(i), has_rowids, depth + 1); });
    for (unsigned i = 0; i < page.row_count(); ++i) {
      const Cell cell = page.Row(i);
      if (has_rowids && std::exchange(last_rowid_, cell.rowid) >= cell.rowid)
        faults_.insert(fmt::format("page {} of the database has rows out of order", number));
      Attempt([&] { record_.Load(pages_, cell); });
      for (const PageNumber link : record_.chain()) Use(link);
    }
  }

  void FreePages(std::uint64_t stated) {
    std::uint64_t count = 0;
    for (PageNumber trunk = pages_.first_free_trunk(); trunk != 0;) {
      Use(trunk);
      const PageImage image = pages_.Read(trunk);
      const std::uint32_t leaves = LoadBig32(image->data() + 4);
      if (leaves > pages_.usable_size() / 4 - 2)
        throw Unreadable(fmt::format("page {} of the database lists too many free pages", trunk));
      for (std::uint32_t i = 0; i < leaves; ++i) Use(LoadBig32(image->data() + 8 + 4 * i));
      count += 1 + leaves;
      trunk = LoadBig32(image->data());
    }
    if (count != stated) throw Unreadable("the number of free pages is not what the header says");
  }

  PageView& view_;
  const DatabasePages pages_;
  const Progress& progress_;
  std::vector<bool> used_;
  std::uint64_t visited_ = 0;
  std::optional<std::int64_t> last_rowid_;
  StoredRecord record_;
  std::set<std::string> faults_;
};

}  // namespace

std::set<std::string> FindStructuralFaults(PageView& database, const Progress& progress) {
  try {
    return StructureCheck(database, progress).Run();
  } catch (const Unreadable& error) {
    return {error.what()};
  }
}

}  // namespace redoubt
