cmake_minimum_required(VERSION 3.28)
project(cofactor VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/settings.cmake)
include(cmake/layers.cmake)

# Each layer sees the headers of those before it, and no others.
cofactor_layer(runtime
  PUBLIC absl::status absl::statusor absl::strings absl::inlined_vector
  PRIVATE absl::flat_hash_map absl::flat_hash_set Eigen3::Eigen LAPACK::LAPACK Threads::Threads
          ${CMAKE_DL_LIBS})
cofactor_layer(ops PUBLIC cofactor_runtime PRIVATE absl::absl_check hwy::hwy)
cofactor_layer(autograd PUBLIC cofactor_ops)

# In a unity build, GCC takes these for headers, and warns of their anonymous namespaces.
set_source_files_properties(runtime/cpu/lapack.cc ops/linalg/decomposition/cuda/library.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_path(XBYAK_HEADERS xbyak/xbyak.h REQUIRED)
else()
  cofactor_sources(x86_sources ops/fusion/cpu/x86)
  set_source_files_properties(${x86_sources} PROPERTIES HEADER_FILE_ONLY ON)
endif()
# xbyak's macros should reach no other file.
set_source_files_properties(ops/fusion/cpu/x86/machine_code.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Highway compiles these files once for each target, by including them again.
set(simd_sources
  ops/elementwise/cpu/activations.cc ops/matmul/cpu/panels.cc ops/matmul/cpu/small.cc
  ops/nn/cpu/rows.cc ops/fusion/cpu/interpreter.cc
  ops/lanes/bulk.cc ops/linalg/elimination/cpu/inverse_blocked.cc ops/linalg/decomposition/cpu/small.cc
  ops/linalg/decomposition/cpu/tiny.cc ops/linalg/elimination/cpu/lu_tiny.cc ops/linalg/elimination/cpu/lu_small.cc
  ops/linalg/elimination/cpu/inverse_panels.cc ops/nn/cpu/convolution.cc ops/nn/cpu/sampling.cc)
set_source_files_properties(${simd_sources} PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS "${COFACTOR_SIMD_TARGETS}" COMPILE_OPTIONS "${COFACTOR_SIMD_OPTIONS}")
# GCC would not unroll the elimination of even a 3×3 matrix.
set_property(SOURCE ops/linalg/elimination/cpu/lu_tiny.cc APPEND PROPERTY COMPILE_OPTIONS
  "$<$<CXX_COMPILER_ID:GNU>:--param=max-completely-peeled-insns=4000;--param=max-peel-branches=2000>")
# The compiler vectorises these.
set_source_files_properties(
  ops/elementwise/cpu/broadcast.cc ops/elementwise/cpu/kernels.cc ops/reduce/cpu/kernels.cc
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS
  "-fwrapv;-fno-trapping-math;-fno-math-errno;$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>")

target_include_directories(cofactor_ops SYSTEM PRIVATE ${DUCC_SOURCES} ${XBYAK_HEADERS})
set_source_files_properties(ops/signal/cpu/kernels.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

cofactor_embed_routines(${PROJECT_BINARY_DIR}/embedded_routines.cc)
add_library(cofactor SHARED library/default_registry.cc ${PROJECT_BINARY_DIR}/embedded_routines.cc)
add_library(cofactor::cofactor ALIAS cofactor)
if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
  target_precompile_headers(cofactor REUSE_FROM cofactor_runtime)
endif()
target_link_libraries(cofactor
  PUBLIC "$<BUILD_INTERFACE:absl::status;absl::statusor;absl::strings>"
  PRIVATE cofactor_runtime cofactor_ops cofactor_autograd)
cofactor_expose(cofactor public library/cofactor.h frontends/c/c_api.h runtime ops autograd frontends)
cofactor_hide_foreign_symbols(cofactor)
target_compile_features(cofactor PUBLIC cxx_std_20)

if(COFACTOR_KERNELS_ONLY)
  enable_testing()
  add_subdirectory(tests/arm)
  return()
endif()

find_package(libzip REQUIRED)
find_package(ONNX REQUIRED)
find_path(DLPACK_HEADERS dlpack/dlpack.h REQUIRED)
cofactor_layer(frontends PUBLIC cofactor_autograd PRIVATE libzip::zip)
target_include_directories(cofactor_frontends SYSTEM PRIVATE ${DLPACK_HEADERS})

# protobuf's headers are slow to compile, so the ONNX frontend precompiles them for itself.
cofactor_sources(onnx_sources frontends/onnx)
add_library(cofactor_onnx OBJECT ${onnx_sources})
target_link_libraries(cofactor_onnx
  PRIVATE cofactor_frontends ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
target_precompile_headers(cofactor_onnx PRIVATE cmake/precompiled.h <onnx/onnx_pb.h>)
if(COFACTOR_SANITIZE MATCHES thread)  # which changes the layout of protobuf's messages
  target_compile_options(cofactor_onnx PRIVATE -fno-sanitize=thread)
endif()
target_link_libraries(cofactor PRIVATE cofactor_frontends cofactor_onnx)

# A program must link to the libstdc++ that lies among the dependencies, which may be newer than its
# compiler's. And conda's linker looks for the dependencies of a library only inside its sysroot.
get_target_property(onnx_library ONNX::onnx LOCATION)
cmake_path(GET onnx_library PARENT_PATH dependency_folder)
target_link_options(cofactor INTERFACE
  "$<BUILD_INTERFACE:-L${dependency_folder};LINKER:-rpath-link,${dependency_folder}>")

# ONNX Runtime loads this library and hands it its API, so it does not link to ONNX Runtime. It is
# never unloaded, since Cofactor's threads outlive a session.
find_path(ONNXRUNTIME_HEADERS onnxruntime_c_api.h REQUIRED
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
cofactor_sources(onnxruntime_sources frontends/onnxruntime)
add_library(cofactor_onnxruntime MODULE ${onnxruntime_sources})
target_include_directories(cofactor_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(cofactor_onnxruntime PRIVATE cofactor)
target_link_options(cofactor_onnxruntime PRIVATE LINKER:-z,nodelete)
cofactor_hide_foreign_symbols(cofactor_onnxruntime)

if(COFACTOR_CUDA AND CMAKE_CUDA_COMPILER)
  cofactor_sources(cuda_sources runtime ops CUDA)
  cofactor_embed_headers(${PROJECT_BINARY_DIR}/embedded_headers.cc
    ops/fusion/cuda/prelude.h ops/elementwise/functions.h ops/elementwise/complex_functions.h
    ops/lanes/complex-inl.h ops/lanes/lane-inl.h runtime/kernel/failure.h runtime/kernel/portable.h runtime/kernel/scramble.h
    ops/fusion/cuda/block_prelude.h ops/matmul/cuda/block_product.cuh
    ops/linalg/elimination/cuda/group_task.cuh ops/linalg/elimination/cuda/lane_rows.cuh
    ops/linalg/elimination/cuda/largest.cuh ops/linalg/info.h ops/linalg/elimination/lanes/determinant-inl.h
    ops/linalg/elimination/lu_problem.h runtime/cuda/warp.cuh runtime/kernel/strided.h)
  if(NOT COFACTOR_LINT)  # each of these takes so long that they should compile side by side
    set(device_sources ${cuda_sources})
    list(FILTER device_sources INCLUDE REGEX "\\.cu$")
    set_source_files_properties(${device_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
  add_library(cofactor_cuda SHARED
    library/cuda_plugin.cc ${cuda_sources} ${PROJECT_BINARY_DIR}/embedded_headers.cc)
  target_link_libraries(cofactor_cuda
    PRIVATE cofactor absl::flat_hash_map CUDA::cublas CUDA::cufft CUDA::cusolver CUDA::nvrtc)
  target_precompile_headers(cofactor_cuda PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${PROJECT_SOURCE_DIR}/cmake/precompiled.h>")
  cofactor_hide_foreign_symbols(cofactor_cuda)
endif()

add_subdirectory(tools)
include(cmake/install.cmake)
if(COFACTOR_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  if(NOT COFACTOR_SANITIZE)
    add_subdirectory(frontends/python)
  endif()
  add_subdirectory(tests)
endif()
