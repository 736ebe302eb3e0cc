find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

cofactor_sources(sources command)
add_executable(command ${sources})
set_target_properties(command PROPERTIES OUTPUT_NAME cofactor)
target_link_libraries(command PRIVATE cofactor CLI11::CLI11 nlohmann_json::nlohmann_json)
target_precompile_headers(command PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h)

target_compile_definitions(command PRIVATE COFACTOR_VERSION="${PROJECT_VERSION}")

# The command loads the CUDA library only when it is asked for a GPU, and can be built without it.
add_custom_target(command_with_cuda
  DEPENDS command cofactor_onnxruntime $<TARGET_NAME_IF_EXISTS:cofactor_cuda>)

add_subdirectory(benchmarks/rivals EXCLUDE_FROM_ALL)
