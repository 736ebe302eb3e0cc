#include "cofactor/autograd/training/formula.h"

namespace cofactor::training {

absl::StatusOr<Session> Compile(const Tensors& examples, const GraphBuilder::Body& body,
                                const SessionOptions& options) {
  GraphBuilder builder;
  Values arguments;
  for (const Tensor& example : examples)
    arguments.push_back(builder.Input(absl::StrCat("argument ", arguments.size()), example.type()));
  const Values results = body(arguments);
  for (size_t i = 0; i < results.size(); ++i)
    builder.Output(absl::StrCat("result ", i), results[i]);
  return Session::Create(std::move(builder).Build(), options);
}

absl::StatusOr<Tensors> Call(const Session& formula, const Tensors& arguments) {
  Tensors results(formula.graph().outputs.size());
  COFACTOR_RETURN_IF_ERROR(formula.Run(arguments, results));
  return results;
}

absl::StatusOr<Tensor> Zeros(const Shape& shape, Device device) {
  COFACTOR_ASSIGN_OR_RETURN(const Tensor zeros, Tensor::Allocate(kFloat64, shape));
  std::ranges::fill(zeros.values<double>(), 0);
  return zeros.To(device);
}

absl::StatusOr<double> ReadScalar(const Tensor& tensor) {
  COFACTOR_ASSIGN_OR_RETURN(const Tensor copy, tensor.To({}));
  return copy.values<double>()[0];
}

}  // namespace cofactor::training
