# Also a project of its own, which uses an installed Cofactor.
cmake_minimum_required(VERSION 3.21)
project(cofactor_examples LANGUAGES C CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(cofactor 0.1 REQUIRED)
  find_package(Eigen3 REQUIRED)
endif()

foreach(example inverse_gradient custom_operator kalman_noise)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE cofactor::cofactor Eigen3::Eigen)
endforeach()

add_executable(from_c from_c.c)
target_link_libraries(from_c PRIVATE cofactor::cofactor)
