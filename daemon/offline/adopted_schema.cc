#include "daemon/offline/adopted_schema.h"

#include <algorithm>

#include "applier/history/history_view.h"
#include "applier/rows/schema/same_schema.h"
#include "primary/capture/wal_tail.h"
#include "shared/sqlite/header.h"
#include "shared/sqlite/wal_publisher.h"

namespace redoubt {
namespace {

// Nothing if its own will do, or the log cannot tell.
std::optional<std::uint32_t> CookieNeededBy(DatabaseFile& file, const Store& store) {
  const LogState state = store.RequireLog()->flushed();
  if (state.commit.page_count == 0) return std::nullopt;
  try {
    const History history{
        store.folder(), {store.folder().fs, store.folder().scratch()}, [&] { return LogState(state); }};
    const auto logged = HistoryView::Open(history, state.commit);
    WalTail head(file);
    const std::uint32_t last = CountersIn(*logged->Read(1)).schema, own = head.Counters().schema;
    if (own > last || (own == last && HaveSameSchema(*logged, *head.Pages()))) return std::nullopt;
    return last + 1;
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged && error.fault() != Fault::kNotKept) throw;
    return std::nullopt;
  }
}

}  // namespace

void AdvanceSchemaCookie(DatabaseFile& file, const Store& store) {
  const std::optional<std::uint32_t> cookie = CookieNeededBy(file, store);
  if (!cookie) return;
  WalPublisher publisher(file, 10s);
  std::string page(publisher.page_size(), '\0');
  publisher.Read(1, page);
  StoreBig32(&page[kSchemaCookieOffset], std::max(*cookie, CountersIn(page).schema + 1));
  const PageWrite write{1, page};
  publisher.Publish({&write, 1}, publisher.page_count());
  publisher.Sync();
  publisher.EmptyWal();
}

}  // namespace redoubt
