# Messages only: shared/rpc calls services by name, which keeps gRPC's headers out of everything else.
file(GLOB_RECURSE protos CONFIGURE_DEPENDS *.proto)
add_library(redoubt_proto STATIC ${protos})
protobuf_generate(TARGET redoubt_proto)
target_include_directories(redoubt_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(redoubt_proto PUBLIC protobuf::libprotobuf)
target_compile_options(redoubt_proto PRIVATE -w)
set_target_properties(redoubt_proto PROPERTIES UNITY_BUILD OFF)  # Generated files reuse names.

get_target_property(headers redoubt_proto SOURCES)
list(FILTER headers INCLUDE REGEX "\\.pb\\.h$")
add_custom_target(redoubt_proto_headers DEPENDS ${headers})
