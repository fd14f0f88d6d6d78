cmake_minimum_required(VERSION 3.25)
file(STRINGS daemon/version.h version REGEX kVersion)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(redoubt VERSION ${version} LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1")
# GCC 12 reports overlapping copies inside std::string that do not exist.
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

include(CTest)
include(cmake/tsan.cmake)
include(cmake/libraries.cmake)
include(cmake/folders.cmake)
include(cmake/dashboard.cmake)

add_subdirectory(proto)
redoubt_folder(shared USES redoubt_proto fmt::fmt SQLite::SQLite3 PkgConfig::xxhash
               PRIVATE gRPC::grpc++ OpenSSL::SSL PkgConfig::lz4 spdlog::spdlog absl::time absl::strings absl::cleanup
                       nlohmann_json::nlohmann_json)
redoubt_folder(applier USES redoubt_shared PRIVATE absl::strings absl::cleanup)
redoubt_folder(primary USES redoubt_shared redoubt_applier EXCEPT "/primary/guard/" PRIVATE absl::cleanup)
add_subdirectory(primary/guard)
set_target_properties(redoubt_guard PROPERTIES WITHOUT_TSAN ON)  # It is loaded into uninstrumented programs.
redoubt_folder(replica USES redoubt_shared redoubt_applier)
redoubt_folder(daemon USES redoubt_primary redoubt_replica EXCEPT "/main\\.cc$"
               PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json absl::strings PkgConfig::toml
                       PkgConfig::httplib PkgConfig::systemd prometheus-cpp::core)
set_source_files_properties(daemon/election/sabotage.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
embed_dashboard(redoubt_daemon)
add_executable(redoubt  daemon/main.cc)
target_link_libraries(redoubt PRIVATE redoubt_daemon)
include(cmake/install.cmake)

if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
