foreach(reader onnx npy npz literal)
  add_executable(${reader}_fuzzer ${reader}_fuzzer.cc)
  target_link_libraries(${reader}_fuzzer PRIVATE cofactor)
  target_link_options(${reader}_fuzzer PRIVATE -fsanitize=fuzzer)
endforeach()

target_sources(onnx_fuzzer PRIVATE onnx_mutator.cc)
target_link_libraries(onnx_fuzzer PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

set(command ${PROJECT_SOURCE_DIR}/tools/command)
target_sources(literal_fuzzer PRIVATE ${command}/parse_literal.cc ${command}/format_tensor.cc)
target_include_directories(literal_fuzzer PRIVATE ${command})
