# -DREDOUBT_TSAN=ON builds with ThreadSanitizer, as `./dev tsan` does.
option(REDOUBT_TSAN "Build with ThreadSanitizer" OFF)
if(REDOUBT_TSAN)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  set(CMAKE_UNITY_BUILD ON)  # Most of the time goes on library headers.
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
  set(instrumented $<NOT:$<BOOL:$<TARGET_PROPERTY:WITHOUT_TSAN>>>)
  set(sanitize $<${instrumented}:-fsanitize=thread>)
  # Warnings are the ordinary build's job. The one that only this build gives is that the sanitizer ignores
  # fences, and ours order memory for other processes, which it does not see.
  add_compile_options(${sanitize} -w)
  add_link_options(${sanitize})
  # Or gRPC would call our instrumented copies of the templates that it shares with us.
  add_link_options(LINKER:--exclude-libs,ALL)

  add_library(tsan_support OBJECT tests/tsan/options.cc tests/tsan/grpc_order.cc tests/tsan/own_calls.cc)
  set_target_properties(tsan_support PROPERTIES WITHOUT_TSAN ON)  # It runs before the sanitizer is ready.
  set(program $<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>)
  link_libraries($<$<AND:${program},${instrumented}>:$<TARGET_OBJECTS:tsan_support>>)
  foreach(function memcpy memmove memset memcmp _ZdlPvm)
    add_link_options($<${instrumented}:LINKER:--wrap=${function}>)
  endforeach()
endif()
