#include "cofactor/runtime/provider.h"

#include <dlfcn.h>

#include <filesystem>
#include <map>

#include "absl/base/no_destructor.h"
#include "absl/synchronization/mutex.h"

namespace cofactor {
namespace {

absl::StatusOr<const CudaPlugin*> OpenCudaPlugin() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&OpenCudaPlugin), &self);
  const auto path = std::filesystem::path(self.dli_fname).replace_filename("libcofactor_cuda.so");
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    return absl::UnavailableError(
        "CUDA is not available: this build has no CUDA provider (build where nvcc is on the path)");
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = library != nullptr ? dlsym(library, "cofactor_cuda_plugin") : nullptr;
  if (symbol == nullptr) {
    return absl::UnavailableError(absl::StrCat("CUDA is not available: ", dlerror()));
  }
  const auto* plugin = static_cast<const CudaPlugin*>(symbol);
  plugin->register_kernels();
  return plugin;
}

const absl::StatusOr<const CudaPlugin*>& LoadedCudaPlugin() {
  static const absl::NoDestructor plugin(OpenCudaPlugin());
  return *plugin;
}

}  // namespace

absl::Status LoadCudaKernels() { return LoadedCudaPlugin().status(); }

absl::StatusOr<Provider*> ProviderFor(Device device) {
  if (device.is_cpu()) return &CpuProvider();
  COFACTOR_ASSIGN_OR_RETURN(const CudaPlugin* plugin, LoadedCudaPlugin());
  static absl::Mutex mutex(absl::kConstInit);
  static absl::NoDestructor<std::map<int, std::unique_ptr<Provider>>> gpus;
  const absl::MutexLock lock(mutex);
  std::unique_ptr<Provider>& gpu = (*gpus)[device.index];
  if (!gpu) {
    COFACTOR_ASSIGN_OR_RETURN(gpu, plugin->new_provider(device.index));
  }
  return gpu.get();
}

}  // namespace cofactor
