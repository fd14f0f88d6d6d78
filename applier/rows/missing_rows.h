#pragma once

#include "applier/rows/change.h"
#include "shared/base/bytes.h"

namespace redoubt {

// The tables that the source could not read whole, from the changes that say so and those that mend it.
class MissingRows {
 public:
  // Whether that changed anything.
  bool Note(const SchemaChange& change);
  void Clear() { problems_.clear(); }

  // A table and its problem; null if there is none.
  const std::pair<const std::string, std::string>* First() const {
    return problems_.empty() ? nullptr : &*problems_.begin();
  }

  void Put(std::string& out) const;
  void Take(ByteReader& reader);

 private:
  std::map<std::string, std::string> problems_;
};

}  // namespace redoubt
