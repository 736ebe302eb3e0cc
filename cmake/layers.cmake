# How folders become targets.

# cofactor_sources(VARIABLE FOLDER... [CUDA]): the sources under the folders that belong to
# libcofactor, or with CUDA those in folders named cuda.
function(cofactor_sources variable)
  cmake_parse_arguments(PARSE_ARGV 1 arg CUDA "" "")
  set(sources)
  foreach(folder IN LISTS arg_UNPARSED_ARGUMENTS)
    file(GLOB_RECURSE found CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
      ${folder}/*.cc ${folder}/*.cu)
    list(APPEND sources ${found})
  endforeach()
  if(arg_CUDA)
    list(FILTER sources INCLUDE REGEX "(^|/)cuda/")
  else()
    list(FILTER sources EXCLUDE REGEX "(^|/)cuda/")
  endif()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# cofactor_expose(TARGET NAME PATH...): lets the target and its users include each path of the source
# tree as "cofactor/<its name>". The tree itself is on no include path.
function(cofactor_expose target name)
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${root}/cofactor)
  foreach(path IN LISTS ARGN)
    cmake_path(GET path FILENAME link)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${path} ${root}/cofactor/${link} SYMBOLIC)
  endforeach()
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()

# cofactor_layer(FOLDER LINK_ARGUMENT...): the object library cofactor_<FOLDER>.
function(cofactor_layer folder)
  cofactor_sources(sources ${folder})
  list(FILTER sources EXCLUDE REGEX "/(onnx|onnxruntime|python)/")
  add_library(cofactor_${folder} OBJECT ${sources})
  target_link_libraries(cofactor_${folder} ${ARGN})
  if(folder STREQUAL runtime)
    target_precompile_headers(cofactor_runtime PRIVATE cmake/precompiled.h)
  elseif(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(cofactor_${folder} REUSE_FROM cofactor_runtime)
  endif()
  cofactor_expose(cofactor_${folder} ${folder} ${folder})
endfunction()

# cofactor_headers_reached_by(VARIABLE HEADER): all of ours that it includes, directly or not.
function(cofactor_headers_reached_by variable pending)
  set(reached)
  while(pending)
    list(POP_FRONT pending header)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
    file(STRINGS ${header} included REGEX "^#include \"cofactor/")
    list(TRANSFORM included REPLACE "^#include \"cofactor/([^\"]+)\".*" "\\1")
    list(REMOVE_ITEM included ${reached} "")
    list(APPEND reached ${included})
    list(APPEND pending ${included})
  endwhile()
  set(${variable} ${reached} PARENT_SCOPE)
endfunction()

function(cofactor_hide_foreign_symbols target)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/library/exports.map)
  if(NOT COFACTOR_SANITIZE)  # whose runtime is in the program
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# cofactor_embed_routines(OUTPUT): writes the source of c::RoutineFiles().
function(cofactor_embed_routines output)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ops/*.c.in)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(file IN LISTS files)
    file(READ ${file} text)
    string(APPEND entries "R\"routines(${text})routines\",\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "cofactor/ops/fusion/c/routines.h"

std::span<const std::string_view> cofactor::c::RoutineFiles() {
  static constexpr std::string_view kFiles[] = {@entries@};  // NOLINT
  return kFiles;
}
]])
endfunction()

# cofactor_embed_headers(OUTPUT HEADER...): writes the source of fusion::EmbeddedHeaders().
function(cofactor_embed_headers output)
  foreach(header IN LISTS ARGN)
    file(READ ${header} text)
    string(APPEND entries "{\"cofactor/${header}\", R\"header(${text})header\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  endforeach()
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "cofactor/ops/fusion/cuda/compile.h"

std::span<const cofactor::fusion::EmbeddedHeader> cofactor::fusion::EmbeddedHeaders() {
  static constexpr EmbeddedHeader kHeaders[] = {@entries@};  // NOLINT
  return kHeaders;
}
]])
endfunction()
