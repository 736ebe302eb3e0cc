// What surrounds the body of a model's function: its parameters, its header and its companions.
#include "cofactor/ops/fusion/c/generate.h"

#include "absl/strings/str_join.h"
#include "cofactor/ops/fusion/c/fix_inputs.h"
#include "cofactor/ops/fusion/c/graph_writer.h"
#include "cofactor/runtime/session/prepare.h"
#include "cofactor/runtime/session/random_keys.h"

namespace cofactor {
namespace c {
namespace {

// Regions take nodes of up to so many instructions for an item, which their constant zeros may
// save. Others are worth a tenth of that.
template <int64_t kMaxCost>
constexpr fusion::CostModel kCostsUpTo = {
    .device = DeviceKind::kGeneratedC,
    .items_are_threads = false,
    .max_instructions = 50'000,
    .max_item_cost = [](int64_t, bool drops_zeros) { return kMaxCost / (drops_zeros ? 1 : 10); },
    .pays =
        [](const fusion::RecordedRegion& region) {
          return !region.is_flat || std::ssize(region.program.code) <= 64 * region.nodes;
        },
    .max_loop_instructions = 0,
    .cost_of_crossing = 1500,
    .min_nodes = 1};

// An input or an output of the function.
struct Port {
  std::string name;  // in C
  std::string label;
  TensorType type;
  bool is_output;
};

class ModelWriter {
 public:
  // `graph` is `model` made ready.
  ModelWriter(const Graph& model, const Graph& graph, const std::string& name)
      : model_(model),
        graph_(graph),
        name_(name),
        draws_(!graph.inputs.empty() && graph[graph.inputs.back().value].name == kRandomKeyInput) {
    for (const char* own : {"at", "failed", "item", "memcpy", "memory", "workspace"})
      names_.Reserve(own);
    for (const char* suffix : {"", "_seed", "_workspace_bytes"}) names_.Reserve(name + suffix);
    const TensorType generator = {kUint64, Dims{2}};
    for (const GraphInput& input : std::span(graph.inputs).first(graph.inputs.size() - draws_))
      AddPort(graph[input.value].name, graph[input.value].type, false);
    if (draws_) AddPort("random", generator, false);
    for (const GraphOutput& output : graph.outputs)
      AddPort(output.name, graph[output.value].type, true);
    if (draws_) AddPort("random_next", generator, true);
  }

  // None if too much would be unrolled for a compiler to be quick.
  absl::StatusOr<std::optional<CFiles>> Write(const fusion::CostModel& costs) const {
    constexpr int64_t kMaxUnrolled = 40'000;
    for (const Port& port : ports_) {
      if (!kHalfTypes.Has(port.type.dtype)) continue;
      return Unsupported("\"", port.label, "\" is ", NameOf(port.type.dtype),
                         ", which C does not have; export the model in float32");
    }
    const Rules rules;
    GraphWriter writer(rules, costs, names_);
    COFACTOR_RETURN_IF_ERROR(WriteBody(writer));
    if (writer.unrolled > kMaxUnrolled && costs.max_item_cost(1, true) > 0) return std::nullopt;
    std::string declared = absl::StrCat("size_t ", name_, "_workspace_bytes(void);\n\n");
    std::string defined = absl::StrCat("size_t ", name_, "_workspace_bytes(void) { return ",
                                       Macro(), "_WORKSPACE_BYTES; }\n\n");
    AddInitialState(writer.names, declared, defined);
    if (draws_) AddSeed(declared, defined);
    const std::string header = Header(writer, declared);
    return CFiles{
        header, absl::StrCat(header, kPreamble, writer.memory.Definitions(writer.code),
                             writer.routines.definitions(), writer.functions, defined, Signature(),
                             " {\n", Locals(writer.code), writer.code.text(), "  return 0;\n}\n")};
  }

 private:
  static constexpr std::string_view kPreamble = R"(
#include <math.h>
#include <string.h>

/* Functions that stay apart take little stack, and little time to compile. */
#ifdef __GNUC__
#define COFACTOR_NOINLINE __attribute__((noinline))
#else
#define COFACTOR_NOINLINE
#endif

)";

  void AddPort(const std::string& label, const TensorType& type, bool is_output) {
    ports_.push_back({names_.Take(label), label, type, is_output});
  }

  std::string Macro() const { return absl::AsciiStrToUpper(name_); }

  // The outputs are written last, since they may be inputs too, which a failure must leave whole.
  absl::Status WriteBody(GraphWriter& writer) const {
    Arrays inputs;
    for (const Port& port : ports_) {
      if (!port.is_output)
        inputs.push_back(std::make_shared<const Array>(port.name, "", nullptr, true));
    }
    const std::span outputs = std::span(ports_).subspan(inputs.size());
    const ArrayPtr generator =
        draws_ ? writer.CopyOf(*inputs.back(), outputs.back().type) : nullptr;
    if (draws_) {
      inputs.back() = writer.memory.Allocate(kInt32, 4);
      writer.code.Add(absl::StrCat(writer.routines.Expand("next_key@T(", kUint64),
                                   generator->Pointer(), ", ", inputs.back()->Pointer(), ");"));
    }
    COFACTOR_ASSIGN_OR_RETURN(Arrays results, writer.Write(graph_, inputs));
    if (draws_) results.push_back(generator);
    writer.code.Comment("The outputs");
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i]->is_callers) results[i] = writer.CopyOf(*results[i], outputs[i].type);
    }
    for (size_t i = 0; i < results.size(); ++i)
      writer.Copy({outputs[i].name}, *results[i], outputs[i].type);
    return absl::OkStatus();
  }

  std::string Signature() const {
    std::string parameters;
    for (const Port& port : ports_) {
      absl::StrAppend(&parameters, port.is_output ? "" : "const ", TypeName(port.type.dtype), " *",
                      port.name, ",\n    ");
    }
    return absl::StrCat("int ", name_, "(\n    ", parameters, "void *workspace)");
  }

  std::string Locals(const Code& body) const {
    std::string text = body.Mentions("memory") ? "  struct workspace *const memory = workspace;\n"
                                               : "  (void)workspace;\n";
    if (body.Mentions("failed")) text += "  int failed;\n";
    for (const Port& port : ports_) {
      if (!body.Mentions(port.name)) absl::StrAppend(&text, "  (void)", port.name, ";\n");
    }
    return text;
  }

  void AddInitialState(Names& names, std::string& declared, std::string& defined) const {
    for (const auto& [id, initial] : model_.inputs) {
      const auto port = std::ranges::find(ports_, model_[id].name, &Port::label);
      if (!initial.defined() || initial.size() == 0 || port == ports_.end() || port->is_output)
        continue;
      const std::string table = absl::StrCat(
          "const ", TypeName(initial.dtype()), " ", names.Take(name_ + "_initial_" + port->name),
          "[", initial.size() * fusion::PartsIn(initial.dtype()), "]");
      Code numbers;
      numbers.Add(Literals(initial));
      absl::StrAppend(&declared, "/* What ", port->name, " starts from",
                      initial.shape() == port->type.shape() ? "" : ", for each item",
                      ". */\nextern ", table, ";\n\n");
      absl::StrAppend(&defined, table, " = {\n", numbers.text(), "};\n\n");
    }
  }

  void AddSeed(std::string& declared, std::string& defined) const {
    const std::string signature =
        absl::StrCat("void ", name_, "_seed(uint64_t seed, uint64_t *random)");
    absl::StrAppend(&declared,
                    "/* Sets the two words of the generator, which then draws what a session with "
                    "this seed draws. */\n",
                    signature, ";\n\n");
    absl::StrAppend(&defined, signature, " {\n  random[0] = seed;\n  random[1] = 0;\n}\n\n");
  }

  std::string Header(const GraphWriter& writer, const std::string& declared) const {
    std::string ports;
    for (const Port& port : ports_) {
      absl::StrAppend(&ports, " *   ", port.is_output ? "out " : "in  ", port.name, ": ",
                      ToString(port.type));
      if (port.name != port.label) absl::StrAppend(&ports, ", \"", Escaped(port.label), "\"");
      const auto output = std::ranges::find(model_.outputs, port.label, &GraphOutput::name);
      if (port.is_output && output != model_.outputs.end() && !output->updates.empty())
        absl::StrAppend(&ports, ", the next \"", Escaped(output->updates), "\"");
      ports += "\n";
    }
    std::string codes = " * It always returns 0.\n";
    if (!writer.failures.empty())
      codes = " * It returns 0, or leaves the outputs as they were and returns one of these.\n";
    for (int code = 1; const std::string& failure : writer.failures)
      absl::StrAppend(&codes, " *   ", code++, ": ", Escaped(failure), ".\n");
    return absl::Substitute(R"(/* Written by Cofactor. */
#ifndef COFACTOR_$0_H_
#define COFACTOR_$0_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define $0_WORKSPACE_BYTES $1
$2/* Tensors are dense and row-major. A complex number is its two parts, and a bool is a byte.
$3 * An output may be the same array as an input. The workspace is aligned to 8 bytes, and keeps
 * nothing from one call to the next.
$4 */
$5;

#ifdef __cplusplus
}
#endif

#endif
)",
                            Macro(), writer.memory.workspace_bytes(), declared, ports, codes,
                            Signature());
  }

  const Graph& model_;
  const Graph& graph_;
  const std::string name_;
  const bool draws_;
  Names names_;
  std::vector<Port> ports_;  // the inputs, then the outputs
};

absl::StatusOr<Graph> MadeReady(const Graph& model, const COptions& options) {
  const SessionOptions session = {.on_failure = options.on_failure};
  COFACTOR_ASSIGN_OR_RETURN(Graph graph, WithInputsFixed(model, options));
  COFACTOR_ASSIGN_OR_RETURN(graph, WithCanonicalBools(std::move(graph)));
  COFACTOR_ASSIGN_OR_RETURN(graph, Prepare(std::move(graph), session, DeviceKind::kGeneratedC));
  absl::StatusOr<Graph> known = Specialise(graph, session, DeviceKind::kGeneratedC);
  if (!absl::IsUnimplemented(known.status())) return known;
  return Unsupported(known.status().message(),
                     "; C needs all sizes before it runs, so fix the inputs that decide them with "
                     "-i, or mask a tensor of a fixed size. A loop that ends on a condition has "
                     "derivatives only in forward mode");
}

}  // namespace
}  // namespace c

absl::StatusOr<CFiles> GenerateC(absl::StatusOr<Graph> model, const COptions& options) {
  COFACTOR_RETURN_IF_ERROR(model.status());
  const std::string name = options.name.empty() ? "model" : options.name;
  if (name != c::AsIdentifier(name) || c::IsTakenByC(name))
    return Invalid("no function in C can be named \"", name, "\"; give another name with --name");
  COFACTOR_ASSIGN_OR_RETURN(const Graph graph, c::MadeReady(*model, options));
  const c::ModelWriter writer(*model, graph, name);
  std::optional<CFiles> files;
  for (const auto* costs : {&c::kCostsUpTo<4096>, &c::kCostsUpTo<640>, &c::kCostsUpTo<0>}) {
    if (!options.fuse && costs != &c::kCostsUpTo<0>) continue;
    COFACTOR_ASSIGN_OR_RETURN(files, writer.Write(*costs));
    if (files) break;
  }
  return *std::move(files);
}

}  // namespace cofactor
