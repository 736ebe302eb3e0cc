find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)

cofactor_sources(sources support runtime ops autograd frontends compatibility manual)
add_executable(cofactor_tests ${sources})
target_include_directories(cofactor_tests PRIVATE .)
target_link_libraries(cofactor_tests PRIVATE cofactor Eigen3::Eigen hwy::hwy GTest::gmock_main rapidcheck)
target_compile_definitions(cofactor_tests PRIVATE "${COFACTOR_SIMD_TARGETS}")
# Tests take far longer to compile than to run.
target_compile_options(cofactor_tests PRIVATE -O0)
set_source_files_properties(support/reference.cc PROPERTIES
  COMPILE_OPTIONS "-O2;-fcx-limited-range" SKIP_PRECOMPILE_HEADERS ON)
target_precompile_headers(cofactor_tests PRIVATE
  ${PROJECT_SOURCE_DIR}/cmake/precompiled.h <gmock/gmock.h>)

if(TARGET cofactor_cuda)
  cofactor_sources(cuda_sources ops CUDA)
  target_sources(cofactor_tests PRIVATE ${cuda_sources})
  target_link_libraries(cofactor_tests PRIVATE CUDA::nvrtc CUDA::cudart_static)
  add_dependencies(cofactor_tests cofactor_cuda)
endif()

include(GoogleTest)
if(TARGET cofactor_cuda)
  # A program of its own, since the other must start where CUDA's libraries are missing.
  add_executable(generated_cuda_tests generated_cuda/compile_test.cc)
  target_include_directories(generated_cuda_tests PRIVATE .)
  target_link_libraries(generated_cuda_tests PRIVATE cofactor cofactor_cuda CUDA::toolkit GTest::gmock_main)
  target_link_options(generated_cuda_tests PRIVATE LINKER:-rpath-link,${CUDAToolkit_LIBRARY_DIR})
  gtest_discover_tests(generated_cuda_tests DISCOVERY_TIMEOUT 60)
endif()

# Tests find the lane templates and the examples relative to the source tree.
gtest_discover_tests(cofactor_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} DISCOVERY_TIMEOUT 60)
set(pytest_options --quiet -rs --bin=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
if(COFACTOR_SANITIZE)
  list(APPEND pytest_options --sanitized)
endif()
add_test(NAME command COMMAND Python::Interpreter -m pytest tests ${pytest_options}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(command PROPERTIES TIMEOUT 5400 COST 1000)

if(COFACTOR_SANITIZE MATCHES fuzzer OR COFACTOR_LINT)
  add_subdirectory(fuzz)
endif()
