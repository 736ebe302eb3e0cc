// Builds a graph, takes its gradient and runs it. Usage: inverse_gradient [cpu|cuda]
#include <Eigen/Core>
#include <iostream>

#include "cofactor/cofactor.h"

namespace {

using Matrix = Eigen::Matrix<float, 2, 2, Eigen::RowMajor>;

absl::Status Run(const char* device) {
  cofactor::GraphBuilder g;
  const auto a = g.Input("a", cofactor::kFloat32, {"batch", 2, 2});
  const auto loss = Sum(Inverse(a) * 0.5);  // a mistake here is reported by Build()
  g.Output("loss", loss);
  g.Output("a_grad", Grad(loss, a));
  COFACTOR_ASSIGN_OR_RETURN(const auto session,
                            cofactor::Session::Create(g.Build(), {.device = device}));

  const Matrix matrix{{4, 2}, {2, 5}};
  const auto batch_of_one = cofactor::Tensor::Wrap(matrix.data(), {1, 2, 2});  // no copy
  COFACTOR_ASSIGN_OR_RETURN(auto outputs, session.Run({{"a", batch_of_one}}));

  std::cout << "loss " << outputs["loss"].values<float>()[0] << "\ngradient\n"
            << Eigen::Map<Matrix>(outputs["a_grad"].values<float>().data()) << '\n';
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 ? argv[1] : "cpu");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
