// Branches and loops become those of C, around the calls that their bodies make.
#include "cofactor/ops/control/loop_inputs.h"
#include "cofactor/ops/fusion/c/graph_writer.h"
#include "cofactor/ops/fusion/partition/record_node.h"
#include "cofactor/ops/register.h"

namespace cofactor::c {
namespace {

Arrays AllocateOutputs(GraphWriter& writer, const NodeView& view) {
  Arrays outputs;
  for (size_t i = 0; i < view.node().outputs.size(); ++i)
    outputs.push_back(writer.Allocate(view.output(i).type));
  return outputs;
}

absl::StatusOr<Arrays> WriteIf(GraphWriter& writer, const NodeView& view, const Arrays& inputs) {
  Arrays outputs = AllocateOutputs(writer, view);
  for (const std::string_view branch : {"then_branch", "else_branch"}) {
    writer.code.Add(branch == "then_branch" ? "if (" + inputs[0]->First() + ") {" : "} else {");
    COFACTOR_ASSIGN_OR_RETURN(
        const Arrays results,
        writer.Write(*view.node().Get<Subgraph>(branch), CapturesOf(view.node(), branch, inputs)));
    for (size_t i = 0; i < outputs.size(); ++i)
      writer.Copy(*outputs[i], *results[i], view.output(i).type);
  }
  writer.code.Add("}");
  return outputs;
}

ArrayPtr RowOf(const ArrayPtr& sequence, const TensorType& type, const std::string& step) {
  return PartOf(sequence, absl::StrCat(step, " * ", fusion::NumbersIn(ItemType(type))));
}

// Opens the loop. The body of a Loop gets the iteration and the condition as arrays too.
void BeginLoop(GraphWriter& writer, const NodeView& view, const std::string& step,
               Arrays& parameters) {
  const LoopParts parts(view.node());
  if (parts.is_scan) {
    return writer.code.Add(absl::Substitute("for (ptrdiff_t $0 = 0; $0 < $1; ++$0) {", step,
                                            view.shape(parts.carried)[0]));
  }
  const std::string limit = parameters[0] ? step + " < " + parameters[0]->First() + " && " : "";
  const std::string at_first = parameters[1] ? parameters[1]->First() : "1";
  parameters[0] = writer.memory.Allocate(kInt64, 1);
  parameters[1] = writer.memory.Allocate(kBool, 1);
  writer.code.Add(absl::Substitute("$1 = $2;\nfor (int64_t $0 = 0; $3$1; ++$0) {\n$4 = $0;", step,
                                   parameters[1]->First(), at_first, limit,
                                   parameters[0]->First()));
}

// The carried values live in the outputs.
absl::StatusOr<Arrays> WriteLoop(GraphWriter& writer, const NodeView& view, const Arrays& inputs) {
  const LoopParts parts(view.node());
  Arrays outputs = AllocateOutputs(writer, view);
  const std::string step = writer.names.Take("step");
  Arrays parameters = inputs;
  for (size_t i = 0; i < parts.carried; ++i) {
    writer.Copy(*outputs[i], *inputs[parts.first_input + i], view.output(i).type);
    parameters[parts.first_input + i] = outputs[i];
  }
  for (size_t i = parts.carried; i < parts.carried + parts.sequences; ++i)
    parameters[i] = RowOf(inputs[i], view.input(i).type, step);
  BeginLoop(writer, view, step, parameters);
  COFACTOR_ASSIGN_OR_RETURN(Arrays results, writer.Write(parts.body, parameters));

  // The next values take their places one after another, so none may lie in the place of another.
  const auto place = [&](size_t i) {
    return parameters[parts.first_input - parts.first_result + i];
  };
  const auto type = [&](size_t i) { return parts.body[parts.body.outputs[i].value].type; };
  const size_t first_stacked = parts.first_result + parts.carried;
  for (size_t i = first_stacked; i < results.size(); ++i) {
    const size_t output = i - parts.first_result;
    writer.Copy(*RowOf(outputs[output], view.output(output).type, step), *results[i], type(i));
  }
  for (size_t i = 0; i < first_stacked; ++i) {
    if (results[i] != place(i) && std::ranges::count(parameters, results[i]) > 0)
      results[i] = writer.CopyOf(*results[i], type(i));
  }
  for (size_t i = 0; i < first_stacked; ++i) writer.Copy(*place(i), *results[i], type(i));
  writer.code.Add("}");
  return outputs;
}

}  // namespace

void AddControlRules(Rules& rules) {
  rules.Add({"If"}, {.write_inline = WriteIf});
  rules.Add({"Loop", "Scan"}, {.write_inline = WriteLoop});
}

}  // namespace cofactor::c
