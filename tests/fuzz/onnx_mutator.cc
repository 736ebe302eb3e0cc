// Most changes of a model's bytes only break protobuf's framing, so these change its fields.
#include <onnx/onnx_pb.h>

#include <array>
#include <cstring>
#include <random>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  int Below(int count) { return static_cast<int>(random_() % count); }

  void Mutate(onnx::ModelProto& model) {
    if (Below(20) > 0) return Mutate(*model.mutable_graph());
    WithOne(model.mutable_opset_import(), [&](auto& opset) { opset.set_version(7 + Below(21)); });
  }

 private:
  int64_t Number() {
    constexpr std::array<int64_t, 8> kLarge = {63,        65,        100'000,          INT32_MAX,
                                               INT64_MAX, INT64_MIN, int64_t{1} << 32, -1'000'000};
    return Below(4) == 0 ? kLarge[Below(kLarge.size())] : Below(9) - 3;
  }

  void WithOne(auto* list, auto change) {
    if (!list->empty()) change(list->at(Below(list->size())));
  }

  // Changes, adds, drops or swaps an entry.
  void MutateList(auto* list, auto change) {
    const int choice = list->empty() ? 0 : Below(8);
    if (choice == 0) return change(*list->Add());
    if (choice == 1) return list->RemoveLast();
    if (choice == 2) return list->SwapElements(Below(list->size()), Below(list->size()));
    WithOne(list, change);
  }

  void MutateNumbers(auto* list) {
    MutateList(list, [&](auto& x) { x = static_cast<std::decay_t<decltype(x)>>(Number()); });
  }

  // The data keeps the size that the shape needs.
  void Mutate(onnx::TensorProto& tensor) {
    std::string& bytes = *tensor.mutable_raw_data();
    if (tensor.data_type() != onnx::TensorProto::INT64 || bytes.size() < 8) {
      LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), bytes.size(),
                       std::max<size_t>(bytes.size(), 1));
      return;
    }
    if (Below(4) == 0) {
      tensor.clear_dims();
      tensor.add_dims(Below(6));
      bytes.resize(8 * tensor.dims(0));
      return;
    }
    const int64_t number = Number();
    std::memcpy(&bytes[size_t{8} * Below(static_cast<int>(bytes.size() / 8))], &number, 8);
  }

  void Mutate(onnx::AttributeProto& attribute) {
    if (attribute.has_g()) return Mutate(*attribute.mutable_g());
    if (attribute.has_t()) return Mutate(*attribute.mutable_t());
    if (attribute.has_i()) return attribute.set_i(Number());
    if (attribute.has_f()) return attribute.set_f(static_cast<float>(Number()) / 2);
    if (attribute.floats_size() > 0) return MutateNumbers(attribute.mutable_floats());
    if (attribute.strings_size() > 0) return attribute.mutable_strings()->RemoveLast();
    if (!attribute.has_s()) return MutateNumbers(attribute.mutable_ints());
    std::string& text = *attribute.mutable_s();
    text.append(2, ',');
    text.resize(
        LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), text.size() - 2, text.size()));
  }

  void Mutate(onnx::TypeProto::Tensor& type) {
    const int choice = Below(12);
    if (choice == 0) return type.set_elem_type(1 + Below(16));
    if (choice == 1) return type.clear_shape();
    MutateList(type.mutable_shape()->mutable_dim(),
               [&](auto& dim) { dim.set_dim_value(Number()); });
  }

  void Mutate(onnx::NodeProto& node, onnx::GraphProto& graph) {
    const auto any_value = [&](std::string& name) {
      name.clear();
      if (Below(3) == 0) WithOne(graph.mutable_initializer(), [&](auto& x) { name = x.name(); });
      if (Below(2) == 0) WithOne(graph.mutable_input(), [&](auto& x) { name = x.name(); });
    };
    const int choice = Below(8);
    if (choice < 2) return MutateList(node.mutable_input(), any_value);
    if (choice == 2) return MutateList(node.mutable_output(), [&](auto& name) { name += "+"; });
    MutateList(node.mutable_attribute(), [&](auto& attribute) { Mutate(attribute); });
  }

  void Mutate(onnx::GraphProto& graph) {
    const int choice = Below(3);
    if (choice == 0 && graph.initializer_size() > 0)
      return WithOne(graph.mutable_initializer(), [&](auto& weight) { Mutate(weight); });
    if (choice == 2) return WithOne(graph.mutable_node(), [&](auto& node) { Mutate(node, graph); });
    WithOne(graph.mutable_input(),
            [&](auto& input) { Mutate(*input.mutable_type()->mutable_tensor_type()); });
  }

  std::minstd_rand random_;
};

bool Parse(const uint8_t* data, size_t size, onnx::ModelProto& model) {
  return model.ParseFromArray(data, static_cast<int>(size));
}

size_t Write(const onnx::ModelProto& model, uint8_t* data, size_t max_size) {
  return model.SerializeToArray(data, static_cast<int>(max_size)) ? model.ByteSizeLong() : 0;
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  Mutator mutator(seed);
  onnx::ModelProto model;
  if (mutator.Below(8) == 0 || !Parse(data, size, model))
    return LLVMFuzzerMutate(data, size, max_size);
  for (int changes = 1 + mutator.Below(3); changes > 0; --changes) mutator.Mutate(model);
  return Write(model, data, max_size);
}
