#include "cofactor/ops/control/loop_parts.h"
#include "cofactor/runtime/graph/simplify.h"

namespace cofactor {
namespace {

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

absl::Status PutItem(const Tensor& stack, int64_t position, const Tensor& item) {
  const Tensor place = ItemOf(stack, position);
  if (item.shape() == place.shape()) return place.CopyFrom(item);
  return absl::OutOfRangeError(absl::StrCat("a value that is kept for each iteration is ",
                                            ToString(place.shape()), " in the first, but ",
                                            ToString(item.shape()), " in iteration ", position));
}

class LoopRunner {
 public:
  explicit LoopRunner(const ControlRun& run)
      : run_(run),
        parts_(run.node),
        carried_(run.inputs.data() + parts_.first_input,
                 run.inputs.data() + parts_.first_input + parts_.carried, run.lists),
        sequences_(run.inputs.subspan(parts_.first_input + parts_.carried, parts_.sequences)),
        stacks_(parts_.stacked, run.lists) {}

  absl::StatusOr<TensorList> Run() && {
    // By the third iteration, the carried values have all the memory that they take turns in.
    constexpr int64_t kRehearsed = 3;
    COFACTOR_ASSIGN_OR_RETURN(const int64_t count, Count());
    COFACTOR_ASSIGN_OR_RETURN(bool going, Holds(parts_.is_scan ? Tensor() : run_.inputs[1]));
    int64_t done = 0;
    for (; going && done < count && (!run_.is_rehearsal || done < kRehearsed); ++done) {
      const absl::StatusOr<TensorList> results = Iterate(done);
      if (!results.ok()) return Annotate(results.status(), absl::StrCat("iteration ", done));
      COFACTOR_RETURN_IF_ERROR(Stack(std::span(*results).last(parts_.stacked), done, count));
      if (parts_.is_scan || NeverBreaks(parts_.body)) continue;
      COFACTOR_ASSIGN_OR_RETURN(going, Holds(results->front()));
    }
    if (done == 0 && parts_.stacked > 0) return WithEmptyStacks();
    for (Tensor& stack : stacks_) {
      if (!parts_.is_scan) COFACTOR_RETURN_IF_ERROR(Resize(stack, done));
      carried_.push_back(std::move(stack));
    }
    return std::move(carried_);
  }

 private:
  absl::StatusOr<bool> Holds(const Tensor& condition) const {
    return run_.is_rehearsal ? true : ReadScalar(condition, "the condition", true);
  }

  absl::StatusOr<int64_t> Count() const {
    if (!parts_.is_scan)
      return ReadScalar<int64_t>(run_.is_rehearsal ? Tensor() : run_.inputs[0], "the trip count",
                                 INT64_MAX);
    for (const Tensor& sequence : sequences_) {
      if (sequence.shape().empty()) return Invalid("a scalar cannot be scanned");
      if (sequence.shape()[0] != sequences_[0].shape()[0])
        return Invalid("its sequences have the lengths ", sequences_[0].shape()[0], " and ",
                       sequence.shape()[0]);
    }
    return sequences_[0].shape()[0];
  }

  template <class T>
  absl::Status AddScalar(T value, TensorList& list) const {
    COFACTOR_ASSIGN_OR_RETURN(list.emplace_back(), run_.allocate(DTypeOf<T>(), {}, {}));
    list.back().values<T>()[0] = value;
    return absl::OkStatus();
  }

  // Returns the results of the body.
  absl::StatusOr<TensorList> Iterate(int64_t iteration) {
    TensorList parameters(run_.lists);
    if (!parts_.is_scan) {
      COFACTOR_RETURN_IF_ERROR(AddScalar(iteration, parameters));
      COFACTOR_RETURN_IF_ERROR(AddScalar(true, parameters));
    }
    std::ranges::move(carried_, std::back_inserter(parameters));
    for (const Tensor& sequence : sequences_) parameters.push_back(ItemOf(sequence, iteration));
    COFACTOR_ASSIGN_OR_RETURN(TensorList results, run_.call("body", std::move(parameters)));
    std::ranges::move(std::span(results).subspan(parts_.first_result, parts_.carried),
                      carried_.begin());
    return results;
  }

  // The stacks of a Loop, which may end at any time, grow by doubling.
  absl::Status Stack(std::span<const Tensor> items, int64_t iteration, int64_t count) {
    for (size_t i = 0; i < items.size(); ++i) {
      if (iteration == 0) {
        Shape shape = items[i].shape();
        shape.insert(shape.begin(), parts_.is_scan ? count : 1);
        COFACTOR_ASSIGN_OR_RETURN(stacks_[i], run_.allocate(items[i].dtype(), shape, run_.device));
      }
      if (iteration == stacks_[i].shape()[0])
        COFACTOR_RETURN_IF_ERROR(Resize(stacks_[i], std::min(2 * iteration, count)));
      COFACTOR_RETURN_IF_ERROR(PutItem(stacks_[i], iteration, items[i]));
    }
    return absl::OkStatus();
  }

  absl::Status Resize(Tensor& stack, int64_t length) const {
    Shape shape = stack.shape();
    if (std::exchange(shape[0], length) >= length) {
      stack = Tensor::Wrap(stack.dtype(), shape, stack.memory(), run_.device);
      return absl::OkStatus();
    }
    COFACTOR_ASSIGN_OR_RETURN(const Tensor longer,
                              run_.allocate(stack.dtype(), shape, run_.device));
    const Tensor old = std::exchange(stack, longer);
    return Tensor::Wrap(old.dtype(), old.shape(), longer.memory(), run_.device).CopyFrom(old);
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
  TensorList stacks_;
};

}  // namespace

bool NeverBreaks(const Graph& body) {
  if (body.outputs.empty()) return false;
  const std::span<const bool> condition = body[body.outputs[0].value].constant.values<const bool>();
  return condition.size() == 1 && condition[0];
}

absl::StatusOr<TensorList> RunIf(const ControlRun& run) {
  const auto call = [&](std::string_view branch) {
    return Annotate(run.call(branch, TensorList(run.lists)), branch);
  };
  if (run.is_rehearsal) {
    const bool has_else = call("else_branch").ok();
    absl::StatusOr<TensorList> results = call("then_branch");
    return results.ok() || !has_else ? std::move(results) : call("else_branch");
  }
  COFACTOR_ASSIGN_OR_RETURN(const bool taken, ReadScalar(run.inputs[0], "the condition", true));
  return call(taken ? "then_branch" : "else_branch");
}

absl::StatusOr<TensorList> RunLoopOrScan(const ControlRun& run) { return LoopRunner(run).Run(); }

}  // namespace cofactor
