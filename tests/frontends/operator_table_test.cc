// The tables in docs/standard-operators.md. With COFACTOR_UPDATE_DOCS set, the test rewrites them.
#include <fstream>

#include "absl/strings/str_join.h"
#include "cofactor/frontends/files.h"
#include "cofactor/frontends/onnx/expansions/expansion.h"
#include "support/device_test.h"

namespace cofactor::testing {
namespace {

std::string TypesInWords(TypeSet types) {
  std::vector<DType> left = types.List();
  std::vector<std::string_view> words;
  for (const auto& [word, group] : {std::pair("all", kAllTypes),
                                    {"floats", kFloatTypes},
                                    {"complex", kComplexTypes},
                                    {"integers", kIntegerTypes}}) {
    if (!std::ranges::includes(left, group.List())) continue;
    words.emplace_back(word);
    std::erase_if(left, [&](DType dtype) { return group.Has(dtype); });
  }
  for (const DType dtype : left) words.push_back(NameOf(dtype));
  return absl::StrJoin(words, ", ");
}

std::string DevicesOf(const OpDef& op) {
  TypeSet cpu_only;
  bool on_gpu = false;
  for (const DType dtype : op.types.List()) {
    if (Registry::Default().FindKernel(op, DeviceKind::kCuda, dtype) != nullptr) {
      on_gpu = true;
    } else if (Registry::Default().FindKernel(op, DeviceKind::kCpu, dtype) != nullptr) {
      cpu_only = cpu_only | dtype;
    }
  }
  if (cpu_only.empty()) return on_gpu ? "CPU, CUDA" : "any: it needs no kernel";
  return on_gpu ? "CPU; CUDA but for " + TypesInWords(cpu_only) : "CPU";
}

// Operators with the same cells share a row.
class Table {
 public:
  void Add(const std::string& op, const std::string& cells) {
    auto row = std::ranges::find(rows_, cells, &Row::cells);
    if (row == rows_.end()) row = rows_.insert(row, {{}, cells});
    row->ops.push_back("`" + op + "`");
  }

  std::string Under(std::string_view title, const std::vector<std::string_view>& columns) const {
    std::string text =
        absl::StrCat("\n### ", title, "\n\n| ", absl::StrJoin(columns, " | "), " |\n|");
    for (size_t i = 0; i < columns.size(); ++i) text += "---|";
    for (const Row& row : rows_)
      absl::StrAppend(&text, "\n| ", absl::StrJoin(row.ops, ", "), " | ", row.cells, " |");
    return text + "\n";
  }

 private:
  struct Row {
    std::vector<std::string> ops;
    std::string cells;
  };

  std::vector<Row> rows_;
};

std::string OperatorTables() {
  std::map<std::string_view, Table> primitives;  // by domain
  for (const OpDef* op : Registry::Default().ops()) {
    const char* gradient = FindGradientRule(op->name) != nullptr ? "yes" : "no";
    primitives[op->domain].Add(
        op->name, absl::StrCat(TypesInWords(op->types), " | ", DevicesOf(*op), " | ", gradient));
  }
  Table expanded;
  for (const Expansion& expansion : AllExpansions())
    expanded.Add(expansion.op, TypesInWords(expansion.types));
  const std::vector<std::string_view> columns = {"operators", "types", "devices", "gradient"};
  return primitives[""].Under("Standard primitives", columns) +
         primitives[kLinalgDomain].Under("Primitives of cofactor.linalg", columns) +
         primitives[kInternalDomain].Under("Internal primitives", columns) +
         expanded.Under("Expanded at import", {"operators", "types of the first input"});
}

TEST(Docs, TheTablesOfOperatorsAreThoseOfTheRegistry) {
  if (const absl::Status loaded = LoadCudaKernels(); !loaded.ok()) GTEST_SKIP() << loaded.message();
  constexpr std::string_view kMarker = "<!-- Generated from here on. -->\n";
  const Path path = "docs/standard-operators.md";
  const std::string page = Must(ReadFile(path));
  ASSERT_NE(page.find(kMarker), std::string::npos);
  const std::string current =
      page.substr(0, page.find(kMarker) + kMarker.size()) + OperatorTables();
  if (std::getenv("COFACTOR_UPDATE_DOCS") != nullptr) std::ofstream(path) << current;
  EXPECT_EQ(Must(ReadFile(path)), current) << "Run COFACTOR_UPDATE_DOCS=1 ./dev test -R Docs";
}

}  // namespace
}  // namespace cofactor::testing
