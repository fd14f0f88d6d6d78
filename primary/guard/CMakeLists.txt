# It is loaded into other people's programs, so it links nothing but the C library: their C++ runtime may be
# older than ours. SQLite keeps pointers into it, so it is never unloaded.
add_library(redoubt_guard MODULE daemon_link.cc entry_points.cc guarded_database.cc guarded_files.cc
                                 guarded_wal.cc hooked_file.cc open_files.cc)
set_target_properties(redoubt_guard PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(redoubt_guard SYSTEM PRIVATE ${SQLite3_INCLUDE_DIRS})
target_include_directories(redoubt_guard PRIVATE $<TARGET_PROPERTY:redoubt_shared_base,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_options(redoubt_guard PRIVATE LINKER:-z,nodelete LINKER:-z,defs LINKER:-Bsymbolic-functions
                    -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL LINKER:--gc-sections)

configure_file(redoubt_guard.cjs ${PROJECT_BINARY_DIR} COPYONLY)

# The daemon shares the layout of the guard file, and none of the code.
link_headers(redoubt_primary_guard primary/guard headers)
add_library(redoubt_primary_guard INTERFACE)
target_include_directories(redoubt_primary_guard INTERFACE ${headers})
