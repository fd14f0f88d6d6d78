# What `cmake --install` and the Debian package hold.
add_custom_command(TARGET redoubt POST_BUILD COMMAND redoubt --manual > redoubt.1 BYPRODUCTS redoubt.1)

install(TARGETS redoubt DESTINATION bin)
install(TARGETS redoubt_guard DESTINATION lib)  # The program looks for it at ../lib.
install(FILES primary/guard/redoubt_guard.cjs DESTINATION lib)
# Debian's C++ runtime is older than the compiler's, so the program takes its own along.
foreach(runtime libstdc++.so.6 libgcc_s.so.1)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${runtime} OUTPUT_VARIABLE found
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(REAL_PATH ${found} found)
  install(FILES ${found} DESTINATION lib/redoubt RENAME ${runtime})
endforeach()
set_target_properties(redoubt PROPERTIES INSTALL_RPATH $ORIGIN/../lib/redoubt)
install(FILES ${PROJECT_BINARY_DIR}/redoubt.1 DESTINATION share/man/man1)
install(FILES deploy/completion.bash DESTINATION share/bash-completion/completions RENAME redoubt)
install(FILES deploy/systemd/redoubt@.service DESTINATION lib/systemd/system)
install(DIRECTORY proto/redoubt DESTINATION include FILES_MATCHING PATTERN *.proto)
install(FILES README.md DESTINATION share/doc/redoubt)
install(DIRECTORY docs deploy examples DESTINATION share/doc/redoubt)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The redoubt project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "live standbys, failover and point-in-time restore for SQLite")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "redoubt runs beside an ordinary SQLite database, logs every commit, and keeps
live copies on other machines. The application needs no change.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS usr/lib/redoubt)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "sqlite3, etcd-server")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/deploy/debian/postinst
                                       ${PROJECT_SOURCE_DIR}/deploy/debian/prerm)
include(CPack)
