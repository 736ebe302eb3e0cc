# cofactor_test_program(NAME SOURCE...): a program of tests, with what they all share.
cofactor_sources(sources ${CMAKE_CURRENT_LIST_DIR})
add_library(test_support OBJECT ${sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_LIST_DIR}/..)
target_link_libraries(test_support PUBLIC cofactor hwy::hwy GTest::gmock_main)
target_compile_definitions(test_support PUBLIC
  "${COFACTOR_SIMD_TARGETS}" COFACTOR_C_COMPILER="${CMAKE_C_COMPILER}")
# Tests take far longer to compile than to run.
target_compile_options(test_support PUBLIC -O0)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/reference.cc PROPERTIES
  COMPILE_OPTIONS "-O2;-fcx-limited-range" SKIP_PRECOMPILE_HEADERS ON)
set(test_headers ${PROJECT_SOURCE_DIR}/cmake/precompiled.h <gmock/gmock.h>)
target_precompile_headers(test_support PUBLIC ${test_headers})

function(cofactor_test_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_support)
endfunction()
