# Gives `target` a folder of its own on the include path, through which only `folder` is reached.
function(link_headers target folder result)
  cmake_path(GET folder PARENT_PATH top)
  set(headers ${PROJECT_BINARY_DIR}/headers/${target})
  file(MAKE_DIRECTORY ${headers}/${top})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${headers}/${folder} SYMBOLIC)
  set(${result} ${headers} PARENT_SCOPE)
endfunction()

# Makes the library redoubt_<top>_<folder> from a second-level folder, such as shared/log. Its headers are
# reached through a link that only its users have on their include path, and it may use only folders that were
# declared before it. So an include against the layering does not compile, and neither does a cycle.
#
# redoubt_<top> stands for all the folders under one. A unity build, which clang-tidy uses to read the
# libraries' headers less often, compiles the sources there.
function(redoubt_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;PUBLIC;PRIVATE")
  string(REPLACE "/" "_" target redoubt_${folder})
  cmake_path(GET folder PARENT_PATH top)
  foreach(used ${arg_USES})
    string(REPLACE "/" "_" used_target redoubt_${used})
    if(NOT TARGET ${used_target})
      message(FATAL_ERROR "${folder} uses ${used}, which must be declared first")
    endif()
    list(APPEND arg_PUBLIC ${used_target})
  endforeach()

  link_headers(${target} ${folder} headers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cc)
  if(CMAKE_UNITY_BUILD)
    if(NOT TARGET redoubt_${top})
      add_library(redoubt_${top} STATIC)
    endif()
    add_library(${target} INTERFACE)
    target_include_directories(${target} INTERFACE ${headers})
    target_link_libraries(${target} INTERFACE ${arg_PUBLIC})
    target_sources(redoubt_${top} PRIVATE ${sources})
    target_link_libraries(redoubt_${top} PUBLIC ${target} PRIVATE ${arg_PRIVATE})
  else()
    if(NOT TARGET redoubt_${top})
      add_library(redoubt_${top} INTERFACE)
    endif()
    add_library(${target} STATIC ${sources})
    target_include_directories(${target} PUBLIC ${headers})
    target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
    target_link_libraries(redoubt_${top} INTERFACE ${target})
  endif()
endfunction()
