#include "cofactor/runtime/kernel/provider.h"

#include <dlfcn.h>

#include <filesystem>
#include <map>
#include <mutex>

#include "absl/base/no_destructor.h"
#include "cofactor/runtime/tensor/limits.h"

namespace cofactor {
namespace {

std::atomic<size_t> memory_limit = 0;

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

void SetMemoryLimit(size_t bytes) { memory_limit = bytes; }

absl::StatusOr<std::shared_ptr<void>> Provider::Allocate(size_t bytes) {
  const auto refuse = [&](const auto&... why) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "out of memory: cannot allocate ", bytes, " bytes on ", device().ToString(), ": ", why...));
  };
  const size_t chosen = memory_limit;
  const size_t limit = chosen > 0 ? chosen : installed_bytes();
  size_t held = held_bytes_;
  do {
    if (bytes > limit - std::min(held, limit))
      return refuse("the limit is ", limit, ", of which ", held, " are in use");
  } while (!held_bytes_.compare_exchange_weak(held, held + bytes));
  const absl::StatusOr<void*> memory = Acquire(bytes);
  if (!memory.ok()) {
    held_bytes_ -= bytes;
    return absl::IsResourceExhausted(memory.status()) ? refuse(memory.status().message())
                                                      : memory.status();
  }
  return std::shared_ptr<void>(*memory, [this, bytes](void* owned) {
    Release(owned, bytes);
    held_bytes_ -= bytes;
  });
}

absl::Status LoadCudaKernels() { return LoadedCudaPlugin().status(); }

absl::StatusOr<Provider*> ProviderFor(Device device) {
  if (device.is_cpu()) return &CpuProvider();
  COFACTOR_ASSIGN_OR_RETURN(const CudaPlugin* plugin, LoadedCudaPlugin());
  static std::mutex mutex;
  static absl::NoDestructor<std::map<int, std::unique_ptr<Provider>>> gpus;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Provider>& gpu = (*gpus)[device.index];
  if (!gpu) {
    COFACTOR_ASSIGN_OR_RETURN(gpu, plugin->new_provider(device.index));
  }
  return gpu.get();
}

}  // namespace cofactor
