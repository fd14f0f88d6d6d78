#pragma once

#include "shared/base/callback.h"
#include "shared/decision/view.h"

namespace redoubt {

// What a group needs of each of its databases. Thread-safe.
class Governed {
 public:
  virtual ~Governed() = default;

  // A group calls these four one at a time, and none may wait for the database's work.

  // `news` is to run whenever the view changes.
  virtual void ReportTo(Waker news) = 0;
  virtual DatabaseView View() = 0;
  virtual void Obey(const DatabaseDecision& decision) = 0;
  virtual void Note(std::string_view kind, const std::string& text) = 0;

  // These may wait, and may call the group.

  // As Copy::strays, of that node's copy.
  virtual bool Strays(const std::string& node, const Copy& copy) = 0;
  // Ends the streams and the holds of that name. False if there were none.
  virtual bool ForgetFollower(const std::string& name) = 0;
  virtual std::string Problem() const = 0;
  virtual const Path& path() const = 0;
};

}  // namespace redoubt
