find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)

include(GoogleTest)
include(support/support.cmake)

cofactor_sources(sources runtime ops autograd frontends compatibility manual)
cofactor_test_program(cofactor_tests ${sources})
target_link_libraries(cofactor_tests PRIVATE Eigen3::Eigen rapidcheck)

if(NOT COFACTOR_SANITIZE)  # which has a malloc of its own
  cofactor_test_program(real_time_tests real_time/real_time_test.cc)
  gtest_discover_tests(real_time_tests DISCOVERY_TIMEOUT 60)
endif()

if(TARGET cofactor_cuda)
  cofactor_sources(cuda_sources ops CUDA)
  target_sources(cofactor_tests PRIVATE ${cuda_sources})
  target_link_libraries(cofactor_tests PRIVATE CUDA::nvrtc CUDA::cudart_static)
  add_dependencies(cofactor_tests cofactor_cuda)
endif()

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
