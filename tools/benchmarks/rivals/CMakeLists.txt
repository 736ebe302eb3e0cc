# What the benchmark calls beside Cofactor, compiled for this machine's processor.
set(CMAKE_UNITY_BUILD OFF)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O3;-march=native>")

add_library(eigen_batches MODULE eigen_batches.cc)
target_link_libraries(eigen_batches PRIVATE Eigen3::Eigen)

add_library(by_hand_cpu MODULE by_hand.cc)
target_compile_options(by_hand_cpu PRIVATE -fno-math-errno -fopenmp)
target_link_libraries(by_hand_cpu PRIVATE -fopenmp mvec)

add_executable(step_latency step_latency.cc eigen_step.cc)
target_link_libraries(step_latency PRIVATE cofactor absl::str_format Eigen3::Eigen ${CMAKE_DL_LIBS})

add_custom_target(rivals DEPENDS eigen_batches by_hand_cpu step_latency)
find_package(Ceres QUIET)
if(Ceres_FOUND)
  add_library(ceres_fits MODULE ceres_fits.cc)
  target_link_libraries(ceres_fits PRIVATE Ceres::ceres)
  add_dependencies(rivals ceres_fits)
endif()
if(TARGET cofactor_cuda)
  add_library(by_hand_cuda MODULE by_hand.cu)
  add_dependencies(rivals by_hand_cuda)
endif()
