#include "applier/rows/btree.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "shared/base/bytes.h"

namespace redoubt {
namespace {

constexpr std::size_t kFileHeaderBytes = 100, kUsableBytesMin = 480, kPageNumberBytes = 4;
constexpr std::uint64_t kRecordBytesMax = 0x7fffffff, kRecordHeaderBytesMax = 98307;

[[noreturn]] void ThrowMalformed(const char* what, PageNumber page) {
  throw Unreadable(fmt::format("page {} of the database {}", page, what));
}

// SQLite's varint: big-endian, with all eight bits of a ninth byte.
std::uint64_t TakeSqliteVarint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const auto byte = static_cast<std::uint8_t>(bytes[i]);
    value = i == 8 ? value << 8 | byte : value << 7 | (byte & 0x7f);
    if (i == 8 || byte < 0x80) {
      bytes.remove_prefix(i + 1);
      return value;
    }
  }
  throw Unreadable("a number in a row is cut short");
}

class TreeVisit {
 public:
  TreeVisit(const DatabasePages& pages, bool has_rowids, const RowVisitor& visit)
      : pages_(pages), has_rowids_(has_rowids), visit_(visit) {}

  void Subtree(PageNumber number, int depth) {
    Attempt([&] {
      const TreePage page(pages_, number, has_rowids_);
      if (depth > TreePage::kDepthMax || ++visited_ > pages_.count()) ThrowMalformed("is in a loop", number);
      for (unsigned i = 0; i < std::max(page.child_count(), page.row_count()); ++i) {
        if (i < page.child_count()) Attempt([&] { Subtree(page.Child(i), depth + 1); });
        if (i < page.row_count()) Attempt([&] { Row(page.Row(i)); });
      }
    });
  }

  std::string problem;

 private:
  void Row(const Cell& cell) {
    if (has_rowids_ && last_rowid_ && cell.rowid <= *last_rowid_) throw Unreadable("rows are out of order");
    record_.Load(pages_, cell);
    last_rowid_ = cell.rowid;
    visit_(cell, record_);
  }

  void Attempt(const auto& step) {
    try {
      if (visited_ <= pages_.count()) step();
    } catch (const Unreadable& error) {
      if (problem.empty()) problem = error.what();
    }
  }

  const DatabasePages& pages_;
  bool has_rowids_;
  const RowVisitor& visit_;
  StoredRecord record_;
  std::optional<std::int64_t> last_rowid_;
  std::uint64_t visited_ = 0;
};

}  // namespace

DatabasePages::DatabasePages(PageView& view) : view_(view), count_(view.page_count()) {
  if (count_ == 0) return;
  first_ = view.Read(1);
  usable_size_ = view.page_size() - static_cast<std::uint8_t>((*first_)[20]);
  if (usable_size_ < kUsableBytesMin) ThrowMalformed("reserves too much of each page", 1);
  const std::uint32_t encoding = HeaderField(56) & 3;
  if (encoding != 0) encoding_ = static_cast<TextEncoding>(encoding);
}

PageImage DatabasePages::Read(PageNumber number) const {
  if (number == 0 || number > count_) ThrowMalformed("is referred to, but does not exist", number);
  return view_.Read(number);
}

bool DatabasePages::IsPointerMap(PageNumber number) const {
  return number != 0 && number == PointerMapOf(number);
}

PageNumber DatabasePages::PointerMapOf(PageNumber number) const {
  if (HeaderField(52) == 0 || number < 2) return 0;
  const PageNumber stride = usable_size_ / 5 + 1;
  const PageNumber map = (number - 2) / stride * stride + 2;
  return map == LockBytePage(view_.page_size()) ? map + 1 : map;
}

std::uint32_t DatabasePages::HeaderField(std::size_t offset) const {
  return first_ ? LoadBig32(first_->data() + offset) : 0;
}

TreePage::TreePage(const DatabasePages& pages, PageNumber number)
    : number_(number), image_(pages.Read(number)), usable_(image_->data(), pages.usable_size()) {
  const char* header = usable_.data() + (number == 1 ? kFileHeaderBytes : 0);
  const char type = header[0];
  if (type != 2 && type != 5 && type != 10 && type != 13) ThrowMalformed("is not a b-tree page", number);
  is_leaf_ = (type & 8) != 0;
  has_rowids_ = (type & 1) != 0;
  cell_count_ = LoadBig16(header + 3);
  pointers_ = header + (is_leaf_ ? 8 : 12);
  if (2 * cell_count_ > usable_.data() + usable_.size() - pointers_) {
    ThrowMalformed("has too many cells", number);
  }
}

TreePage::TreePage(const DatabasePages& pages, PageNumber number, bool has_rowids) : TreePage(pages, number) {
  if (has_rowids != has_rowids_) ThrowMalformed("belongs to another kind of tree", number);
}

std::string_view TreePage::CellBytes(unsigned index) const {
  const std::size_t offset = LoadBig16(pointers_ + 2 * index);
  if (offset + kPageNumberBytes > usable_.size()) ThrowMalformed("has a cell outside it", number_);
  return usable_.substr(offset);
}

PageNumber TreePage::Child(unsigned index) const {
  return LoadBig32(index == cell_count_ ? pointers_ - kPageNumberBytes : CellBytes(index).data());
}

Cell TreePage::Row(unsigned index) const {
  std::string_view bytes = CellBytes(index);
  if (!is_leaf_) bytes.remove_prefix(kPageNumberBytes);
  Cell cell;
  cell.size = TakeSqliteVarint(bytes);
  if (has_rowids_) cell.rowid = static_cast<std::int64_t>(TakeSqliteVarint(bytes));

  const std::uint64_t usable = usable_.size();
  const std::uint64_t local_max = has_rowids_ ? usable - 35 : (usable - 12) * 64 / 255 - 23;
  std::uint64_t local = cell.size;
  if (cell.size > local_max) {
    const std::uint64_t local_min = (usable - 12) * 32 / 255 - 23;
    local = local_min + (cell.size - local_min) % (usable - kPageNumberBytes);
    if (local > local_max) local = local_min;
    if (local + kPageNumberBytes <= bytes.size()) cell.overflow = LoadBig32(bytes.data() + local);
    if (cell.overflow == 0 || cell.size > kRecordBytesMax) ThrowMalformed("has a broken long row", number_);
  }
  if (local > bytes.size()) ThrowMalformed("has a row that runs past its end", number_);
  cell.local = bytes.substr(0, local);
  return cell;
}

unsigned TreePage::CountEqualRows(unsigned index, const TreePage& other, unsigned other_index) const {
  const unsigned most = std::min(cell_count_ - index, other.cell_count_ - other_index);
  const std::size_t usable = usable_.size();
  for (unsigned count = 0; count < most; ++count) {
    const std::size_t offset = LoadBig16(pointers_ + 2 * (index + count)),
                      other_offset = LoadBig16(other.pointers_ + 2 * (other_index + count));
    if (std::max(offset, other_offset) + 2 > usable) return count;
    const auto* const cell = reinterpret_cast<const std::uint8_t*>(usable_.data() + offset);
    const bool is_tiny = cell[0] < 0x80;
    const std::size_t size = is_tiny ? cell[0] : (cell[0] & 0x7f) << 7 | cell[1];
    if (!is_tiny && (cell[1] >= 0x80 || size > usable - 35)) return count;
    std::size_t length = is_tiny ? 1 : 2;
    for (const std::size_t last = length + 8;
         length < last && offset + length < usable && cell[length] >= 0x80;)
      ++length;
    length += 1 + size;
    if (std::max(offset, other_offset) + length > usable ||
        std::memcmp(cell, other.usable_.data() + other_offset, length) != 0)
      return count;
  }
  return most;
}

void ReadOverflowChain(const DatabasePages& pages, const Cell& cell, std::vector<PageNumber>& chain) {
  chain.clear();
  if (cell.overflow == 0) return;
  const std::uint64_t per_page = pages.usable_size() - kPageNumberBytes;
  const std::uint64_t length = (cell.size - cell.local.size() + per_page - 1) / per_page;
  if (length > pages.count()) ThrowMalformed("starts a row larger than the database", cell.overflow);
  for (PageNumber next = cell.overflow; chain.size() < length; next = LoadBig32(pages.Read(next)->data())) {
    chain.push_back(next);
  }
}

void StoredRecord::Load(const DatabasePages& pages, const Cell& cell) {
  pages_ = &pages;
  cell_ = cell;
  ReadOverflowChain(pages, cell, chain_);
  fields_.clear();

  std::string_view header = cell.local;
  std::uint64_t offset = TakeSqliteVarint(header);
  const std::size_t length_bytes = cell.local.size() - header.size();
  if (offset < length_bytes || offset > std::min(cell.size, kRecordHeaderBytesMax)) {
    throw Unreadable("a row's header has an impossible size");
  }
  std::string long_header;
  if (offset > cell.local.size()) {
    long_header = Bytes({.offset = length_bytes, .size = offset - length_bytes, .whole = false});
    header = long_header;
  }
  for (header = header.substr(0, offset - length_bytes); !header.empty(); offset += fields_.back().size) {
    fields_.push_back(ReadField(TakeSqliteVarint(header), offset));
  }
}

StoredRecord::Field StoredRecord::ReadField(std::uint64_t serial_type, std::uint64_t offset) {
  constexpr std::uint8_t kNumberSizes[] = {0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0};
  constexpr std::uint64_t kRealType = 7, kZeroType = 8, kOneType = 9, kFirstBytesType = 12;
  Field field{.offset = offset};
  field.size =
      serial_type < kFirstBytesType ? kNumberSizes[serial_type] : (serial_type - kFirstBytesType) / 2;
  if (field.size > cell_.size - offset) throw Unreadable("a value runs past the end of its row");
  field.whole = field.size == 0 || offset + field.size <= cell_.local.size();
  if (field.whole && field.size > 0) field.value.bytes = cell_.local.substr(offset, field.size);

  if (serial_type >= kFirstBytesType) {
    field.value.type = serial_type % 2 == 1 ? Value::kText : Value::kBlob;
  } else if (serial_type == kZeroType || serial_type == kOneType) {
    field.value = Value::Integer(serial_type == kOneType ? 1 : 0);
  } else if (field.size > 0) {
    const std::string gathered = field.whole ? std::string() : Bytes(field);
    const std::string_view bytes = field.whole ? field.value.bytes : gathered;
    std::uint64_t bits = (bytes[0] & 0x80) != 0 ? ~0ULL : 0;
    for (const char byte : bytes) bits = bits << 8 | static_cast<std::uint8_t>(byte);
    field.value = {serial_type == kRealType ? Value::kReal : Value::kInteger,
                   static_cast<std::int64_t>(bits)};
    if (serial_type == kRealType && std::isnan(field.value.real())) field.value = {};
    field.whole = true;
  }
  return field;
}

std::string_view StoredRecord::Piece(const Field& field, std::uint64_t skip) {
  if (field.whole) return field.value.bytes.substr(skip);
  const std::uint64_t offset = field.offset + skip, left = field.size - skip;
  if (offset < cell_.local.size()) return cell_.local.substr(offset, left);
  const std::uint64_t per_page = pages_->usable_size() - kPageNumberBytes;
  const std::uint64_t beyond = offset - cell_.local.size();
  piece_page_ = pages_->Read(chain_[beyond / per_page]);
  return std::string_view(*piece_page_).substr(kPageNumberBytes, per_page).substr(beyond % per_page, left);
}

std::string StoredRecord::Bytes(const Field& field) {
  if (field.whole) return std::string(field.value.bytes);
  std::string bytes;
  while (bytes.size() < field.size) bytes.append(Piece(field, bytes.size()));
  return bytes;
}

std::string ForEachRow(const DatabasePages& pages, PageNumber root, bool has_rowids,
                       const RowVisitor& visit) {
  TreeVisit tree(pages, has_rowids, visit);
  tree.Subtree(root, 0);
  return tree.problem;
}

}  // namespace redoubt
