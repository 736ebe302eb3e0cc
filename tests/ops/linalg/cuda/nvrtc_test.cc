// The lane templates must compile without a standard library, as kernels made at run time do.
#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include <fstream>
#include <sstream>

#include "support/device_test.h"

namespace cofactor::testing {
namespace {

constexpr const char* kSource = R"(
#include "cofactor/ops/linalg/elimination/lanes/lu_task-inl.h"

template <cofactor::LuTask kTask>
__device__ void Run(float* a, float* b) {
  float scratch[6];
  cofactor::scalar::RunLuTask<kTask, float>({2, 2, 2, {a, 2}, {b, 2}, scratch, scratch + 2, scratch + 4}, {});
}

extern "C" __global__ void InvertAndTakeCofactors(float* a, float* cofactors) {
  float copy[4] = {a[0], a[1], a[2], a[3]};
  Run<cofactor::LuTask::kCofactor>(copy, cofactors);
  Run<cofactor::LuTask::kInverse>(a, nullptr);
}
)";

// PTX, or the compiler's log.
absl::StatusOr<std::string> CompileWithNvrtc() {
  std::vector<std::string> names;
  std::vector<std::string> texts;
  for (const char* folder : {"runtime", "ops/lanes", "ops/linalg"}) {
    for (const auto& file : std::filesystem::recursive_directory_iterator(folder)) {
      if (file.path().extension() != ".h") continue;
      names.push_back("cofactor/" + file.path().string());
      texts.push_back((std::ostringstream() << std::ifstream(file.path()).rdbuf()).str());
    }
  }
  const auto pointers = [](const std::vector<std::string>& strings) {
    std::vector<const char*> result(strings.size());
    std::ranges::transform(strings, result.begin(), &std::string::c_str);
    return result;
  };
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, kSource, "test.cu", static_cast<int>(names.size()),
                     pointers(texts).data(), pointers(names).data());
  const std::array options = {"--std=c++20", "--device-as-default-execution-space"};
  const bool compiled =
      nvrtcCompileProgram(program, options.size(), options.data()) == NVRTC_SUCCESS;
  size_t size = 0;
  (compiled ? nvrtcGetPTXSize : nvrtcGetProgramLogSize)(program, &size);
  std::string text(size, '\0');
  (compiled ? nvrtcGetPTX : nvrtcGetProgramLog)(program, text.data());
  nvrtcDestroyProgram(&program);
  if (!compiled) return Invalid(text);
  return text;
}

TEST(Nvrtc, CompilesTheLaneTemplates) {
  EXPECT_THAT(Must(CompileWithNvrtc()), ::testing::HasSubstr(".entry InvertAndTakeCofactors"));
}

class NvrtcKernel : public DeviceTest {};

TEST_P(NvrtcKernel, GivesTheRightValues) {
  const Tensor a = Must(Make({2, 2}, {1, 4, 2, 3}, kFloat32).To({DeviceKind::kCuda}));
  const Tensor cofactors = Must(a.Clone(a.device()));
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  ASSERT_EQ(cudaLibraryLoadData(&library, Must(CompileWithNvrtc()).c_str(), nullptr, nullptr, 0,
                                nullptr, nullptr, 0),
            cudaSuccess);
  ASSERT_EQ(cudaLibraryGetKernel(&kernel, library, "InvertAndTakeCofactors"), cudaSuccess);
  std::array pointers = {a.data(), cofactors.data()};
  std::array<void*, 2> arguments = {static_cast<void*>(pointers.data()),
                                    static_cast<void*>(pointers.data() + 1)};
  ASSERT_EQ(cudaLaunchKernel(kernel, 1, 1, arguments.data(), 0, nullptr), cudaSuccess);
  ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_THAT(a, Holds({2, 2}, {-0.6, 0.8, 0.4, -0.2}, 1e-6));
  EXPECT_THAT(cofactors, Holds({2, 2}, {3, -2, -4, 1}, 1e-6));
  cudaLibraryUnload(library);
}

COFACTOR_TEST_ON(NvrtcKernel, ::testing::Values("cuda"));

}  // namespace
}  // namespace cofactor::testing
