find_package(PostgreSQL REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS driver/*.cc)
add_executable(bench_driver ${sources})
target_link_libraries(bench_driver PRIVATE SQLite3::SQLite3 PostgreSQL::PostgreSQL CLI11::CLI11 Threads::Threads)
# Parsing arguments is not timed, and takes long to optimise.
set_source_files_properties(driver/main.cc PROPERTIES COMPILE_OPTIONS -O0)
