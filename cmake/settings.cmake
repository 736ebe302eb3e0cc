# Options, compilers and dependencies.

option(COFACTOR_CUDA "Build the CUDA provider if nvcc is found" ON)
option(COFACTOR_BUILD_TESTS "Build the tests, the examples and the Python module"
  ${PROJECT_IS_TOP_LEVEL})
option(COFACTOR_KERNELS_ONLY "Build only what tests/arm needs, which reads no files" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
# GCC's maybe-uninitialized warning fires inside Abseil's InlinedVector.
set(cxx_options -Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")
add_link_options(LINKER:--as-needed)

# AVX-512, AVX2 and the platform's baseline. The lane templates keep vectors in arrays, which rules
# out the targets whose vectors have no size at compile time.
set(COFACTOR_SIMD_TARGETS
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128))")
set(COFACTOR_SIMD_OPTIONS -O3)

include(cmake/sanitizers.cmake)

find_package(absl REQUIRED)
find_package(Eigen3 REQUIRED)
find_package(hwy REQUIRED)
find_package(LAPACK REQUIRED)
find_package(Threads REQUIRED)
# DUCC's FFT comes as sources: the folder src/ of the package that cmake/sources.txt names.
find_path(DUCC_SOURCES ducc0/fft/fftnd_impl.h PATH_SUFFIXES ducc REQUIRED)

if(COFACTOR_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()

if(COFACTOR_CUDA AND CMAKE_CUDA_COMPILER)
  # One architecture and its PTX: that of this machine's GPU, or else Hopper.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
      OUTPUT_VARIABLE capability ERROR_QUIET)
    set(CMAKE_CUDA_ARCHITECTURES 90)
    if(capability MATCHES "^([0-9]+)\\.([0-9])")
      set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
    endif()
  endif()
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  set(CMAKE_CUDA_STANDARD 20)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
endif()
