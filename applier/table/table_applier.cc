#include "applier/table/table_applier.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <thread>

#include "applier/rows/text.h"
#include "applier/table/reload_advice.h"
#include "applier/table/upgrade.h"
#include "shared/base/compression.h"
#include "shared/base/crash_point.h"
#include "shared/base/logging.h"
#include "shared/base/printed_command.h"
#include "shared/base/units.h"
#include "shared/fs/access.h"
#include "shared/sqlite/database_file.h"

namespace redoubt {

namespace {

// The statement does not fit this database, as opposed to the disk failing.
bool IsObjection(const SqliteError& error) {
  return (error.code() & 0xff) == SQLITE_ERROR || (error.code() & 0xff) == SQLITE_CONSTRAINT;
}

}  // namespace

TableApplier::TableApplier(Path path, std::string database)
    : path_(std::move(path)), database_(std::move(database)) {
  if (!IdentifyFile(path_)) return;
  Open();
  Load();
  if (cursor_.database_id != 0 || connection_->QueryText("SELECT count(*) FROM sqlite_schema") == "0") return;
  throw Error(Fault::kRefused,
              fmt::format("{} already holds data, and is not a table replica", path_.native()),
              "give the replica a path of its own, or move that file away");
}

void TableApplier::Open() {
  lock_.emplace(path_, O_RDWR);
  if (!lock_->Lock(LOCK_EX | LOCK_NB)) {
    throw Error(Fault::kRefused, fmt::format("another redoubt process is using {}", path_.native()),
                "stop it first: a database has one daemon");
  }
  connection_.emplace(path_, SQLITE_OPEN_READWRITE);
  sqlite3* const db = connection_->get();
  sqlite3_busy_handler(
      db, [](void* self, int tries) { return static_cast<TableApplier*>(self)->WaitForLock(tries); }, this);
  // The source has run its own triggers and checks, and the rows are their result.
  connection_->Check(sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, nullptr));
  connection_->Check(sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_FKEY, 0, nullptr));
  connection_->Execute(
      "PRAGMA ignore_check_constraints = ON; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16384; "
      "PRAGMA journal_size_limit = 33554432; PRAGMA secure_delete = ON");
}

int TableApplier::WaitForLock(int tries) {
  if (resting_) return 0;
  if (tries == 0) locked_since_ = Now();
  std::this_thread::sleep_for(std::min<Duration>(200us * (tries + 1), 20ms));
  return interrupted_ ? 0 : 1;
}

void TableApplier::Load() {
  cursor_ = {};
  info_ = {};
  schema_ = PortableSchema(Destination::kReplica);
  missing_.Clear();
  outdated_.clear();
  has_definitions_column_ = true;
  if (connection_ &&
      !connection_->QueryText(fmt::format("SELECT 1 FROM sqlite_schema WHERE name = '{}'", kInfoTable))
           .empty()) {
    Statement row(*connection_, fmt::format("SELECT cursor, commit_time, apply_time, inserts, updates, "
                                            "deletes, schema_changes, commits, failures FROM {}",
                                            kInfoTable));
    while (row.Next()) {
      cursor_ = DecodeCursor(row.Get(0).bytes);
      info_ = {cursor_.position, row.Text(1),    row.Text(2),    row.Integer(3), row.Integer(4),
               row.Integer(5),   row.Integer(6), row.Integer(7), row.Integer(8)};
    }
    LoadDefinitions();
  }
  if (connection_) NoteFiles();
  locked_since_ = Instant::max();
  Publish();
}

// The column `definitions` holds those that differ from the source's, the missing rows, and the outdated
// subjects.
void TableApplier::LoadDefinitions() {
  has_definitions_column_ =
      !connection_
           ->QueryText(
               fmt::format("SELECT 1 FROM pragma_table_info('{}') WHERE name = 'definitions'", kInfoTable))
           .empty();
  if (has_definitions_column_) {
    for (Statement row(*connection_,
                       fmt::format("SELECT definitions FROM {} WHERE definitions NOT NULL", kInfoTable));
         row.Next();) {
      ByteReader reader(row.Get(0).bytes);
      schema_.Take(reader);
      missing_.Take(reader);
      while (!reader.empty()) outdated_.emplace(reader.Counted());
    }
  }
  for (Statement row(*connection_,
                     "SELECT name, sql FROM sqlite_schema WHERE type != 'trigger' AND sql NOT NULL ORDER BY "
                     "type != 'table'");
       row.Next();) {
    const KnownObjects::Object* const known = cursor_.objects.Find(SchemaChange::kTable, row.Text(0));
    if (known == nullptr || known->released) continue;
    schema_.Assume(known->kind, known->name, row.Text(1));
    if (!has_definitions_column_ && !known->subject.empty() &&
        IsOutdated(known->kind, known->name, row.Text(1), schema_))
      outdated_.insert(FoldName(known->subject));
  }
}

void TableApplier::StoreDefinitions() {
  if (!std::exchange(has_definitions_column_, true))
    connection_->Execute(fmt::format("ALTER TABLE {} ADD COLUMN definitions BLOB", kInfoTable));
  std::string bytes;
  schema_.Put(bytes);
  missing_.Put(bytes);
  for (const std::string& subject : outdated_) PutCounted(bytes, subject);
  Statement(*connection_, fmt::format("UPDATE {} SET definitions = ?", kInfoTable)).BindBlob(bytes).Run();
}

// Shows other threads all that is stored.
void TableApplier::Publish() {
  definitions_changed_ = false;
  const auto is_chosen = [&](const std::string& name) {
    const KnownObjects::Object* const known = cursor_.objects.Find(SchemaChange::kTable, name);
    return known != nullptr && !known->released;
  };
  stored_.Exchange({info_, cursor_.objects.Subjects(), schema_.LeftOut(is_chosen)});
  stored_missing_.Exchange(missing_);
  stored_outdated_.Exchange(outdated_);
}

// SQLite makes the -wal and the -shm when it first needs them, and then keeps them open.
void TableApplier::NoteFiles() {
  files_.Update([&](std::map<Path, FileIdentity>& files) {
    for (const Path& path : {path_, WalPath(path_), ShmPath(path_)}) {
      if (files.contains(path)) continue;
      if (const auto identity = IdentifyFile(path)) files[path] = *identity;
    }
  });
}

std::string TableApplier::MissingFile() const {
  return files_.Update([](const std::map<Path, FileIdentity>& files) {
    for (const auto& [path, identity] : files) {
      if (IdentifyFile(path) != identity) {
        return fmt::format(
            "{} was deleted or replaced while in use, so readers may see old rows; stop them, and restart "
            "the daemon",
            path.native());
      }
    }
    return std::string();
  });
}

void TableApplier::BeginTransaction(TextEncoding encoding) {
  if (!connection_) {
    PendingFile empty(RealFileSystem(), path_);
    AdoptPermissions(empty, path_, file_mode_);
    empty.Commit();
    Open();
  }
  if (sqlite3_get_autocommit(connection_->get()) == 0) return;
  if (const std::string problem = MissingFile(); !problem.empty()) throw Error(Fault::kFailed, problem);
  const bool first = stored_.Update([](const ApplyInfo& stored) { return stored.position.lsa == Lsa(); });
  if (first) {
    SetEncoding(*connection_, encoding);
    connection_->Execute("PRAGMA journal_mode = WAL");
  }
  connection_->Execute("BEGIN IMMEDIATE");
  NoteFiles();
  locked_since_ = Instant::max();
  if (!first) return;
  connection_->Execute(
      fmt::format("CREATE TABLE {0}(lsa TEXT, commit_time TEXT, apply_time TEXT, inserts INTEGER, updates "
                  "INTEGER, deletes INTEGER, "
                  "schema_changes INTEGER, commits INTEGER, failures INTEGER DEFAULT 0, cursor BLOB, "
                  "definitions BLOB); INSERT "
                  "INTO {0} DEFAULT VALUES",
                  kInfoTable));
}

void TableApplier::Begin(const CommitMark& commit) {
  commit_ = commit;
  changed_ = false;
  BeginTransaction(commit.encoding);
  if (!commit.replaces_all) return;
  missing_.Clear();
  outdated_.clear();
  definitions_changed_ = true;
  for (const SchemaChange& drop : cursor_.objects.Drops()) Schema(drop);
}

void TableApplier::Schema(const SchemaChange& change) {
  definitions_changed_ |= missing_.Note(change);
  if (change.object == SchemaChange::kTrigger || change.sql.empty()) return;
  // A copy drops each name before it makes it. If that one is the user's, the making fails instead.
  if (change.action == SchemaChange::kDrop && !Owns(change)) return;
  if (change.action == SchemaChange::kCreate && Owns(change)) {  // Left over from an earlier filter.
    const SchemaChange::Object kind = cursor_.objects.Find(change.object, change.name)->kind;
    RunOrRefuse(schema_.Adapt({.action = SchemaChange::kDrop,
                               .object = kind,
                               .name = change.name,
                               .sql = DropSql(kind, change.name)}));
  }
  FollowOutdated(change);
  const std::vector<SchemaChange> adapted = schema_.Adapt(change);
  // An outdated table is not as its new text would have it.
  if (change.action != SchemaChange::kRedefine || !outdated_.contains(FoldName(change.subject)))
    RunOrRefuse(adapted);
  cursor_.objects.Note(change);
  changed_ = true;
  if (change.action == SchemaChange::kSet || change.action == SchemaChange::kReload) return;
  definitions_changed_ = true;
  if (change.action != SchemaChange::kImplied && commit_.kind <= CommitMark::kMerged) ++info_.schema_changes;
}

void TableApplier::FollowOutdated(const SchemaChange& change) {
  if (!change.IsOfTable() || (change.action != SchemaChange::kDrop && change.action != SchemaChange::kRename))
    return;
  if (outdated_.erase(FoldName(change.former_subject)) > 0 && change.action == SchemaChange::kRename)
    outdated_.insert(FoldName(change.subject));
}

void TableApplier::RunOrRefuse(const std::vector<SchemaChange>& changes) {
  for (const SchemaChange& change : changes) {
    try {
      RunSchemaChange(change);
    } catch (const SqliteError& error) {
      if (!IsObjection(error)) throw;
      throw Error(Fault::kRefused,
                  Mention(fmt::format("the source's \"{:.200}\" fails here: {}", change.sql, error.what())),
                  "rename or drop what was added here that is in its way, and the apply goes on");
    }
  }
}

void TableApplier::RunSchemaChange(const SchemaChange& change) {
  if (change.action != SchemaChange::kSet) {
    writer_ = nullptr;
    writers_.clear();
  }
  const bool drops_column = change.action == SchemaChange::kAlter &&
                            change.sql.starts_with("ALTER TABLE " + QuoteName(change.name) + " DROP ");
  if (drops_column || (change.action == SchemaChange::kDrop && change.object == SchemaChange::kTable))
    DisplaceOwnIndexes(change.name);
  const bool writes_schema = NeedsWritableSchema(change);
  if (writes_schema) connection_->Execute("PRAGMA writable_schema = ON");
  Statement(*connection_, change.sql).Run();
  if (!writes_schema) return;
  // Other connections learn of a change only by this number.
  const auto version =
      static_cast<std::int32_t>(std::stoll(connection_->QueryText("PRAGMA schema_version")) + 1);
  connection_->Execute(fmt::format("PRAGMA schema_version = {}; PRAGMA writable_schema = RESET", version));
}

std::uint64_t TableApplier::DefinitionOf(const std::string& name) {
  Statement object(*connection_,
                   "SELECT sql FROM sqlite_schema WHERE name = ? COLLATE nocase AND type != 'trigger'");
  return Checksum(object.BindText(name).Next() ? object.Text(0) : "");
}

bool TableApplier::Owns(const SchemaChange& change) {
  const KnownObjects::Object* const known = cursor_.objects.Find(change.object, change.name);
  return known != nullptr && (known->definition == 0 || known->definition == DefinitionOf(known->name));
}

void TableApplier::DisplaceOwnIndexes(const std::string& table) {
  const std::size_t before = displaced_indexes_.size();
  Statement objects(*connection_,
                    "SELECT name, sql FROM sqlite_schema WHERE type = 'index' AND sql NOT NULL AND tbl_name "
                    "= ? COLLATE nocase");
  for (objects.BindText(table); objects.Next();) {
    if (cursor_.objects.Find(SchemaChange::kIndex, objects.Text(0)) == nullptr ||
        schema_.IsLeftOut(SchemaChange::kIndex, objects.Text(0)))
      displaced_indexes_.emplace_back(objects.Text(0), objects.Text(1));
  }
  for (const auto& [name, sql] : std::span(displaced_indexes_).subspan(before))
    Statement(*connection_, DropSql(SchemaChange::kIndex, name)).Run();
}

void TableApplier::RestoreOwnIndexes() {
  for (const auto& [name, sql] : std::exchange(displaced_indexes_, {})) {
    try {
      Statement(*connection_, sql).Run();
    } catch (const SqliteError& error) {
      if (!IsObjection(error)) throw;
      Say(Level::kWarning, path_.stem().native(),
          fmt::format("your index no longer fits the source's table, and is gone: {}", sql));
    }
  }
}

void TableApplier::Table(const TableLayout& table) {
  auto found = writers_.find(table.name);
  if (found == writers_.end() || found->second.layout() != table) {
    writers_.erase(table.name);
    found = writers_.try_emplace(table.name, *connection_, table, database_).first;
  }
  writer_ = &found->second;
}

void TableApplier::Row(const RowChange& change) {
  if (writer_ == nullptr) throw Error(Fault::kDamaged, "a row came without its table");
  writer_->Apply(change);
  changed_ = true;
  if (commit_.kind > CommitMark::kMerged) return;  // A copy is none of the application's doing.
  if (change.action == RowAction::kInsert) ++info_.inserts;
  if (change.action == RowAction::kDelete) ++info_.deletes;
  if (change.action == RowAction::kUpdate || change.action == RowAction::kRefill) ++info_.updates;
}

void TableApplier::Commit() {
  RunOrRefuse(schema_.SettleViews());
  if (!displaced_indexes_.empty()) RestoreOwnIndexes();
  if (changed_ && commit_.kind <= CommitMark::kMerged) ++info_.commits;
  info_.position = cursor_.position = commit_.position;
  cursor_.chain = commit_.chain;
}

void TableApplier::Flush() {
  if (cursor_.position.lsa == Lsa()) return;
  BeginTransaction({});
  if (commit_.position == cursor_.position) info_.commit_time = FormatTime(commit_.time);
  info_.apply_time = FormatTime(WallNow());
  if (definitions_changed_) StoreDefinitions();
  cursor_.objects.NoteDefinitions([&](const std::string& name) { return DefinitionOf(name); });
  const std::string lsa = ToString(cursor_.position), cursor = EncodeCursor(cursor_);
  Statement(*connection_,
            fmt::format("UPDATE {} SET (lsa, commit_time, apply_time, inserts, updates, deletes, "
                        "schema_changes, commits, cursor) = (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        kInfoTable))
      .BindText(lsa)
      .BindText(info_.commit_time)
      .BindText(info_.apply_time)
      .Bind(info_.inserts)
      .Bind(info_.updates)
      .Bind(info_.deletes)
      .Bind(info_.schema_changes)
      .Bind(info_.commits)
      .BindBlob(cursor)
      .Run();
  CrashPoint("tables-applied");
  connection_->Execute("COMMIT");
  locked_since_ = Instant::max();
  if (definitions_changed_) {
    Publish();
  } else {
    stored_.Update([&](ApplyInfo& stored) { static_cast<ApplyCounts&>(stored) = info_; });
  }
  last_failure_.clear();
}

// Deleted values stay in the file until a checkpoint, and in the -wal until it is emptied.
void TableApplier::Rest() {
  std::error_code missing;
  if (!connection_ || std::filesystem::file_size(WalPath(path_), missing) == 0 || missing) return;
  int frames = 0, copied = -1;
  resting_ = true;
  // The second takes the write lock, so it is left little to do. Whoever is in the way is not waited for.
  sqlite3_wal_checkpoint_v2(connection_->get(), "main", SQLITE_CHECKPOINT_PASSIVE, &frames, &copied);
  if (frames == copied)
    sqlite3_wal_checkpoint_v2(connection_->get(), "main", SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
  resting_ = false;
}

void TableApplier::Rollback(const Error* failure) {
  writer_ = nullptr;
  writers_.clear();
  displaced_indexes_.clear();
  commit_ = {};
  if (connection_) {
    if (sqlite3_get_autocommit(connection_->get()) == 0) connection_->Execute("ROLLBACK");
    connection_->Execute("PRAGMA writable_schema = RESET");
  }
  Load();
  // Meeting the same row again is not another failure.
  if (failure == nullptr || failure->fault() != Fault::kRefused || cursor_.database_id == 0 ||
      last_failure_ == failure->what())
    return;
  connection_->Execute(fmt::format("UPDATE {} SET failures = failures + 1", kInfoTable));
  last_failure_ = failure->what();
  Load();
}

std::string TableApplier::Problem() const {
  if (std::string problem = MissingFile(); !problem.empty()) return problem;
  if (Now() - 3s > locked_since_.load())
    return fmt::format("another process keeps {} locked; let it commit, or end it", path_.native());
  const MissingRows missing = stored_missing_.Get();
  if (const auto* const first = missing.First()) {
    const auto& [table, problem] = *first;
    return fmt::format("the source cannot read all of {} ({}); mend it there and run {}, or exclude it",
                       Mention(table), Mention(problem), ReloadCommandFor(database_, table));
  }
  return {};
}

}  // namespace redoubt
