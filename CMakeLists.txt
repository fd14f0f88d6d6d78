cmake_minimum_required(VERSION 4.4)
file(STRINGS shared/base/version.h version REGEX kVersion)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(redoubt VERSION ${version} LANGUAGES C CXX)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "redoubt needs GCC 16 or later, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Set CXX to a newer compiler, and delete ${PROJECT_BINARY_DIR}.")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # There are none, and the scan reads every source twice.
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1")
# Debian's Abseil includes <ciso646>, which has a #warning, and GCC takes any copy of a std::optional for one of
# uninitialised bytes.
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -Wno-cpp -Wno-maybe-uninitialized)
add_compile_options(-pthread)  # Some libraries ask for it, and a precompiled header must agree with its users.
# A libstdc++ that was built for an old C library, as conda-forge's is, would time its waits by the time of day.
add_compile_definitions(_GLIBCXX_USE_PTHREAD_COND_CLOCKWAIT=1)

include(CTest)
include(cmake/tsan.cmake)
include(cmake/libraries.cmake)
include(cmake/precompiled.cmake)
include(cmake/folders.cmake)
include(cmake/dashboard.cmake)

add_subdirectory(proto)

redoubt_folder(shared/base PUBLIC fmt::fmt PkgConfig::xxhash
               PRIVATE PkgConfig::lz4 spdlog::spdlog absl::time absl::strings absl::cleanup nlohmann_json::nlohmann_json)
redoubt_folder(shared/fs USES shared/base PRIVATE PkgConfig::sodium absl::cleanup absl::strings)
redoubt_folder(shared/rpc USES shared/fs PUBLIC redoubt_proto PRIVATE gRPC::grpc++ OpenSSL::Crypto OpenSSL::SSL absl::strings)
redoubt_folder(shared/sqlite USES shared/fs PUBLIC SQLite3::SQLite3 PRIVATE absl::strings absl::cleanup)
redoubt_folder(shared/log USES shared/sqlite PRIVATE absl::strings)
redoubt_folder(shared/snapshot USES shared/log)
redoubt_folder(shared/store USES shared/snapshot)
redoubt_folder(shared/bucket USES shared/fs
               PRIVATE CURL::libcurl OpenSSL::Crypto pugixml::pugixml absl::strings absl::cleanup nlohmann_json::nlohmann_json)
redoubt_folder(shared/archive USES shared/bucket shared/store PRIVATE PkgConfig::sodium PkgConfig::zstd absl::strings)
redoubt_folder(shared/monitor USES shared/log PUBLIC redoubt_proto)
redoubt_folder(shared/shipping USES shared/store shared/rpc shared/monitor)
redoubt_folder(shared/upkeep USES shared/shipping PRIVATE absl::strings)
redoubt_folder(shared/decision USES shared/store)
redoubt_folder(shared/cluster USES shared/archive shared/decision shared/shipping
               PRIVATE absl::strings absl::cleanup nlohmann_json::nlohmann_json)
redoubt_folder(shared/role USES shared/decision shared/upkeep)

redoubt_folder(applier/redo USES shared/store shared/monitor)
redoubt_folder(applier/rows USES shared/log PRIVATE absl::strings absl::cleanup)
redoubt_folder(applier/history USES applier/rows shared/store)
redoubt_folder(applier/changes USES applier/history shared/rpc)
redoubt_folder(applier/table USES applier/rows PRIVATE absl::strings absl::cleanup)
redoubt_folder(applier/audit USES applier/history PRIVATE absl::strings)
redoubt_folder(applier/serving USES applier/audit applier/changes shared/upkeep)

add_subdirectory(primary/guard)
set_target_properties(redoubt_guard PROPERTIES WITHOUT_TSAN ON)  # It is loaded into uninstrumented programs.
redoubt_folder(primary/capture USES primary/guard shared/store shared/monitor PRIVATE absl::cleanup)
redoubt_folder(primary/sync USES primary/capture shared/shipping)
redoubt_folder(primary/recovery USES primary/sync applier/audit applier/redo shared/role)
redoubt_folder(primary/role USES primary/recovery)
redoubt_folder(primary/archiving USES applier/redo shared/archive shared/role PRIVATE absl::cleanup)

redoubt_folder(replica/standby USES applier/audit applier/redo shared/archive shared/role)
redoubt_folder(replica/tables USES applier/audit applier/table shared/role)

redoubt_folder(daemon/config USES applier/audit shared/archive shared/cluster shared/upkeep PRIVATE absl::strings PkgConfig::toml)
redoubt_folder(daemon/application USES daemon/config primary/guard PRIVATE absl::strings)
redoubt_folder(daemon/supervisor USES daemon/config applier/serving primary/archiving primary/role
               replica/standby replica/tables)
redoubt_folder(daemon/dashboard)
redoubt_folder(daemon/http USES daemon/config PRIVATE Boost::headers Boost::url)
redoubt_folder(daemon/monitoring USES daemon/dashboard daemon/http daemon/supervisor
               PRIVATE absl::strings prometheus-cpp::core)
redoubt_folder(daemon/proxy USES daemon/application shared/role PRIVATE Boost::headers absl::strings)
if(NOT CMAKE_UNITY_BUILD)  # GCC does not see that Asio's coroutine frames have a matching operator delete.
  target_compile_options(redoubt_daemon_proxy PRIVATE -Wno-mismatched-new-delete)
endif()
redoubt_folder(daemon/process USES daemon/monitoring daemon/proxy PRIVATE PkgConfig::systemd absl::cleanup)
redoubt_folder(daemon/offline USES daemon/application primary/recovery replica/standby
               PRIVATE absl::strings nlohmann_json::nlohmann_json)
redoubt_folder(daemon/cli USES daemon/offline daemon/process PRIVATE CLI11::CLI11 absl::strings nlohmann_json::nlohmann_json)

set_source_files_properties(shared/decision/sabotage.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
embed_dashboard()
add_executable(redoubt daemon/main.cc)
target_link_libraries(redoubt PRIVATE redoubt_daemon)
include(cmake/install.cmake)

if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
