# The tests of the lane kernels and of the interpreter, for `./dev test-arm`.
set(INSTALL_GTEST OFF)
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
set_target_properties(gtest gmock gmock_main PROPERTIES COMPILE_OPTIONS -O0)
include(../support/support.cmake)

cofactor_test_program(arm_tests
  ${PROJECT_SOURCE_DIR}/frontends/files.cc
  ../ops/complex_test.cc ../ops/fused_loops_test.cc ../ops/item_rule_test.cc ../ops/kernels_test.cc
  ../ops/ordinary_test.cc ../ops/short_axes_test.cc ../ops/linalg/cholesky_test.cc
  ../ops/linalg/decomposition_cases_test.cc ../ops/linalg/decomposition_test.cc
  ../ops/linalg/failure_test.cc ../ops/linalg/residual_test.cc)
target_compile_definitions(arm_tests PRIVATE COFACTOR_EMULATED)
include(GoogleTest)
# Large matrices go to OpenBLAS, and would take many minutes each.
gtest_discover_tests(arm_tests TEST_FILTER "*NEON*-*Large*:*Lapack/*:*AnyLastBlock*"
  DISCOVERY_TIMEOUT 60)
