#include "cofactor/ops/fusion/cuda/compile.h"

#include <nvrtc.h>

#include <list>
#include <mutex>
#include <semaphore>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "cofactor/runtime/cpu/process_limits.h"
#include "cofactor/runtime/cuda/stream.h"

namespace cofactor::fusion {
namespace {

absl::StatusOr<std::string> ArchitectureOption(int device_index) {
  int major = 0;
  int minor = 0;
  COFACTOR_RETURN_IF_ERROR(
      cuda::Check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device_index)));
  COFACTOR_RETURN_IF_ERROR(
      cuda::Check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device_index)));
  return absl::StrCat("--gpu-architecture=sm_", major, minor);
}

std::string CacheKey(const std::string& source, const std::string& architecture) {
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  std::string key = absl::StrCat(major, ".", minor, architecture, source);
  for (const EmbeddedHeader& header : EmbeddedHeaders()) key += header.text;
  return key;
}

absl::StatusOr<SharedKernel> Load(const std::string& source, int device_index) {
  // A large kernel takes hundreds of megabytes to compile.
  static std::counting_semaphore<> compilers(std::min(AvailableCpus(), 8));
  compilers.acquire();
  const absl::Cleanup release = [] { compilers.release(); };
  COFACTOR_ASSIGN_OR_RETURN(const std::string architecture, ArchitectureOption(device_index));
  const std::string key = CacheKey(source, architecture);
  std::optional<std::string> binary = ReadCachedBinary(key);
  if (!binary) {
    COFACTOR_ASSIGN_OR_RETURN(binary, CompileToBinary(source, architecture));
    WriteCachedBinary(key, *binary);
  }
  const cuda::DeviceScope scope(device_index);
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  COFACTOR_RETURN_IF_ERROR(cuda::Check(
      cudaLibraryLoadData(&library, binary->data(), nullptr, nullptr, 0, nullptr, nullptr, 0)));
  const std::shared_ptr<CUlib_st> loaded(library, [device_index](cudaLibrary_t unused) {
    const cuda::DeviceScope own(device_index);
    cuda::QueuedWork::AwaitAll(device_index);
    cudaLibraryUnload(unused);
  });
  COFACTOR_RETURN_IF_ERROR(cuda::Check(cudaLibraryGetKernel(&kernel, library, "Fused")));
  int shared_bytes = 0;
  COFACTOR_RETURN_IF_ERROR(cuda::Check(cudaDeviceGetAttribute(
      &shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device_index)));
  COFACTOR_RETURN_IF_ERROR(cuda::Check(cudaKernelSetAttributeForDevice(
      kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes, device_index)));
  return SharedKernel(loaded, kernel);
}

}  // namespace

absl::StatusOr<std::string> CompileToBinary(const std::string& source,
                                            const std::string& architecture) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const EmbeddedHeader& header : EmbeddedHeaders()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  const absl::Cleanup destroy = [&] { nvrtcDestroyProgram(&program); };
  nvrtcResult result =
      nvrtcCreateProgram(&program, source.c_str(), "fused.cu", static_cast<int>(names.size()),
                         texts.data(), names.data());
  const std::array options = {"--std=c++20", "--device-as-default-execution-space",
                              architecture.c_str()};
  if (result == NVRTC_SUCCESS)
    result = nvrtcCompileProgram(program, options.size(), options.data());
  const bool compiled = result == NVRTC_SUCCESS;
  size_t size = 0;
  (compiled ? nvrtcGetCUBINSize : nvrtcGetProgramLogSize)(program, &size);
  std::string output(size, '\0');
  (compiled ? nvrtcGetCUBIN : nvrtcGetProgramLog)(program, output.data());
  if (!compiled)
    return absl::InternalError(absl::StrCat(nvrtcGetErrorString(result), ": ", output.c_str()));
  return output;
}

FusedKernel::FusedKernel(const std::string& source, int device_index) {
  static std::mutex mutex;
  // Latest used first. One that drops out is unloaded when no plan has it either.
  constexpr size_t kMaxKept = 256;
  using Entry = std::pair<std::pair<int, std::string>, FutureKernel>;
  static absl::NoDestructor<std::list<Entry>> kept;
  const std::scoped_lock lock(mutex);
  const auto found = std::ranges::find(*kept, std::pair(device_index, source), &Entry::first);
  if (found != kept->end()) {
    kept->splice(kept->begin(), *kept, found);
  } else {
    if (kept->size() == kMaxKept) kept->pop_back();
    kept->push_front({{device_index, source}, {}});
  }
  FutureKernel& kernel = kept->front().second;
  const bool failed = kernel.valid() &&
                      kernel.wait_for(std::chrono::seconds(0)) == std::future_status::ready &&
                      !kernel.get().ok();
  if (!kernel.valid() || failed)
    kernel = std::async(std::launch::async, Load, source, device_index);
  kernel_ = kernel;
}

absl::Status FusedKernel::Launch(Index blocks, int threads, size_t shared_bytes,
                                 const Parameters& parameters, Stream& stream) const {
  const absl::StatusOr<SharedKernel>& kernel = kernel_.get();
  COFACTOR_RETURN_IF_ERROR(kernel.status());
  return cuda::Check(cudaLaunchKernel(kernel->get(), static_cast<unsigned>(blocks), threads,
                                      const_cast<void**>(parameters.data()), shared_bytes,
                                      cuda::NativeStream(stream)));
}

}  // namespace cofactor::fusion
