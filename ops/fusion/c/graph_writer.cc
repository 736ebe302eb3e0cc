#include "cofactor/ops/fusion/c/graph_writer.h"

#include <numeric>

#include "absl/strings/str_join.h"
#include "cofactor/ops/fusion/c/region_code.h"
#include "cofactor/ops/fusion/partition/partition.h"
#include "cofactor/ops/fusion/partition/region.h"
#include "cofactor/runtime/graph/op_def.h"
#include "cofactor/runtime/kernel/cancellation.h"
#include "cofactor/runtime/session/placement.h"

namespace cofactor::c {
namespace {

// A region leaves the loop over its items to its caller.
absl::StatusOr<Kernel> NoKernel(const fusion::ItemProgram& /*program*/, int64_t /*items*/) {
  return Kernel();
}

ArrayPtr BlockOfItem(const ArrayPtr& all, const fusion::Argument& argument, int64_t items) {
  if (items == 1 || argument.map.is_uniform()) return all;
  const auto term = [&](std::string* text, const auto& divisor_and_factor) {
    const auto [divisor, factor] = divisor_and_factor;
    absl::StrAppend(text, "item", divisor == 1 ? "" : absl::StrCat(" / ", divisor), " * ",
                    factor * argument.size);
  };
  return PartOf(all, "(" + absl::StrJoin(argument.map.terms, " + ", term) + ")");
}

absl::Status CheckTypes(const Graph& graph, const Node& node) {
  for (const auto* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) {
      if (id == kNoValue || !kHalfTypes.Has(graph[id].type.dtype)) continue;
      return Unsupported("C has no ", NameOf(graph[id].type.dtype),
                         "; export the model in float32");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Arrays> GraphWriter::Write(const Graph& graph, const Arrays& inputs) {
  COFACTOR_ASSIGN_OR_RETURN(const fusion::Partition partition,
                            FuseRegions(FusedGraph::Unfused(graph), costs_, NoKernel));
  const Graph& fused = partition.fused.graph;
  const std::vector<bool> used = fused.UsedValues();
  std::vector<int> readers(graph.values.size());
  for (const GraphOutput& output : fused.outputs) ++readers[output.value];
  for (const Node& node : fused.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) ++readers[id];
    }
  }
  Arrays arrays(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) arrays[graph.inputs[i].value] = inputs[i];
  const auto read = [&](ValueId id) {
    if (graph[id].constant.defined())
      return memory.Constant(graph[id].constant, graph[id].name, code);
    return --readers[id] == 0 ? std::move(arrays[id]) : arrays[id];
  };
  for (size_t n = 0; n < fused.nodes.size(); ++n) {
    COFACTOR_RETURN_IF_ERROR(CancellationScope::Check());
    const Node& node = fused.nodes[n];
    COFACTOR_RETURN_IF_ERROR(Annotate(CheckTypes(fused, node), node.Describe()));
    if (!node.op->aliases_input || node.check) code.Comment(node.Describe());
    Arrays operands;
    for (const ValueId id : node.inputs) operands.push_back(id == kNoValue ? nullptr : read(id));
    const auto region = partition.regions.find(n);
    COFACTOR_ASSIGN_OR_RETURN(
        const Arrays results,
        region != partition.regions.end()
            ? WriteRegion(*region->second, graph, operands)
            : Annotate(WriteNode(fused, node, operands, used), node.Describe()));
    for (size_t i = 0; i < results.size(); ++i) {
      if (readers[node.outputs[i]] > 0) arrays[node.outputs[i]] = results[i];
    }
  }
  Arrays outputs;
  for (const GraphOutput& output : fused.outputs) outputs.push_back(read(output.value));
  return outputs;
}

void GraphWriter::Copy(const Array& target, const Array& source, const TensorType& type) {
  const int64_t count = Product(*type.shape()) * fusion::PartsIn(type.dtype);
  if (count == 0 || target.Pointer() == source.Pointer()) return;
  code.Add(absl::Substitute("memcpy($0, $1, $2 * sizeof($3));", target.Pointer(), source.Pointer(),
                            count, TypeName(type.dtype)));
}

ArrayPtr GraphWriter::CopyOf(const Array& source, const TensorType& type) {
  ArrayPtr copy = Allocate(type);
  Copy(*copy, source, type);
  return copy;
}

int GraphWriter::FailureCode(const Node& node, std::string_view failure) {
  failures.push_back(absl::StrCat(node.Describe(), ": ", failure));
  return static_cast<int>(failures.size());
}

absl::StatusOr<Arrays> GraphWriter::WriteNode(const Graph& graph, const Node& node,
                                              const Arrays& inputs, const std::vector<bool>& used) {
  const Rule& rule = rules_.For(node);
  if (rule.write_inline != nullptr) return rule.write_inline(*this, {graph, node}, inputs);
  if (fusion::KeepsNumbers(graph, node)) return Arrays{inputs[0]};
  return rule.write ? WriteByRule(rule, graph, node, inputs, used)
                    : WriteByItems(graph, node, inputs);
}

absl::StatusOr<Arrays> GraphWriter::WriteByRule(const Rule& rule, const Graph& graph,
                                                const Node& node, const Arrays& inputs,
                                                const std::vector<bool>& used) {
  KernelRequest request{node, {}, {}, CpuProvider(), 1};
  for (const ValueId id : node.inputs)
    request.inputs.push_back(id == kNoValue ? TensorSpec() : SpecOf(graph[id]));
  for (size_t i = 0; const ValueId id : node.outputs) {
    const bool is_wanted = !node.op->output(i++).optional || used[id];
    request.outputs.push_back(is_wanted ? SpecOf(graph[id]) : TensorSpec());
  }
  Function function(request, graph.ElementType(node), routines);
  if (!HasNoWork(node, request.outputs)) COFACTOR_RETURN_IF_ERROR(rule.write(function));

  std::vector<Parameter> parameters;
  const auto pass = [&](std::string_view kind, size_t i, DType dtype, const Array& array) {
    const std::string name = absl::StrCat(kind, i);
    if (!function.code().Mentions(name)) return;
    const std::string type = routines.Expand(kind == "in" ? "const @T *" : "@T *", dtype);
    parameters.push_back({type, name,
                          kComplexTypes.Has(dtype)
                              ? absl::StrCat("(", type, ")(", array.Pointer(), ")")
                              : array.Pointer()});
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) pass("in", i, request.inputs[i].dtype, *inputs[i]);
  }
  Arrays outputs(node.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!request.outputs[i].present() && !function.code().Mentions(absl::StrCat("out", i)))
      continue;
    outputs[i] = Allocate(graph[node.outputs[i]].type);
    pass("out", i, graph[node.outputs[i]].type.dtype, *outputs[i]);
  }
  Arrays scratch;
  for (const auto& [dtype, count] : function.scratch()) {
    scratch.push_back(memory.Allocate(dtype, count));
    pass("scratch", scratch.size() - 1, dtype, *scratch.back());
  }
  if (function.code().text().empty()) return outputs;
  const std::string call =
      Define(absl::AsciiStrToLower(node.Operator()), function.code(), parameters);
  code.Add(function.code().Mentions("return")
               ? absl::StrCat("if (", call, ") return ", FailureCode(node, rule.failure), ";")
               : call + ";");
  return outputs;
}

// As a region of its own, with the most items that it can have.
absl::StatusOr<Arrays> GraphWriter::WriteByItems(const Graph& graph, const Node& node,
                                                 const Arrays& inputs) {
  const auto work = fusion::WorkOf(graph, node, costs_.device);
  const auto split =
      work.ok() && !work->has_loop && std::cmp_less(work->cost, costs_.max_instructions)
          ? SplitInto(*work, Product(work->outer))
          : std::nullopt;
  if (!split) {
    return Unsupported(
        "it cannot be written in C; compute it outside the model, or run the model "
        "with the C library");
  }
  std::vector<ValueId> roots(graph.values.size());
  std::iota(roots.begin(), roots.end(), 0);
  fusion::Region region(graph, roots, *split);
  COFACTOR_RETURN_IF_ERROR(region.Add(static_cast<int>(&node - graph.nodes.data()), *split));
  COFACTOR_ASSIGN_OR_RETURN(const fusion::RecordedRegion recorded,
                            std::move(region).Finish([](ValueId) { return true; }));
  Arrays read;
  for (const fusion::Argument& input : recorded.program.inputs)
    read.push_back(inputs[std::ranges::find(node.inputs, input.value) - node.inputs.begin()]);
  return WriteRegion(recorded, graph, read);
}

Arrays GraphWriter::WriteRegion(const fusion::RecordedRegion& region, const Graph& graph,
                                const Arrays& inputs) {
  const fusion::ItemProgram& program = region.program;
  unrolled += std::ssize(program.code);
  Names own_names;
  std::vector<Parameter> parameters;
  const auto pass = [&](bool is_input, const fusion::Argument& argument, const ArrayPtr& array) {
    parameters.push_back(
        {absl::StrCat(is_input ? "const " : "", TypeName(argument.dtype), " *"),
         own_names.Take(absl::StrCat(is_input ? "in_" : "out_", graph[argument.value].name)),
         BlockOfItem(array, argument, region.items)->Pointer()});
    return parameters.back().name;
  };
  std::map<const Node*, int> codes;
  const auto failure_code = [&](const Node& node) {
    int& own = codes[&node];
    return own > 0 ? own : own = FailureCode(node, rules_.For(node).failure);
  };
  RegionContext context{{}, {}, graph.nodes, failure_code};
  for (size_t i = 0; i < inputs.size(); ++i)
    context.inputs.push_back(pass(true, program.inputs[i], inputs[i]));
  Arrays outputs;
  for (const fusion::Argument& output : program.outputs) {
    outputs.push_back(Allocate(graph[output.value].type));
    context.outputs.push_back(pass(false, output, outputs.back()));
  }
  const RegionCode written = c::WriteRegion(program, context, routines);
  const ArrayPtr saved =
      written.saved > 0 ? memory.Allocate(program.dtype, written.saved) : nullptr;
  if (saved)
    parameters.push_back({absl::StrCat(TypeName(program.dtype), " *"), "saved", saved->Pointer()});
  if (region.items > 1)
    code.Add(absl::StrCat("for (ptrdiff_t item = 0; item < ", region.items, "; ++item) {"));
  for (const Code& piece : written.pieces) {
    const std::string call = Define("fused", piece, parameters);
    code.Add(piece.Mentions("return")
                 ? absl::StrCat("if ((failed = ", call, ") != 0) return failed;")
                 : call + ";");
  }
  if (region.items > 1) code.Add("}");
  return outputs;
}

std::string GraphWriter::Define(std::string_view wish, const Code& body,
                                const std::vector<Parameter>& parameters) {
  std::vector<std::string> declared;
  std::vector<std::string> arguments;
  for (const Parameter& parameter : parameters) {
    if (!body.Mentions(parameter.name)) continue;
    declared.push_back(absl::StrCat(parameter.type, "restrict ", parameter.name));
    arguments.push_back(parameter.argument);
  }
  const bool can_fail = body.Mentions("return");
  Code signature;
  signature.Add(absl::StrCat(declared.empty() ? "void" : absl::StrJoin(declared, ", "), ") {"));
  const std::string text =
      absl::StrCat("(\n", signature.text(), body.text(), can_fail ? "  return 0;\n" : "", "}\n\n");
  std::string& name = function_names_[text];
  if (name.empty()) {
    name = names.Take(absl::StrCat(wish, "_", function_names_.size()));
    absl::StrAppend(&functions, "static COFACTOR_NOINLINE ", can_fail ? "int " : "void ", name,
                    text);
  }
  return absl::StrCat(name, "(", absl::StrJoin(arguments, ", "), ")");
}

}  // namespace cofactor::c
