// A graph made ready for one device: passes applied, simplified, and cut into stages, each with a
// bounded cache of plans. Thread-safe.
//
// Where the loops and branches of a stage cannot all be fused, or a check fails in one, the stage
// is run by a program of its own, in which each of them is a stage. If that one cannot be fused
// either, the host runs it, and each of its subgraphs is again a program.
#pragma once

#include <atomic>
#include <list>

#include "cofactor/runtime/graph/control_flow.h"
#include "cofactor/runtime/mutex.h"
#include "cofactor/runtime/session/executor.h"
#include "cofactor/runtime/session/stages.h"

namespace cofactor {

// What a program shares with those of its subgraphs.
struct ProgramContext {
  Provider& provider;
  SessionOptions options;
  DeviceConstants constants = {};
  std::atomic<size_t> peak_bytes = 0;  // of the largest plan
  std::atomic<size_t> plans_made = 0;
};

class Program {
 public:
  // `context` must outlive the program. `place` says where a subgraph is, for PlanSummary::stage.
  static absl::StatusOr<std::unique_ptr<Program>> Create(Graph graph, ProgramContext& context,
                                                         std::string place = "");

  const Graph& graph() const { return graph_; }

  // Where the outputs that are not yet defined are made.
  struct Destination {
    Device home;
    const OutputAllocator* allocate = nullptr;  // only if `home` is the program's device
    bool comes_back = true;  // to the executor's pool, as what a caller is given does not
  };

  absl::Status Run(Executor& executor, std::span<const Tensor> inputs, std::span<Tensor> outputs,
                   Destination destination);

 private:
  struct StageState {
    std::list<std::shared_ptr<const Plan>> plans;  // latest used first
    std::map<std::string, std::unique_ptr<Program>, std::less<>> subgraphs;
    std::unique_ptr<Program> in_pieces;
  };

  static absl::StatusOr<std::unique_ptr<Program>> OfPrepared(Graph graph, ProgramContext& context,
                                                             std::string place, Cuts cuts);

  Program(Graph graph, std::vector<Stage> stages, ProgramContext& context, std::string place)
      : graph_(std::move(graph)),
        stages_(std::move(stages)),
        context_(context),
        place_(std::move(place)),
        states_(stages_.size()) {}

  std::string NameOfStage(size_t stage) const {
    return absl::StrCat(place_, "stage ", stage + 1, " of ", stages_.size());
  }
  absl::Status CreateSubprograms(size_t stage);
  std::shared_ptr<const Plan> KnownPlan(size_t stage, std::span<const Tensor> inputs,
                                        bool with_fusion);
  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(size_t stage, std::span<const Tensor> inputs,
                                                      bool with_fusion);
  absl::StatusOr<bool> CanWrite(size_t i, const Plan& plan, std::span<const Tensor> inputs,
                                std::span<const Tensor> outputs) const;
  // `slots` has the inputs, each of which is let go after the last stage that reads it.
  absl::Status RunStages(Executor& executor, TensorList slots, std::span<Tensor> outputs,
                         Destination destination);
  absl::Status RunStage(size_t index, Executor& executor, TensorList& slots,
                        std::span<Tensor> outputs, Destination destination);
  absl::Status RunPlanned(size_t index, Executor& executor, TensorList& inputs,
                          std::span<Tensor> outputs, Destination destination);
  absl::Status RunPlan(size_t index, Executor& executor, const std::shared_ptr<const Plan>& plan,
                       std::span<const Tensor> inputs, std::span<Tensor> outputs,
                       Destination destination);
  absl::Status RunByHost(size_t index, Executor& executor, TensorList& inputs,
                         std::span<Tensor> outputs, Destination destination,
                         const absl::Status& fused, size_t known_plans);
  void Rehearse(size_t index, Executor& executor, const TensorList& inputs);
  absl::Status RunControlFlow(size_t index, Executor& executor, TensorList& inputs,
                              std::span<Tensor> outputs);

  const Graph graph_;
  const std::vector<Stage> stages_;
  ProgramContext& context_;
  const Device device_ = context_.provider.device();
  const std::string place_;
  bool is_one_plan_ = false;  // which reads all inputs, and is found by their types alone
  Mutex plans_mutex_;
  std::vector<StageState> states_;
};

}  // namespace cofactor
