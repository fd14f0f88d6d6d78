const Database = require("better-sqlite3");

const [path, guard] = process.argv.slice(2);
if (guard) new Database(":memory:").loadExtension(guard).close();
new Database(path).prepare("INSERT INTO t(x) VALUES (1)").run();
