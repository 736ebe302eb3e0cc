# The extension module. In the main build it completes an importable package in build/python. For a
# wheel, scikit-build-core builds this folder alone, against an installed Cofactor.
cmake_minimum_required(VERSION 3.28)
project(cofactor_python LANGUAGES CXX)

if(SKBUILD)
  find_package(cofactor REQUIRED)
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy
  ${SKBUILD_SABI_COMPONENT})
find_package(nanobind REQUIRED HINTS ${Python_SITELIB})
# XLA's FFI is only headers: the folder jaxlib/include of the wheel that cmake/headers.txt names.
find_path(XLA_HEADERS xla/ffi/api/ffi.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cc)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN cofactor ${sources})
target_link_libraries(_core PRIVATE cofactor::cofactor)
target_include_directories(_core SYSTEM PRIVATE ${XLA_HEADERS} ${Python_NumPy_INCLUDE_DIRS})
target_compile_definitions(_core PRIVATE COFACTOR_VERSION="${cofactor_VERSION}")
# The headers take longer to compile than the sources.
set_target_properties(_core PROPERTIES UNITY_BUILD ON CXX_SCAN_FOR_MODULES OFF)
if(COFACTOR_LINT)
  set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

if(SKBUILD)
  target_link_options(_core PRIVATE LINKER:--as-needed)
  set_target_properties(_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _core DESTINATION cofactor)
  install(IMPORTED_RUNTIME_ARTIFACTS cofactor::cofactor cofactor::command DESTINATION cofactor/lib)
  install(FILES ${cofactor_LIBRARY_DIR}/libcofactor_onnxruntime.so DESTINATION cofactor/lib)
  install(FILES ${cofactor_LIBRARY_DIR}/libcofactor_cuda.so DESTINATION cofactor/lib OPTIONAL)
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${Python_EXECUTABLE}\"
    \"${PROJECT_SOURCE_DIR}/packaging/bundle.py\" \"\${CMAKE_INSTALL_PREFIX}/cofactor\"
    \"${cofactor_LIBRARY_DIR}/cofactor\" \"${CMAKE_NM}\" \"${CMAKE_STRIP}\")")
else()
  set(package ${cofactor_BINARY_DIR}/python/cofactor)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(CREATE_LINK ${cofactor_BINARY_DIR}/lib ${package}/lib SYMBOLIC)
  add_dependencies(_core cofactor_onnxruntime)
  # So that torch.compile finds the backend, as it does through pyproject.toml in a wheel.
  file(WRITE ${package}-0.dist-info/METADATA "Name: cofactor\nVersion: ${cofactor_VERSION}\n")
  file(WRITE ${package}-0.dist-info/entry_points.txt
    "[torch_dynamo_backends]\ncofactor = cofactor.torch.backend:compile_graph\n")
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/cofactor cofactor/*)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/cofactor/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()
