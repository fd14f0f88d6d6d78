# The standard library's headers take a third of the time of a compilation, so they are compiled once. A unity
# build has no need of that.
set(standard_headers algorithm array atomic chrono condition_variable deque expected filesystem functional future
                     map memory mutex optional set span string thread unordered_map vector)
list(TRANSFORM standard_headers REPLACE ".+" "<\\0>")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cc CONTENT "")

# Makes a target whose headers, the standard ones and any that follow its name, others can use.
function(add_precompiled_headers name)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cc)
  if(NOT CMAKE_UNITY_BUILD)
    target_precompile_headers(${name} PRIVATE ${standard_headers} ${ARGN})
  endif()
endfunction()

function(use_precompiled_headers target name)
  if(NOT CMAKE_UNITY_BUILD)
    target_precompile_headers(${target} REUSE_FROM ${name})
    target_compile_options(${target} PRIVATE -fpch-preprocess)  # Or ccache would not store the results.
  endif()
endfunction()

# Most of the rest goes on other libraries' headers, and on the templates that each source instantiates anew.
function(compile_in_batches target)
  if(NOT CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
    target_compile_options(${target} PRIVATE -Wno-subobject-linkage)  # It takes each source for a header.
  endif()
endfunction()

add_precompiled_headers(standard_headers)
