find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_precompiled_headers(test_headers <gmock/gmock.h>)
target_compile_options(test_headers PRIVATE -O0)
target_link_libraries(test_headers PRIVATE GTest::gmock)

# One program for each folder's unit tests.
foreach(folder shared primary applier replica daemon)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(sources)
    add_executable(${folder}_tests ${sources})
    target_include_directories(${folder}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_compile_options(${folder}_tests PRIVATE -O0)
    compile_in_batches(${folder}_tests)
    use_precompiled_headers(${folder}_tests test_headers)
    target_link_libraries(${folder}_tests PRIVATE redoubt_${folder} redoubt_shared GTest::gmock GTest::gtest_main)
    gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
  endif()
endforeach()
add_dependencies(primary_tests redoubt_guard)

# The cluster's decisions under seeded faults. It is optimised, since it plays thousands of schedules.
file(GLOB simulation CONFIGURE_DEPENDS simulation/*.cc)
add_executable(simulation_tests ${simulation})
compile_in_batches(simulation_tests)
use_precompiled_headers(simulation_tests standard_headers)
target_link_libraries(simulation_tests PRIVATE redoubt_shared GTest::gtest_main)
gtest_discover_tests(simulation_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# The readers of stored bytes once more, under ASan and UBSan. ASan and TSan exclude each other.
if(NOT REDOUBT_TSAN)
  file(GLOB readers CONFIGURE_DEPENDS ../shared/log/*.cc ../shared/snapshot/*.cc)
  add_executable(sanitized_tests sanitized/mutation_test.cc ${readers} ../shared/base/compression.cc
                                 ../shared/store/control.cc ../applier/rows/codec.cc ../applier/rows/cursor.cc
                                 ../applier/rows/btree.cc ../applier/rows/decoder/page_map.cc ../applier/rows/decoder/table_differ.cc
                                 ../applier/rows/filter/outline.cc ../applier/rows/filter/filter_memory.cc
                                 ../primary/recovery/structure_check.cc)
  set_target_properties(sanitized_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(sanitized_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(sanitized_tests PRIVATE -O0 -fsanitize=address,undefined -fno-sanitize-recover=all)
  # The libraries' batches bring second copies of these readers along. The linker keeps the first, which are these.
  target_link_options(sanitized_tests PRIVATE -fsanitize=address,undefined LINKER:--allow-multiple-definition)
  target_link_libraries(sanitized_tests PRIVATE redoubt_primary redoubt_applier redoubt_shared PkgConfig::lz4 GTest::gtest_main)
  gtest_discover_tests(sanitized_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES ENVIRONMENT ASAN_OPTIONS=max_allocation_size_mb=64:detect_leaks=0)
endif()

if(REDOUBT_TSAN)
  add_executable(tsan_race tsan/race.cc)
  target_compile_options(tsan_race PRIVATE -fno-builtin)
endif()

# The daemon, with a switch that makes it lose data. It is never installed.
add_executable(redoubt_sabotaged ../daemon/main.cc faults/sabotage.cc)
target_link_libraries(redoubt_sabotaged PRIVATE redoubt_daemon)

foreach(preloaded slow_disk power_cut)
  add_library(${preloaded} MODULE faults/${preloaded}.cc)
  set_target_properties(${preloaded} PROPERTIES WITHOUT_TSAN ON)
endforeach()

add_subdirectory(bench)
set_target_properties(bench_driver PROPERTIES WITHOUT_TSAN ON)  # It stands for the application.
