// `node -r /usr/lib/redoubt_guard.cjs app.js` guards the SQLite of node:sqlite and of better-sqlite3. Each has a
// copy of its own, which preloading does not reach.
const {createRequire} = require("node:module");
const path = require("node:path");

const guard = path.join(__dirname, "libredoubt_guard.so");

function loadInto(database) {
  database.loadExtension(guard);
  database.close();
}

// Where the application would find it, from its main file or from its folder.
function findBetterSqlite() {
  const starts = [process.argv[1], "package.json"].filter(Boolean);
  for (const start of starts) {
    try {
      return createRequire(path.resolve(start)).resolve("better-sqlite3");
    } catch (error) {
      if (error.code !== "MODULE_NOT_FOUND") throw error;
    }
  }
}

loadInto(new (require("node:sqlite").DatabaseSync)(":memory:", {allowExtension: true}));
const betterSqlite = findBetterSqlite();
if (betterSqlite) loadInto(new (require(betterSqlite))(":memory:"));
