# Builds for 64-bit Arm with the environments that `./dev test-arm` makes, and runs under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
cmake_path(SET made NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../.dev)
set(triple aarch64-conda-linux-gnu)
set(CMAKE_C_COMPILER ${made}/arm-compiler/bin/${triple}-cc)
set(CMAKE_CXX_COMPILER ${made}/arm-compiler/bin/${triple}-c++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${made}/arm-compiler/${triple}/sysroot)

# Eigen and DUCC are only headers, and come from the ordinary environment.
set(libraries ${made}/arm-libraries)
set(CMAKE_PREFIX_PATH ${libraries})
foreach(kind EXE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT
    "-L${libraries}/lib -Wl,-rpath-link,${libraries}/lib -Wl,-rpath,${libraries}/lib")
endforeach()
