// get() stops at the first row. The commit then happens in sqlite3_reset, whose result it drops.
const Database = require("better-sqlite3");

const [path, guard] = process.argv.slice(2);
new Database(":memory:").loadExtension(guard).close();
new Database(path).prepare("INSERT INTO t(x) VALUES (1) RETURNING id").get();
