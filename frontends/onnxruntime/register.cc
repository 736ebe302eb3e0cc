// The entry point of libcofactor_onnxruntime, and its operator in the terms of ONNX Runtime's C
// API.
#include "cofactor/frontends/onnx/parts.h"
#include "cofactor/frontends/onnxruntime/kernel.h"

namespace cofactor::onnxruntime {
namespace {

// The first with KernelContext_ParallelFor and with versions for an operator.
constexpr uint32_t kApiVersion = 17;

// Runs `work`, and turns its status or its exception into ONNX Runtime's status.
template <class Work>
OrtStatus* Guarded(const OrtApi& api, Work work) noexcept {
  try {
    const absl::Status status = work();
    if (status.ok()) return nullptr;
    return api.CreateStatus(ORT_FAIL, std::string(status.message()).c_str());
  } catch (const std::bad_alloc&) {
    return api.CreateStatus(ORT_FAIL, "out of memory");
  } catch (const std::exception& error) {
    return api.CreateStatus(ORT_RUNTIME_EXCEPTION, error.what());
  }
}

OrtStatus* CreateKernel(const OrtCustomOp* /*op*/, const OrtApi* api, const OrtKernelInfo* info,
                        void** kernel) {
  return Guarded(*api, [&] {
    COFACTOR_ASSIGN_OR_RETURN(auto created, PartKernel::Create(*api, *info));
    *kernel = created.release();
    return absl::OkStatus();
  });
}

OrtStatus* Compute(void* kernel, OrtKernelContext* context) {
  PartKernel& part = *static_cast<PartKernel*>(kernel);
  return Guarded(part.api(), [&] { return part.Run(*context); });
}

// Converts to any of the callbacks that describe an operator.
template <auto value>
constexpr auto kAlways = [](auto... /*ignored*/) { return value; };

// Its inputs and outputs are two lists, of any lengths and types.
constexpr OrtCustomOp kOperator = {
    .version = kApiVersion,
    .GetName = kAlways<+kPartOp>,
    .GetExecutionProviderType = kAlways<static_cast<const char*>(nullptr)>,  // the CPU
    .GetInputType = kAlways<ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED>,
    .GetInputTypeCount = kAlways<size_t{1}>,
    .GetOutputType = kAlways<ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED>,
    .GetOutputTypeCount = kAlways<size_t{1}>,
    .KernelDestroy = [](void* kernel) { delete static_cast<PartKernel*>(kernel); },
    .GetInputCharacteristic = kAlways<INPUT_OUTPUT_VARIADIC>,
    .GetOutputCharacteristic = kAlways<INPUT_OUTPUT_VARIADIC>,
    .GetInputMemoryType = kAlways<OrtMemTypeDefault>,
    .GetVariadicInputMinArity = kAlways<0>,
    .GetVariadicInputHomogeneity = kAlways<0>,
    .GetVariadicOutputMinArity = kAlways<1>,
    .GetVariadicOutputHomogeneity = kAlways<0>,
    .CreateKernelV2 = CreateKernel,
    .KernelComputeV2 = Compute,
    .GetStartVersion = kAlways<1>,
    .GetEndVersion = kAlways<1>};

// A domain must outlive its sessions, of whose ends we are not told. So they share one, for ever.
OrtStatus* AddDomain(const OrtApi& api, OrtSessionOptions* options) {
  static std::mutex mutex;
  static OrtCustomOpDomain* shared = nullptr;
  const std::scoped_lock lock(mutex);
  if (shared == nullptr) {
    OrtCustomOpDomain* domain = nullptr;
    if (OrtStatus* error = api.CreateCustomOpDomain(kPartDomain, &domain)) return error;
    if (OrtStatus* error = api.CustomOpDomain_Add(domain, &kOperator)) return error;
    shared = domain;
  }
  return api.AddCustomOpDomain(options, shared);
}

}  // namespace
}  // namespace cofactor::onnxruntime

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  using namespace cofactor::onnxruntime;
  if (const OrtApi* api = base->GetApi(kApiVersion)) return AddDomain(*api, options);
  return base->GetApi(1)->CreateStatus(ORT_FAIL, "this ONNX Runtime is too old for Cofactor");
}
