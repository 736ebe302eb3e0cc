foreach(example inverse_gradient custom_operator kalman_noise)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE cofactor::cofactor Eigen3::Eigen)
endforeach()
