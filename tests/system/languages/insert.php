<?php
if (isset($argv[2])) {
    (new SQLite3(':memory:'))->loadExtension(basename($argv[2])) or exit(3);
}
(new PDO("sqlite:$argv[1]"))->exec('INSERT INTO t(x) VALUES (1)');
