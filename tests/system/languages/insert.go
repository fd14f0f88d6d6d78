package main

import (
	"database/sql"
	"log"
	"os"

	"github.com/mattn/go-sqlite3"
)

func main() {
	sql.Register("guarded", &sqlite3.SQLiteDriver{Extensions: os.Args[2:]})
	db, err := sql.Open("guarded", os.Args[1]+"?_journal_mode=WAL")
	if err == nil {
		_, err = db.Exec("INSERT INTO t(x) VALUES (1)")
	}
	if err != nil {
		log.Fatal(err)
	}
}
