#include "cofactor/ops/control/loop_parts.h"
#include "cofactor/runtime/graph/simplify.h"

namespace cofactor {
namespace {

using TensorList = std::vector<Tensor>;

template <class T>
absl::StatusOr<T> ReadScalar(const Tensor& tensor, std::string_view what, T if_left_out) {
  if (!tensor.defined()) return if_left_out;
  if (tensor.size() != 1)
    return Invalid(what, " has the shape ", ToString(tensor.shape()), ", and not one element");
  COFACTOR_ASSIGN_OR_RETURN(const Tensor host, tensor.To({}));
  return host.values<T>()[0];
}

// A view of one position along the first axis.
Tensor ItemOf(const Tensor& sequence, int64_t position) {
  const Shape shape(sequence.shape().begin() + 1, sequence.shape().end());
  std::byte* const data = static_cast<std::byte*>(sequence.data()) +
                          position * Product(shape) * SizeOf(sequence.dtype());
  return Tensor::Wrap(sequence.dtype(), shape, {sequence.memory(), data}, sequence.device());
}

absl::StatusOr<Tensor> StackItems(const TensorList& items, Device device) {
  Shape shape = items[0].shape();
  shape.insert(shape.begin(), std::ssize(items));
  COFACTOR_ASSIGN_OR_RETURN(Tensor stack, Tensor::Allocate(items[0].dtype(), shape, device));
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    if (items[i].shape() != items[0].shape()) {
      return absl::OutOfRangeError(absl::StrCat("a value that is kept for each iteration is ",
                                                ToString(items[0].shape()), " in the first, but ",
                                                ToString(items[i].shape()), " in iteration ", i));
    }
    COFACTOR_RETURN_IF_ERROR(ItemOf(stack, i).CopyFrom(items[i]));
  }
  return stack;
}

class LoopRunner {
 public:
  explicit LoopRunner(const ControlRun& run)
      : run_(run),
        parts_(run.node),
        carried_(run.inputs.data() + parts_.first_input,
                 run.inputs.data() + parts_.first_input + parts_.carried),
        sequences_(run.inputs.subspan(parts_.first_input + parts_.carried, parts_.sequences)),
        stacked_(parts_.stacked) {}

  absl::StatusOr<TensorList> Run() && {
    COFACTOR_ASSIGN_OR_RETURN(const int64_t count, Count());
    COFACTOR_ASSIGN_OR_RETURN(
        bool going, ReadScalar(parts_.is_scan ? Tensor() : run_.inputs[1], "the condition", true));
    int64_t done = 0;
    for (; going && done < count; ++done) {
      COFACTOR_ASSIGN_OR_RETURN(going, Annotate(Iterate(done), absl::StrCat("iteration ", done)));
    }
    if (done == 0 && parts_.stacked > 0) return WithEmptyStacks();
    for (TensorList& items : stacked_) {
      COFACTOR_ASSIGN_OR_RETURN(carried_.emplace_back(),
                                StackItems(std::exchange(items, {}), run_.device));
    }
    return std::move(carried_);
  }

 private:
  absl::StatusOr<int64_t> Count() const {
    if (!parts_.is_scan) return ReadScalar<int64_t>(run_.inputs[0], "the trip count", INT64_MAX);
    for (const Tensor& sequence : sequences_) {
      if (sequence.shape().empty()) return Invalid("a scalar cannot be scanned");
      if (sequence.shape()[0] != sequences_[0].shape()[0])
        return Invalid("its sequences have the lengths ", sequences_[0].shape()[0], " and ",
                       sequence.shape()[0]);
    }
    return sequences_[0].shape()[0];
  }

  // Returns whether to go on.
  absl::StatusOr<bool> Iterate(int64_t iteration) {
    TensorList parameters = std::exchange(carried_, {});
    if (!parts_.is_scan)
      parameters.insert(parameters.begin(), {Tensor::Scalar(iteration), Tensor::Scalar(true)});
    for (const Tensor& sequence : sequences_) parameters.push_back(ItemOf(sequence, iteration));
    COFACTOR_ASSIGN_OR_RETURN(const TensorList results, run_.call("body", std::move(parameters)));
    const Tensor* const next = results.data() + parts_.first_result;
    carried_.assign(next, next + parts_.carried);
    for (size_t i = 0; i < parts_.stacked; ++i) stacked_[i].push_back(next[parts_.carried + i]);
    return parts_.is_scan || NeverBreaks(parts_.body)
               ? true
               : ReadScalar(results[0], "the condition", true);
  }

  // With no iteration to tell, items have the shapes that the body would have given, as far as
  // those follow from shapes alone.
  absl::StatusOr<TensorList> WithEmptyStacks() {
    Graph body = parts_.body;
    for (size_t i = parts_.first_input; i < body.inputs.size(); ++i) {
      const size_t position = i - parts_.first_input;
      const bool is_item =
          position >= parts_.carried && position < parts_.carried + parts_.sequences;
      const TensorType type = run_.inputs[i].type();
      body.values[body.inputs[i].value].type = is_item ? ItemType(type) : type;
    }
    COFACTOR_ASSIGN_OR_RETURN(body, Simplify(body));
    for (const GraphOutput& output : std::span(body.outputs).last(parts_.stacked)) {
      const TensorType& item = body[output.value].type;
      Shape shape = {0};
      for (const Dim& dim : item.dims.value_or(Dims())) shape.push_back(dim.size.value_or(0));
      COFACTOR_ASSIGN_OR_RETURN(carried_.emplace_back(),
                                Tensor::Allocate(item.dtype, shape, run_.device));
    }
    return std::move(carried_);
  }

  const ControlRun& run_;
  const LoopParts parts_;
  TensorList carried_;
  std::span<const Tensor> sequences_;
  std::vector<TensorList> stacked_;
};

}  // namespace

bool NeverBreaks(const Graph& body) {
  if (body.outputs.empty()) return false;
  const std::span<const bool> condition = body[body.outputs[0].value].constant.values<const bool>();
  return condition.size() == 1 && condition[0];
}

absl::StatusOr<TensorList> RunIf(const ControlRun& run) {
  COFACTOR_ASSIGN_OR_RETURN(const bool taken, ReadScalar(run.inputs[0], "the condition", true));
  const std::string_view branch = taken ? "then_branch" : "else_branch";
  return Annotate(run.call(branch, {}), branch);
}

absl::StatusOr<TensorList> RunLoopOrScan(const ControlRun& run) { return LoopRunner(run).Run(); }

}  // namespace cofactor
