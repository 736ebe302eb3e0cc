#include "support/item_by_item.h"

namespace cofactor::testing {

NamedTensors RunOnce(const absl::StatusOr<Graph>& graph, const NamedTensors& inputs,
                     const SessionOptions& options) {
  return Must(Must(Session::Create(graph, options)).Run(inputs));
}

Tensor Stacked(const Tensors& items) {
  Shape shape = items[0].shape();
  shape.insert(shape.begin(), std::ssize(items));
  Tensor stack = Must(Tensor::Allocate(items[0].dtype(), shape));
  for (auto* next = static_cast<char*>(stack.data()); const Tensor& item : items) {
    if (item.shape() != items[0].shape()) throw std::runtime_error("the items differ in shape");
    next = std::copy_n(static_cast<const char*>(item.data()), item.bytes(), next);
  }
  return stack;
}

NamedTensors BatchOfItems(const std::vector<NamedTensors>& items,
                          const std::vector<std::string>& shared) {
  NamedTensors batch = items[0];
  for (auto& [name, tensor] : batch) {
    Tensors own;
    for (const NamedTensors& item : items) own.push_back(item.at(name));
    if (std::ranges::count(shared, name) == 0) tensor = Stacked(own);
  }
  return batch;
}

NamedTensors RunItemByItem(const absl::StatusOr<Graph>& graph, std::vector<NamedTensors> items,
                           const std::vector<std::string>& shared) {
  const Session session = Must(Session::Create(graph, {.fuse = false}));
  std::vector<NamedTensors> results;
  for (NamedTensors& item : items) {
    for (const std::string& name : shared) item[name] = items[0].at(name);
    results.push_back(Must(session.Run(item)));
  }
  return BatchOfItems(results);
}

::testing::AssertionResult Agree(const NamedTensors& found, const NamedTensors& expected,
                                 double tolerance) {
  if (found.size() != expected.size())
    return ::testing::AssertionFailure() << found.size() << " outputs, not " << expected.size();
  for (const auto& [name, wanted] : expected) {
    const Tensor& tensor = found.at(name);
    const bool is_single = wanted.dtype() == kFloat32 || wanted.dtype() == kComplex64;
    if (tensor.dtype() == wanted.dtype() &&
        Holds(wanted.shape(), Elements(wanted), is_single ? 1e-6 : tolerance).Matches(tensor))
      continue;
    return ::testing::AssertionFailure() << name << " is " << ::testing::PrintToString(tensor)
                                         << "\nand not " << ::testing::PrintToString(wanted);
  }
  return ::testing::AssertionSuccess();
}

}  // namespace cofactor::testing
