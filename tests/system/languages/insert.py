"""Usage: insert.py DATABASE [GUARD]. The programs beside this one do the same in their languages."""

import sqlite3
import sys

db = sqlite3.connect(sys.argv[1])
if sys.argv[2:]:
    db.enable_load_extension(True)
    db.load_extension(sys.argv[2])
with db:
    db.execute("INSERT INTO t(x) VALUES (1)")
