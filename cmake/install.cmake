# What `cmake --install` gives: the libraries, the command, the headers and a CMake package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(installed cofactor command)
if(TARGET cofactor_cuda)
  list(APPEND installed cofactor_cuda)
endif()
# The dependencies stay where the build found them. A search path that CMake had to rewrite when
# installing would be padded with empty entries, which mean the current folder.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(${installed} PROPERTIES
  INSTALL_RPATH "$ORIGIN/${bin_to_lib};$ORIGIN/../lib;${dependency_folder}"
  INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS ${installed} EXPORT cofactor
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

install(FILES library/cofactor.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/cofactor)
cofactor_headers_reached_by(public_headers library/cofactor.h)
foreach(header IN LISTS public_headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/cofactor/${folder})
endforeach()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/cofactor)
install(EXPORT cofactor NAMESPACE cofactor:: FILE cofactor-targets.cmake
  DESTINATION ${package_folder})
configure_file(cmake/cofactor-config.cmake.in cofactor-config.cmake @ONLY)
write_basic_package_version_file(cofactor-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/cofactor-config.cmake
  ${PROJECT_BINARY_DIR}/cofactor-config-version.cmake DESTINATION ${package_folder})
