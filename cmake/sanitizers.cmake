# For the presets asan and tsan, which use Clang. The dependencies are not instrumented.

set(COFACTOR_SANITIZE "" CACHE STRING "The argument of -fsanitize, or empty")

if(COFACTOR_SANITIZE)
  # The dependencies were built by GCC, which mangles some of Abseil's templates the old way.
  add_compile_options(-fsanitize=${COFACTOR_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer -gline-tables-only -fclang-abi-compat=17)
  add_link_options(-fsanitize=${COFACTOR_SANITIZE})
  # Abseil's hash tables would otherwise change their layout.
  add_compile_definitions(NDEBUG_SANITIZER)
  # Instrumented kernels are slow to compile, so only the widest that this machine runs.
  add_compile_options(-march=native)
  list(APPEND COFACTOR_SIMD_TARGETS HWY_COMPILE_ONLY_STATIC)
  set(COFACTOR_SIMD_OPTIONS -fno-unroll-loops -fno-sanitize=fuzzer-no-link)
endif()
