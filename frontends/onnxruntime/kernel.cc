#include "cofactor/frontends/onnxruntime/kernel.h"

#include <condition_variable>
#include <set>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "cofactor/frontends/onnx/onnx.h"
#include "cofactor/frontends/onnx/parts.h"
#include "cofactor/runtime/cpu/process_limits.h"

namespace cofactor::onnxruntime {
namespace {

// Calls a function of the C API, which returns null or an error that the caller owns.
template <class Function, class... Arguments>
absl::Status Call(const OrtApi& api, Function OrtApi::* function, Arguments... arguments) {
  OrtStatus* const error = (api.*function)(arguments...);
  if (error == nullptr) return absl::OkStatus();
  const absl::Cleanup release = [&] { api.ReleaseStatus(error); };
  return Invalid(api.GetErrorMessage(error));
}

// The tensor shares the value's memory. Both libraries number the element types as ONNX does.
absl::StatusOr<Tensor> ViewOf(const OrtApi& api, const OrtValue* value) {
  if (value == nullptr) return Invalid("an input or output of the node is left out");
  OrtTensorTypeAndShapeInfo* info = nullptr;
  COFACTOR_RETURN_IF_ERROR(Call(api, &OrtApi::GetTensorTypeAndShape, value, &info));
  const absl::Cleanup release = [&] { api.ReleaseTensorTypeAndShapeInfo(info); };
  ONNXTensorElementDataType type{};
  COFACTOR_RETURN_IF_ERROR(Call(api, &OrtApi::GetTensorElementType, info, &type));
  const auto dtype = static_cast<DType>(type);
  if (!kAllTypes.Has(dtype)) return Invalid("the element type ", int{dtype}, " is not supported");
  size_t rank = 0;
  COFACTOR_RETURN_IF_ERROR(Call(api, &OrtApi::GetDimensionsCount, info, &rank));
  Shape shape(rank);
  COFACTOR_RETURN_IF_ERROR(Call(api, &OrtApi::GetDimensions, info, shape.data(), rank));
  void* data = nullptr;
  COFACTOR_RETURN_IF_ERROR(
      Call(api, &OrtApi::GetTensorMutableData, const_cast<OrtValue*>(value), &data));
  return Tensor::Wrap(dtype, std::move(shape), {std::shared_ptr<void>(), data});
}

absl::StatusOr<std::vector<Tensor>> InputsOf(const OrtApi& api, const OrtKernelContext& context) {
  size_t count = 0;
  COFACTOR_RETURN_IF_ERROR(Call(api, &OrtApi::KernelContext_GetInputCount, &context, &count));
  std::vector<Tensor> inputs(count);
  for (size_t i = 0; i < count; ++i) {
    const OrtValue* value = nullptr;
    COFACTOR_RETURN_IF_ERROR(Call(api, &OrtApi::KernelContext_GetInput, &context, i, &value));
    COFACTOR_ASSIGN_OR_RETURN(inputs[i], ViewOf(api, value));
    if (reinterpret_cast<uintptr_t>(inputs[i].data()) % SizeOf(inputs[i].dtype()) == 0) continue;
    COFACTOR_ASSIGN_OR_RETURN(inputs[i], inputs[i].Clone());
  }
  return inputs;
}

// The C API does not tell `intra_op_num_threads`, but it runs tasks on those threads. So each task
// holds its thread until all have arrived or time is up. The count is never too high.
absl::StatusOr<int> CountThreads(const OrtApi& api, const OrtKernelContext& context) {
  struct Meeting {
    size_t most = DefaultThreads();
    std::chrono::steady_clock::time_point end =
        std::chrono::steady_clock::now() + std::chrono::milliseconds(10);
    std::mutex mutex;
    std::condition_variable arrival;
    std::set<std::thread::id> threads;
  } meeting;
  const auto attend = [](void* shared, size_t /*task*/) {
    Meeting& m = *static_cast<Meeting*>(shared);
    std::unique_lock lock(m.mutex);
    m.threads.insert(std::this_thread::get_id());
    m.arrival.notify_all();
    m.arrival.wait_until(lock, m.end, [&] { return m.threads.size() == m.most; });
  };
  COFACTOR_RETURN_IF_ERROR(
      Call(api, &OrtApi::KernelContext_ParallelFor, &context, +attend, meeting.most, 0, &meeting));
  return static_cast<int>(meeting.threads.size());
}

}  // namespace

absl::StatusOr<std::unique_ptr<PartKernel>> PartKernel::Create(const OrtApi& api,
                                                               const OrtKernelInfo& info) {
  size_t size = 0;  // with a zero at the end
  const auto read = [&](char* memory) {
    return Call(api, &OrtApi::KernelInfoGetAttribute_string, &info, kPartAttribute, memory, &size);
  };
  COFACTOR_RETURN_IF_ERROR(read(nullptr));
  std::string bytes(size, '\0');
  COFACTOR_RETURN_IF_ERROR(read(bytes.data()));
  bytes.resize(size - 1);
  COFACTOR_ASSIGN_OR_RETURN(Graph graph, Annotate(ParseOnnx(bytes), "the model in the node"));
  return std::make_unique<PartKernel>(api, std::move(graph));
}

absl::Status PartKernel::Run(OrtKernelContext& context) {
  std::call_once(first_run_, [&] {
    session_ = Session::Create(graph_, {.threads = CountThreads(api_, context).value_or(1)});
    graph_ = {};
  });
  COFACTOR_RETURN_IF_ERROR(session_.status());
  COFACTOR_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, InputsOf(api_, context));
  size_t count = 0;
  COFACTOR_RETURN_IF_ERROR(Call(api_, &OrtApi::KernelContext_GetOutputCount, &context, &count));

  std::vector<Tensor> theirs(count);
  const auto allocate = [&](size_t i, DType dtype, const Shape& shape) -> absl::StatusOr<Tensor> {
    OrtValue* value = nullptr;
    COFACTOR_RETURN_IF_ERROR(Call(api_, &OrtApi::KernelContext_GetOutput, &context, i, shape.data(),
                                  shape.size(), &value));
    COFACTOR_ASSIGN_OR_RETURN(theirs[i], ViewOf(api_, value));
    if (theirs[i].dtype() == dtype) return theirs[i];
    return Invalid("output ", i, " is declared as ", NameOf(theirs[i].dtype()), ", but is ",
                   NameOf(dtype));
  };
  std::vector<Tensor> outputs(count);
  COFACTOR_RETURN_IF_ERROR(session_->Run(inputs, outputs, {.allocate_output = std::ref(allocate)}));
  // What is left was not planned ahead, such as the results of a loop that the host runs.
  for (size_t i = 0; i < count; ++i) {
    if (theirs[i].defined()) continue;
    COFACTOR_RETURN_IF_ERROR(allocate(i, outputs[i].dtype(), outputs[i].shape()).status());
    COFACTOR_RETURN_IF_ERROR(theirs[i].CopyFrom(outputs[i]));
  }
  return absl::OkStatus();
}

}  // namespace cofactor::onnxruntime
