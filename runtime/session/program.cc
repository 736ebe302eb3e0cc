#include "cofactor/runtime/session/program.h"

#include "absl/cleanup/cleanup.h"
#include "absl/memory/memory.h"
#include "cofactor/runtime/kernel/cancellation.h"
#include "cofactor/runtime/session/input_check.h"
#include "cofactor/runtime/session/prepare.h"

namespace cofactor {
namespace {

constexpr size_t kPlansPerStage = 16;
constexpr std::string_view kHostDecides = "the host has to read a size, a count or a condition";
constexpr std::string_view kHostCopies =
    "an input or output is on another device, or an output overlaps an input";

void TimeSteps(Plan& plan, const StepHandler& on_step) {
  for (size_t i = 0; Step& step : plan.steps) {
    step.kernel.run = [&on_step, run = std::move(step.kernel.run),
                       summary = plan.summaries[i++]](const KernelArgs& args) {
      const auto begin = std::chrono::steady_clock::now();
      absl::Status status = run(args);
      status.Update(args.stream.Wait());
      on_step({summary.label, begin, std::chrono::steady_clock::now(), summary.parts});
      return status;
    };
  }
}

// Whether any of the tensors, which have these sizes, shares memory with a block.
bool Overlap(std::span<const Tensor> tensors, const size_t* sizes, const void* block,
             size_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(block);
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) {
    const auto other = reinterpret_cast<uintptr_t>(tensor.data());
    const size_t size = *sizes++;
    return other != 0 && other < begin + bytes && begin < other + size;
  });
}

// Control flow reads counts and conditions on the host.
bool IsCountOrCondition(const Tensor& tensor) {
  return !kInexactTypes.Has(tensor.dtype()) && tensor.size() == 1;
}

// Whether the plan only copies out counts and conditions that followed from the shapes.
bool KnowsItsOutputs(const Plan& plan) {
  return plan.steps.size() == plan.outputs.size() &&
         std::ranges::all_of(plan.outputs, [](const TensorSpec& output) {
           return output.constant.defined() && IsCountOrCondition(output.constant);
         });
}

// A second run would repeat the warnings of the first.
bool Fuses(const SessionOptions& options) { return options.fuse && !options.check_condition; }

absl::Status MoveTo(Device device, Tensor& tensor) {
  if (tensor.device() == device) return absl::OkStatus();
  COFACTOR_ASSIGN_OR_RETURN(tensor, tensor.To(device));
  return absl::OkStatus();
}

// Whether the outputs are the inputs, and nothing else holds those. So it is after a last If or
// Loop.
bool OnlyHandsOn(const Graph& graph, std::span<const Tensor> inputs, const TensorPool& pool) {
  return graph.nodes.empty() &&
         std::ranges::equal(graph.inputs, graph.outputs, {}, &GraphInput::value,
                            &GraphOutput::value) &&
         std::ranges::all_of(inputs, [&](const Tensor& x) { return pool.IsLastHolder(x); });
}

}  // namespace

absl::StatusOr<std::unique_ptr<Program>> Program::Create(Graph graph, ProgramContext& context,
                                                         std::string place) {
  COFACTOR_ASSIGN_OR_RETURN(
      graph, Prepare(std::move(graph), context.options, context.provider.device().kind));
  for (GraphInput& input : graph.inputs) {
    if (!input.default_value.defined()) continue;
    COFACTOR_ASSIGN_OR_RETURN(input.default_value,
                              input.default_value.To(context.provider.device()));
  }
  const Cuts cuts = Fuses(context.options) ? Cuts::kWhereShapesNeedData : Cuts::kAroundControlFlow;
  return OfPrepared(std::move(graph), context, std::move(place),
                    context.options.node_by_node ? Cuts::kAfterEachNode : cuts);
}

absl::StatusOr<std::unique_ptr<Program>> Program::OfPrepared(Graph graph, ProgramContext& context,
                                                             std::string place, Cuts cuts) {
  COFACTOR_ASSIGN_OR_RETURN(auto stages, SplitIntoStages(graph, cuts));
  auto program =
      absl::WrapUnique(new Program(std::move(graph), std::move(stages), context, std::move(place)));
  const Stage& first = program->stages_[0];
  program->is_one_plan_ = program->stages_.size() == 1 &&
                          first.input_slots.size() == program->graph_.inputs.size() &&
                          std::ranges::count(first.by_value, true) == 0;
  for (size_t stage = 0; stage < program->stages_.size(); ++stage) {
    if (!program->stages_[stage].has_control_flow) continue;
    if (cuts != Cuts::kWhereShapesNeedData) {
      COFACTOR_RETURN_IF_ERROR(program->CreateSubprograms(stage));
      continue;
    }
    const std::string own_place =
        program->stages_.size() == 1 ? program->place_ : program->NameOfStage(stage) + ", ";
    COFACTOR_ASSIGN_OR_RETURN(
        program->states_[stage].in_pieces,
        OfPrepared(program->stages_[stage].graph, context, own_place, Cuts::kAroundControlFlow));
  }
  return program;
}

// A capture that is a constant here becomes one there.
absl::Status Program::CreateSubprograms(size_t stage) {
  const Graph& outer = stages_[stage].graph;
  const Node& node = outer.nodes.front();
  for (const auto& [name, subgraph] : node.Subgraphs()) {
    Graph body = *subgraph;
    const auto [begin, end] = node.CaptureRange(name);
    for (size_t i = begin; i < end; ++i)
      body.values[body.inputs[body.inputs.size() - (end - i)].value].constant =
          outer[node.inputs[i]].constant;
    const std::string place =
        absl::StrCat(NameOfStage(stage), " (", node.Describe(), "), ", name, ", ");
    COFACTOR_ASSIGN_OR_RETURN(states_[stage].subgraphs[name],
                              Annotate(Create(std::move(body), context_, place), node.Describe()));
  }
  return absl::OkStatus();
}

absl::Status Program::Run(Executor& executor, std::span<const Tensor> inputs,
                          std::span<Tensor> outputs, Destination destination) {
  // Inputs that fit a plan are like some that have passed the checks.
  const auto is_in_place = [&](const Tensor& x) {
    return x.device() == device_ && x.data() != nullptr;
  };
  const auto plan = is_one_plan_ && std::ranges::all_of(inputs, is_in_place)
                        ? KnownPlan(0, inputs, Fuses(context_.options))
                        : nullptr;
  if (!plan || !plan->obstacle.empty())
    return RunStages(executor, {inputs.begin(), inputs.end(), &executor.lists}, outputs,
                     destination);
  absl::Status status = RunPlan(0, executor, plan, inputs, outputs, destination);
  if (status.ok() || !stages_[0].has_control_flow) return status;
  TensorList copies(inputs.begin(), inputs.end(), &executor.lists);
  return RunByHost(0, executor, copies, outputs, destination, status, context_.plans_made);
}

absl::Status Program::RunStages(Executor& executor, TensorList slots, std::span<Tensor> outputs,
                                Destination destination) {
  COFACTOR_RETURN_IF_ERROR(CheckInputs(graph_, slots));
  if (stages_.size() > 1) COFACTOR_RETURN_IF_ERROR(executor.TakeOver(kHostDecides));
  for (size_t stage = 0; stage + 1 < stages_.size(); ++stage) {
    TensorList results(stages_[stage].graph.outputs.size(), &executor.lists);
    COFACTOR_RETURN_IF_ERROR(RunStage(stage, executor, slots, results, {device_}));
    std::ranges::move(results, std::back_inserter(slots));
  }
  return RunStage(stages_.size() - 1, executor, slots, outputs, destination);
}

std::shared_ptr<const Plan> Program::KnownPlan(size_t stage, std::span<const Tensor> inputs,
                                               bool with_fusion) {
  auto& plans = states_[stage].plans;
  const std::scoped_lock lock(plans_mutex_);
  const auto found = std::ranges::find_if(plans, [&](const auto& plan) {
    return plan->with_fusion == with_fusion && plan->Fits(inputs);
  });
  if (found == plans.end()) return nullptr;
  plans.splice(plans.begin(), plans, found);
  return plans.front();
}

absl::StatusOr<std::shared_ptr<const Plan>> Program::PlanFor(size_t stage,
                                                             std::span<const Tensor> inputs,
                                                             bool with_fusion) {
  if (auto known = KnownPlan(stage, inputs, with_fusion)) return known;
  COFACTOR_ASSIGN_OR_RETURN(
      Plan plan, MakePlan(stages_[stage].graph, inputs, stages_[stage].by_value, context_.provider,
                          context_.options, with_fusion, context_.constants));
  if (context_.options.on_step) TimeSteps(plan, context_.options.on_step);
  PlanSummary summary{NameOfStage(stage), std::exchange(plan.summaries, {})};
  if (!plan.obstacle.empty() && !states_[stage].in_pieces)
    summary.steps = {
        {stages_[stage].graph.nodes[0].Describe(), "run by the host: " + plan.obstacle}};
  if (context_.options.on_plan && (plan.obstacle.empty() || !summary.steps.empty()))
    context_.options.on_plan(summary);
  const std::scoped_lock lock(plans_mutex_);
  context_.peak_bytes = std::max(context_.peak_bytes.load(), plan.total_bytes);
  ++context_.plans_made;
  auto& plans = states_[stage].plans;
  if (plans.size() == kPlansPerStage) plans.pop_back();
  return plans.emplace_front(std::make_shared<const Plan>(std::move(plan)));
}

// Whether the plan can write straight into the tensor that is given for an output.
absl::StatusOr<bool> Program::CanWrite(size_t i, const Plan& plan, std::span<const Tensor> inputs,
                                       std::span<const Tensor> outputs) const {
  const Tensor& given = outputs[i];
  const TensorSpec& spec = plan.outputs[i];
  const auto refuse = [&](const auto&... why) {
    return Invalid("the tensor given for output \"", graph_.outputs[i].name, "\" ", why...);
  };
  if (!Describes(spec, given)) {
    return refuse("is ", ToString(given.type()), ", but the result is ",
                  ToString(TensorType{spec.dtype, ToDims(spec.shape)}));
  }
  const size_t* const sizes = &plan.bytes[inputs.size()];
  if (given.data() == nullptr && sizes[i] > 0) return refuse("has a null pointer for its data");
  if (Overlap(outputs.first(i), sizes, given.data(), sizes[i]))
    return refuse("overlaps another output");
  return given.device() == device_ && !Overlap(inputs, plan.bytes.data(), given.data(), sizes[i]);
}

absl::Status Program::RunStage(size_t index, Executor& executor, TensorList& slots,
                               std::span<Tensor> outputs, Destination destination) {
  COFACTOR_RETURN_IF_ERROR(CancellationScope::Check());
  const Stage& stage = stages_[index];
  TensorList inputs(stage.input_slots.size(), &executor.lists);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& slot = slots[stage.input_slots[i]];
    inputs[i] = stage.last_reader[i] ? std::move(slot) : slot;
  }
  if (!stage.has_control_flow) return RunPlanned(index, executor, inputs, outputs, destination);
  const size_t known_plans = context_.plans_made;
  const absl::Status fused = Fuses(context_.options) && !context_.options.node_by_node
                                 ? RunPlanned(index, executor, inputs, outputs, destination)
                                 : NeedsUnfusedRun();
  return RunByHost(index, executor, inputs, outputs, destination, fused, known_plans);
}

// Goes on with a stage that has control flow, if its fused run has asked for that.
absl::Status Program::RunByHost(size_t index, Executor& executor, TensorList& inputs,
                                std::span<Tensor> outputs, Destination destination,
                                const absl::Status& fused, size_t known_plans) {
  if (fused.code() != NeedsUnfusedRun().code()) return fused;
  // What a stopped kernel says begins with its name.
  if (const absl::Status stopped = CancellationScope::Check(); !stopped.ok())
    return {stopped.code(), absl::StrCat(fused.message(), stopped.message())};
  COFACTOR_RETURN_IF_ERROR(executor.TakeOver(kHostDecides));
  if (Program* const pieces = states_[index].in_pieces.get())
    return pieces->RunStages(executor, std::move(inputs), outputs, destination);
  if (context_.plans_made != known_plans) Rehearse(index, executor, inputs);
  return RunControlFlow(index, executor, inputs, outputs);
}

// Plans the branches and iterations that this run may not come to, and makes room for them, so that
// a later run in real time has no need to. What fails here fails again when it is really run.
void Program::Rehearse(size_t index, Executor& executor, const TensorList& inputs) {
  if (executor.rehearses || context_.options.threads > 1 || !device_.is_cpu()) return;
  executor.rehearses = true;
  const absl::Cleanup end = [&] { executor.rehearses = false; };
  TensorList same(inputs, &executor.lists);
  TensorList outputs(stages_[index].graph.outputs.size(), &executor.lists);
  RunControlFlow(index, executor, same, outputs).IgnoreError();
}

// With control flow, NeedsUnfusedRun is left to the caller.
absl::Status Program::RunPlanned(size_t index, Executor& executor, TensorList& inputs,
                                 std::span<Tensor> outputs, Destination destination) {
  const Stage& stage = stages_[index];
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!stage.by_value[i]) continue;
    if (executor.rehearses) return Unsupported("its shapes depend on data");
    if (!inputs[i].device().is_cpu()) COFACTOR_RETURN_IF_ERROR(executor.TakeOver(kHostDecides));
    COFACTOR_RETURN_IF_ERROR(MoveTo(Device(), inputs[i]));
  }
  if (OnlyHandsOn(stage.graph, inputs, executor.tensors) && destination.home == device_ &&
      destination.allocate == nullptr && std::ranges::none_of(outputs, &Tensor::defined)) {
    for (Tensor& input : inputs) COFACTOR_RETURN_IF_ERROR(MoveTo(device_, input));
    std::ranges::move(inputs, outputs.begin());
    return absl::OkStatus();
  }
  COFACTOR_ASSIGN_OR_RETURN(const auto plan, PlanFor(index, inputs, Fuses(context_.options)));
  if (!plan->obstacle.empty()) return NeedsUnfusedRun();
  if (index + 1 < stages_.size() && KnowsItsOutputs(*plan)) {
    std::ranges::transform(plan->outputs, outputs.begin(), &TensorSpec::constant);
    return absl::OkStatus();
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (stage.by_value[i] || inputs[i].device() == device_) continue;
    COFACTOR_RETURN_IF_ERROR(executor.TakeOver(kHostCopies));
    COFACTOR_RETURN_IF_ERROR(MoveTo(device_, inputs[i]));
  }
  return RunPlan(index, executor, plan, inputs, outputs, destination);
}

absl::Status Program::RunPlan(size_t index, Executor& executor,
                              const std::shared_ptr<const Plan>& plan,
                              std::span<const Tensor> inputs, std::span<Tensor> outputs,
                              Destination destination) {
  TensorList own(&executor.lists);  // all that the plan writes, unless those are the outputs
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorSpec& spec = plan->outputs[i];
    if (destination.allocate != nullptr && !outputs[i].defined()) {
      COFACTOR_ASSIGN_OR_RETURN(outputs[i], (*destination.allocate)(i, spec.dtype, spec.shape));
    }
    if (outputs[i].defined()) {
      COFACTOR_ASSIGN_OR_RETURN(const bool is_direct, CanWrite(i, *plan, inputs, outputs));
      if (is_direct) continue;
    }
    const bool is_copied = outputs[i].defined() || destination.home != device_;
    if (is_copied) COFACTOR_RETURN_IF_ERROR(executor.TakeOver(kHostCopies));
    own.resize(outputs.size());
    COFACTOR_ASSIGN_OR_RETURN(own[i], is_copied || destination.comes_back || !is_one_plan_
                                          ? executor.tensors.Take(spec.dtype, spec.shape, device_)
                                          : Tensor::Allocate(spec.dtype, spec.shape, device_));
  }
  for (size_t i = 0; i < own.size(); ++i) {
    if (!own[i].defined()) own[i] = outputs[i];
  }
  const std::span<const Tensor> targets = own.empty() ? outputs : std::span(own);
  const WarningHandler& on_warning = context_.options.on_warning;
  absl::Status status = executor.Run(plan, inputs, targets, on_warning);
  if (!status.ok() && status.code() == NeedsUnfusedRun().code() &&
      !stages_[index].has_control_flow) {
    COFACTOR_ASSIGN_OR_RETURN(const auto unfused, PlanFor(index, inputs, false));
    status = executor.Run(unfused, inputs, targets, on_warning);
  }
  COFACTOR_RETURN_IF_ERROR(status);
  for (size_t i = 0; i < own.size(); ++i) {
    if (outputs[i].defined()) {
      if (outputs[i].data() != own[i].data()) COFACTOR_RETURN_IF_ERROR(outputs[i].CopyFrom(own[i]));
    } else {
      COFACTOR_RETURN_IF_ERROR(MoveTo(destination.home, own[i]));
      outputs[i] = std::move(own[i]);
    }
  }
  return absl::OkStatus();
}

absl::Status Program::RunControlFlow(size_t index, Executor& executor, TensorList& inputs,
                                     std::span<Tensor> outputs) {
  for (Tensor& input : inputs) {
    if (!IsCountOrCondition(input)) COFACTOR_RETURN_IF_ERROR(MoveTo(device_, input));
  }
  const Graph& graph = stages_[index].graph;
  const Node& node = graph.nodes.front();
  TensorList by_id(graph.values.size(), &executor.lists);
  for (size_t id = 0; id < by_id.size(); ++id) by_id[id] = graph.values[id].constant;
  for (size_t i = 0; i < inputs.size(); ++i) by_id[graph.inputs[i].value] = inputs[i];
  TensorList operands(&executor.lists);
  for (const ValueId id : node.inputs) operands.push_back(id == kNoValue ? Tensor() : by_id[id]);

  const auto call = [&](std::string_view attribute,
                        TensorList slots) -> absl::StatusOr<TensorList> {
    Program& body = *states_[index].subgraphs.find(attribute)->second;
    const auto [begin, end] = node.CaptureRange(attribute);
    slots.insert(slots.end(), operands.data() + begin, operands.data() + end);
    TensorList results(body.graph().outputs.size(), &executor.lists);
    COFACTOR_RETURN_IF_ERROR(body.RunStages(executor, std::move(slots), results, {device_}));
    return results;
  };
  const absl::StatusOr<TensorList> found = node.op->control->run(
      {node, operands, device_, call, std::bind_front(&TensorPool::Take, &executor.tensors),
       &executor.lists, executor.rehearses});
  if (!found.ok()) return Annotate(found.status(), node.Describe());
  const TensorList& results = *found;
  for (size_t i = 0; i < results.size(); ++i) {
    if (const TensorType& expected = graph[node.outputs[i]].type; !HasType(results[i], expected)) {
      return Invalid(node.Describe(), ": output ", i, " is ", ToString(results[i].type()),
                     ", and not ", ToString(expected));
    }
    by_id[node.outputs[i]] = results[i];
  }
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = by_id[graph.outputs[i].value];
  return absl::OkStatus();
}

}  // namespace cofactor
