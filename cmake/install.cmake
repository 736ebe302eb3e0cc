# What `cmake --install` gives: the libraries with all that they load, the command, the headers, and
# packages for CMake and pkg-config. The component "cpu" is all but the CUDA library.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME cpu)

set(installed cofactor cofactor_onnxruntime command)
if(TARGET cofactor_cuda)
  list(APPEND installed cofactor_cuda)
  cmake_path(GET CUDA_cublas_LIBRARY PARENT_PATH cuda_folder)
  install(TARGETS cofactor_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
endif()
install(TARGETS command)
install(TARGETS cofactor cofactor_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

# A search path that CMake had to rewrite when installing would be padded with empty entries, which
# mean the current folder. So the build has the longer one, and install_dependencies.cmake cuts it.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(${installed} PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib;${dependency_folder};$ORIGIN/${bin_to_lib}/cofactor"
  INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
configure_file(cmake/install_dependencies.cmake.in install_dependencies.cmake @ONLY)
install(CODE "include(\"${PROJECT_BINARY_DIR}/install_dependencies.cmake\")" ALL_COMPONENTS)

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/cofactor)
install(FILES library/cofactor.h frontends/c/c_api.h DESTINATION ${headers})
cofactor_headers_reached_by(public_headers library/cofactor.h)
foreach(header IN LISTS public_headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${headers}/${folder})
endforeach()
# Abseil's types are in the C++ interface, and it has no stable ABI.
get_target_property(abseil_headers absl::status INTERFACE_INCLUDE_DIRECTORIES)
install(DIRECTORY ${abseil_headers}/absl DESTINATION ${headers}/dependencies)

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH lib_to_bin ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
configure_file(cmake/cofactor.pc.in cofactor.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/cofactor.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
configure_file(cmake/cofactor-config.cmake.in cofactor-config.cmake @ONLY)
write_basic_package_version_file(cofactor-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/cofactor-config.cmake
  ${PROJECT_BINARY_DIR}/cofactor-config-version.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/cofactor)
