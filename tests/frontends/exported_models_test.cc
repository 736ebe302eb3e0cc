// Models in the folder COFACTOR_MODEL_CASES, each laid out as for `cofactor test`, at other batch
// sizes.
#include <filesystem>

#include "support/device_test.h"

namespace cofactor::testing {
namespace {

class ExportedModels : public DeviceTest {
 protected:
  // The items of x along each axis where `shape` differs, repeated or cut to fit.
  static Tensor Resized(const Tensor& x, const Shape& shape) {
    const auto resize = [&](const Values& given) {
      Value y = given[0];
      for (int axis = 0; axis < y.rank(); ++axis)
        y = Gather(y, Mod(Iota(y.builder().Vector({shape[axis]})), SizeAlong(y, axis)), axis);
      return Values{y};
    };
    return Must(Try(resize, {x}, {}))[0];
  }

  static void ExpectNear(const Tensor& found, const Tensor& expected) {
    const std::vector<double> wanted = Elements(Resized(expected, found.shape()));
    const std::vector<double> elements = Elements(found);
    double worst = 0;
    double largest = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      worst =
          std::abs(elements[i] - wanted[i]) <= worst ? worst : std::abs(elements[i] - wanted[i]);
      largest = std::max(largest, std::abs(wanted[i]));
      ASSERT_FALSE(std::isnan(worst));
    }
    EXPECT_LE(worst, 1e-3 * largest);
  }

  static void Check(const std::filesystem::path& folder) {
    const auto file = [&](std::string_view stem, size_t i) {
      return folder / "test_data_set_0" / absl::StrCat(stem, "_", i, ".pb");
    };
    const auto stored = [&](std::string_view stem, size_t i) {
      return Must(LoadTensorProto(file(stem, i)));
    };
    const Graph graph = Must(LoadOnnx(folder / "model.onnx"));
    const Session forward = Must(Session::Create(graph, options()));
    const Session backward = Must(Session::Create(GradientGraph(graph), options()));
    for (const int batch : {37, 0, 1, 37}) {
      SCOPED_TRACE(absl::StrCat(folder.filename().string(), ", batch ", batch));
      NamedTensors inputs;
      std::vector<size_t> batched;
      for (size_t i = 0; i < graph.inputs.size(); ++i) {
        const ValueInfo& input = graph[graph.inputs[i].value];
        Shape shape = stored("input", i).shape();
        if (!shape.empty() && input.type.dims->front().name == "batch") {
          shape[0] = batch;
          if (std::filesystem::exists(file("grad_input", i))) batched.push_back(i);
        }
        inputs[input.name] = Resized(stored("input", i), shape);
      }
      const NamedTensors outputs = Must(forward.Run(inputs));
      for (size_t i = 0; i < graph.outputs.size(); ++i) {
        const Tensor& output = outputs.at(graph.outputs[i].name);
        EXPECT_GT(std::ranges::count(output.shape(), batch), 0);
        ExpectNear(output, stored("output", i));
        inputs[graph.outputs[i].name + "_grad"] = Resized(stored("grad_output", i), output.shape());
      }
      const NamedTensors gradients = Must(backward.Run(inputs));
      for (const size_t i : batched)
        ExpectNear(gradients.at(graph[graph.inputs[i].value].name + "_grad"),
                   stored("grad_input", i));
    }
  }
};

TEST_P(ExportedModels, OneSessionTakesAnyBatchSize) {
  const char* const cases = std::getenv("COFACTOR_MODEL_CASES");
  if (cases == nullptr) GTEST_SKIP() << "COFACTOR_MODEL_CASES names no folder of models";
  for (const auto& entry : std::filesystem::directory_iterator(cases))
    EXPECT_NO_THROW(Check(entry.path())) << entry;
}

COFACTOR_TEST_ON_DEVICES(ExportedModels);

}  // namespace
}  // namespace cofactor::testing
