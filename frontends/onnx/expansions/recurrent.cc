// RNN, GRU and LSTM, as a Scan for each direction.
#include "cofactor/frontends/onnx/expansions/expansion.h"
#include "cofactor/ops/control/control.h"

namespace cofactor {
namespace {

using GateFunction = std::function<Value(Value)>;

// `alpha` and `beta` are the lists that are left; a function takes its numbers from their fronts.
absl::StatusOr<GateFunction> ReadGateFunction(const std::string& name,
                                              std::span<const double>& alpha,
                                              std::span<const double>& beta) {
  constexpr int64_t kOpset = 22;
  constexpr auto kOperators =
      std::to_array<std::string_view>({"Relu", "Tanh", "Sigmoid", "LeakyRelu", "ThresholdedRelu",
                                       "HardSigmoid", "Elu", "Softsign", "Softplus"});
  const bool is_own = name == "Affine" || name == "ScaledTanh";
  if (!is_own && std::ranges::count(kOperators, name) == 0)
    return Unsupported("the activation \"", name, "\" is not supported");
  Attributes numbers = is_own ? Attributes{{"alpha", 1.0}, {"beta", name == "Affine" ? 0.0 : 1.0}}
                              : DeclaredAttributes("", name, kOpset);
  for (auto& [which, number] : numbers) {
    std::span<const double>& list = which == "alpha" ? alpha : beta;
    if (list.empty()) continue;
    number = list.front();
    list = list.subspan(1);
  }
  return [=](Value x) {
    if (is_own) {
      const double a = std::get<double>(numbers.at("alpha"));
      const double b = std::get<double>(numbers.at("beta"));
      return name == "Affine" ? a * x + b : a * Tanh(b * x);
    }
    const auto outputs = FindTranslator("", name)({x.builder(), name, kOpset, {x}, numbers});
    return outputs.ok() ? outputs->front() : x.builder().Fail(outputs.status());
  };
}

// One direction of a node.
struct Cell {
  // The i-th of the blocks, each as wide as the state, along the last axis.
  Value Block(Value x, int i, int count = 1) const {
    return Slice(x, -1, width * i, width * (i + count));
  }

  Value Activate(int function, Value x) const {
    if (c.Has("clip")) x = Clip(x, ScalarLike(x, -c.Float("clip")), ScalarLike(x, c.Float("clip")));
    return functions[function](x);
  }

  const Call& c;
  std::span<const GateFunction> functions;
  Value width;
  Value recurrence;  // Rᵀ
  Value bias;        // that goes with R
  Value peepholes;
};

// Each gives the next states, from the states and from x·Wᵀ with its bias.
using CellStep = std::vector<Value> (*)(const Cell&, const std::vector<Value>& states, Value input);

std::vector<Value> RnnStep(const Cell& cell, const std::vector<Value>& states, Value input) {
  return {cell.Activate(0, input + MatMul(states[0], cell.recurrence) + cell.bias)};
}

// The blocks are the update gate, the reset gate and the candidate.
std::vector<Value> GruStep(const Cell& cell, const std::vector<Value>& states, Value input) {
  const Value h = states[0];
  const auto recurrent = [&](Value x, int block, int count) {
    return MatMul(x, cell.Block(cell.recurrence, block, count)) +
           cell.Block(cell.bias, block, count);
  };
  const Value gates = cell.Activate(0, cell.Block(input, 0, 2) + recurrent(h, 0, 2));
  const Value update = cell.Block(gates, 0);
  const Value reset = cell.Block(gates, 1);
  const Value memory =
      cell.c.Flag("linear_before_reset") ? reset * recurrent(h, 2, 1) : recurrent(reset * h, 2, 1);
  return {(1 - update) * cell.Activate(1, cell.Block(input, 2) + memory) + update * h};
}

// The blocks are the input, output and forget gates, and the candidate.
std::vector<Value> LstmStep(const Cell& cell, const std::vector<Value>& states, Value input) {
  const Value sums = input + MatMul(states[0], cell.recurrence) + cell.bias;
  const auto gate = [&](int block, Value memory) {
    const Value sum = cell.Block(sums, block);
    return cell.Activate(0,
                         cell.peepholes ? sum + cell.Block(cell.peepholes, block) * memory : sum);
  };
  const Value admit = gate(0, states[1]);
  const Value keep = cell.c.Flag("input_forget") ? 1 - admit : gate(2, states[1]);
  const Value memory = keep * states[1] + admit * cell.Activate(1, cell.Block(sums, 3));
  return {gate(1, memory) * cell.functions[2](memory), memory};
}

struct Recurrence {
  CellStep step;
  int blocks;
  int states;
  std::vector<std::string> default_functions;
};

// The last states, each [batch, width], and then the first state at every step. x is [time, batch,
// features], and a sequence keeps its states beyond its length.
std::vector<Value> RunDirection(const Call& c, const Recurrence& kind,
                                std::span<const GateFunction> functions, Value x, int direction,
                                bool backwards) {
  const auto own = [&](Value both, int64_t axis = 0) {
    return both ? Gather(both, x.builder().Scalar(direction, kInt64), axis) : both;
  };
  const auto in_order = [&](Value sequence) {
    return backwards ? Slice(sequence, 0, -1, INT64_MIN, -1) : sequence;
  };
  const Value width = c.Has("hidden_size") ? c.Size(c.Int("hidden_size")) : SizeAlong(c[2], -1);
  const Value all_blocks = width * kind.blocks;
  const Value r = RequireEqual(own(c[2]), ShapeOf(c[2], 1), Concat({all_blocks, width}, 0),
                               "the shape of R does not fit hidden_size");
  const Value biases = Reshape(c[3] ? own(c[3]) : Expand(ScalarLike(x, 0), all_blocks * 2),
                               Concat({c.Size(2), all_blocks}, 0));
  const Cell cell{c, functions, width, Transpose(r, {1, 0}), Slice(biases, 0, 1, 2), own(c[7])};

  const Value state_shape = Concat({SizeAlong(x, 1), width}, 0);
  std::vector<Value> initial(kind.states);
  for (int i = 0; i < kind.states; ++i)
    initial[i] = c[5 + i] ? Reshape(own(c[5 + i], c.Int("layout")), state_shape)
                          : Expand(ScalarLike(x, 0), state_shape);
  std::vector sequences = {
      in_order(MatMul(x, Transpose(own(c[1]), {1, 0})) + Slice(biases, 0, 0, 1))};
  if (c[4]) sequences.push_back(in_order(Less(Iota(x, 0), Unsqueeze(Cast(c[4], kInt64), {1}))));

  std::vector<Value> results = Scan(
      initial, sequences, [&](const std::vector<Value>& states, const std::vector<Value>& items) {
        std::vector<Value> next = kind.step(cell, states, items[0]);
        next.push_back(c[4] ? Where(items[1], next[0], 0) : next[0]);
        for (int i = 0; c[4] && i < kind.states; ++i) next[i] = Where(items[1], next[i], states[i]);
        for (Value& value : next) value = Reshape(value, state_shape);
        return next;
      });
  results.resize(kind.states + 1, x);  // a Scan that failed may give fewer
  results.back() = in_order(results.back());
  return results;
}

Expanded Recurrent(const Call& c, const Recurrence& kind) {
  const int directions = c.Text("direction") == "bidirectional" ? 2 : 1;
  const size_t each = kind.default_functions.size();
  const std::vector<std::string> names = SplitStrings(c.Text("activations"));
  if (!names.empty() && names.size() < directions * each)
    return Invalid("activations needs ", directions * each, " names");
  if (c.Int("layout") != 0 && c.Int("layout") != 1) return Invalid("layout must be 0 or 1");
  std::span<const double> alpha = c.Get<std::vector<double>>("activation_alpha");
  std::span<const double> beta = c.Get<std::vector<double>>("activation_beta");
  std::vector<GateFunction> functions(directions * each);
  for (size_t i = 0; i < functions.size(); ++i) {
    COFACTOR_ASSIGN_OR_RETURN(
        functions[i],
        ReadGateFunction(names.empty() ? kind.default_functions[i % each] : names[i], alpha, beta));
  }

  const int64_t layout = c.Int("layout");
  const Value x = RequireEqual(MoveAxis(c[0], layout, 0), SizeAlong(c[1], 0), c.Size(directions),
                               "W needs a matrix for each direction");
  std::vector<std::vector<Value>> parts(1 + kind.states);  // of Y, Y_h and Y_c
  for (int d = 0; d < directions; ++d) {
    const std::vector<Value> results =
        RunDirection(c, kind, std::span(functions).subspan(d * each, each), x, d,
                     d == 1 || c.Text("direction") == "reverse");
    parts[0].push_back(Unsqueeze(
        layout == 1 ? Transpose(results.back(), {1, 0, 2}) : results.back(), {1 + layout}));
    for (int i = 0; i < kind.states; ++i) parts[1 + i].push_back(Unsqueeze(results[i], {layout}));
  }
  std::vector outputs = {Concat(parts[0], 1 + layout)};
  for (int i = 0; i < kind.states; ++i)
    outputs.push_back(Cast(Concat(parts[1 + i], layout), c.node.inputs[0].dtype()));
  return outputs;
}

Expansion RecurrentLayer(const char* name, int most_inputs, Attributes attributes,
                         const Recurrence& kind) {
  attributes.insert({{"activation_alpha", std::vector<double>()},
                     {"activation_beta", std::vector<double>()},
                     {"activations", ""},
                     {"clip", 0.0},
                     {"direction", "forward|reverse|bidirectional"},
                     {"hidden_size", 0},
                     {"layout", 0}});
  return {name,
          kFloatTypes,
          {3, most_inputs},
          std::move(attributes),
          [kind](const Call& c) { return Recurrent(c, kind); },
          Bounds{3}};
}

}  // namespace

Expansions RecurrentExpansions() {
  return {
      RecurrentLayer("RNN", 6, {}, {RnnStep, 1, 1, {"Tanh"}}),
      RecurrentLayer("GRU", 6, {{"linear_before_reset", 0}}, {GruStep, 3, 1, {"Sigmoid", "Tanh"}}),
      RecurrentLayer("LSTM", 8, {{"input_forget", 0}},
                     {LstmStep, 4, 2, {"Sigmoid", "Tanh", "Tanh"}})};
}

}  // namespace cofactor
