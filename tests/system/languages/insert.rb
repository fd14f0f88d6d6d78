require "active_record"
require "sqlite3"

if ARGV[1]
  SQLite3::Database.new(":memory:") do |db|
    db.enable_load_extension(true)
    db.load_extension(ARGV[1])
  end
end
ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: ARGV[0], timeout: 5000)
Class.new(ActiveRecord::Base) { self.table_name = "t" }.create!(x: 1)
