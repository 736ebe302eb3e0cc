#include "support/rule_cases.h"

#include <random>

namespace cofactor::testing {
namespace {

class Cases {
 public:
  // The operator, applied to the inputs and then to `constants`.
  void Add(const std::string& op, const std::vector<Shape>& shapes,
           const Attributes& attributes = {}, const Tensors& constants = {}) {
    Add(op, shapes, [=](Values x) {
      for (const Tensor& constant : constants) x.push_back(x[0].builder().Constant(constant));
      return ApplyAll(op, x, attributes);
    });
  }

  void Add(const std::string& op, const std::vector<Shape>& shapes, const GraphFunction& function) {
    for (const DType dtype : {kFloat64, kComplex128}) {
      if (Registry::Default().FindOp(op)->types.Has(dtype))
        all.push_back({op, shapes, function, dtype});
    }
  }

  std::vector<RuleCase> all;
};

Tensor List(const Ints& values) { return Tensor::Vector(values); }

void AddElementwise(Cases& cases) {
  for (const char* op : {"Identity", "Neg", "Exp", "Log", "Sqrt"}) cases.Add(op, {{2, 3}});
  for (const char* op : {"Abs", "Sign"})
    cases.Add(op, {{2, 3}}, [op](const Values& x) { return ApplyAll(op, {x[0] - 1}); });
  for (const char* op : {"Add", "Sub", "Mul", "Div"}) {
    cases.Add(op, {{2, 1, 3}, {4, 1}});
    cases.Add(op, {{3}, {3}});
  }
  cases.Add("Cast", {{3}}, {{"to", kFloat32}});
  cases.Add("Where", {{2, 3}, {3}}, [](const Values& x) {
    return Values{Where(Less(Real(x[0]), Real(x[1])), x[0], x[1])};
  });
  cases.Add("Cast", {{3}}, {{"to", kComplex64}});
  for (const char* op : {"Real", "Imag", "Conj", "Angle", "ViewAsReal", "ViewAsComplex"}) {
    cases.Add(op, {{3, 2}}, [op](const Values& x) { return Values{Apply(op, x), x[0]}; });
  }
  cases.Add("Complex", {{2, 1}, {3}});
}

void AddShapeAndIndex(Cases& cases) {
  cases.Add("Reshape", {{2, 6}}, {}, {List({3, -1})});
  cases.Add("Squeeze", {{2, 1, 3}}, {}, {List({1})});
  cases.Add("Unsqueeze", {{2, 3}}, {}, {List({-1, 0})});
  cases.Add("Transpose", {{2, 3, 4}}, {{"perm", Ints{1, 2, 0}}});
  cases.Add("Expand", {{3, 1}}, {}, {List({2, 1, 4})});
  cases.Add("Concat", {{2, 1}, {2, 3}, {2, 0}}, {{"axis", -1}});
  cases.Add("Slice", {{4, 5}}, {}, {List({1, -3}), List({3, 99})});
  cases.Add("Slice", {{4, 5, 2}}, {},
            {List({-1, 0}), List({INT64_MIN, 4}), List({1, 0}), List({-2, 3})});
  cases.Add("Pad", {{2, 3}, {}}, [](const Values& x) {
    return ApplyAll("Pad", {x[0], x[0].builder().Vector({1, -1, 0, 2}), x[1]});
  });
  cases.Add("Trilu", {{2, 3, 4}}, {{"upper", 0}}, {Tensor::Scalar<int64_t>(1)});
  cases.Add("Gather", {{2, 3, 2}}, {{"axis", 1}}, {Make({2, 2}, {2, -1, 0, 1}, kInt32)});
  cases.Add("Gather", {{2, 3}}, {{"axis", -1}}, {Tensor::Scalar<int64_t>(-2)});
  for (const char* reduction : {"none", "add"}) {
    cases.Add("ScatterND", {{3, 2, 4}, {2, 4}}, [reduction](const Values& x) {
      return ApplyAll("ScatterND",
                      {x[0], x[0].builder().Constant(Make({2, 2}, {2, -1, -3, 0}, kInt64)), x[1]},
                      {{"reduction", reduction}});
    });
  }
}

void AddProductsAndReductions(Cases& cases) {
  for (const auto& [a, b] : {std::pair<Shape, Shape>({2, 1, 2, 3}, {3, 3, 4}),
                             {{2, 3}, {2, 3, 4}},
                             {{2, 2, 3}, {3, 4}},
                             {{3}, {2, 3, 4}},
                             {{2, 2, 3}, {3}},
                             {{3}, {3}}}) {
    cases.Add("MatMul", {a, b});
  }
  cases.Add("Einsum", {{2, 3, 4}, {1, 2, 4}}, {{"equation", "...ij,...kj->...ki"}});
  cases.Add("Einsum", {{3, 2, 3}, {4}}, {{"equation", "iji,k->j"}});
  cases.Add("Einsum", {{2, 3}, {1, 4}, {4}}, {{"equation", "ij,jk,k"}});
  for (const char* op : {"ReduceSum", "ReduceMax"}) {
    cases.Add(op, {{2, 3}});
    cases.Add(op, {{2, 3, 4}}, {{"keepdims", 0}}, {List({-1, 0})});
  }
  cases.Add("SumToShape", {{2, 3, 4}}, {}, {List({3, 1})});
}

// Of x − 1, which has both signs and lies within ±½.
void AddCentred(Cases& cases, const char* op) {
  cases.Add(op, {{5}}, [=](const Values& x) { return ApplyAll(op, {x[0] - 1}); });
}

void AddFunctions(Cases& cases) {
  for (const char* op : {"Floor", "Round", "Erf", "Relu", "Sigmoid", "Softplus", "Gelu", "Sin",
                         "Cos", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Atanh"}) {
    AddCentred(cases, op);
  }
  for (const char* op : {"Asinh", "Expm1", "Log1p"}) cases.Add(op, {{2, 2}});
  cases.Add("Acosh", {{3}}, [](const Values& x) { return ApplyAll("Acosh", {x[0] + 1}); });
  for (const char* op : {"Pow", "Max", "Min"}) cases.Add(op, {{2, 1, 3}, {4, 1}});
  for (const double exponent : {0.0, 2.0, 3.0, -1.0})
    cases.Add("Pow", {{3}}, [=](const Values& x) { return Values{Pow(x[0] - 2, exponent)}; });
  for (const int fmod : {0, 1}) {
    cases.Add("Mod", {{2, 3}, {3}}, [=](const Values& x) {
      return ApplyAll("Mod", {x[0] * -3, x[1]}, {{"fmod", fmod}});
    });
  }
}

void AddAlongAxes(Cases& cases) {
  for (const char* op : {"ReduceMin", "ReduceMean", "ReduceProd", "ReduceL2", "ReduceLogSumExp"}) {
    cases.Add(op, {{2, 3}});
    cases.Add(op, {{2, 3, 2}}, {{"keepdims", 0}}, {List({-1, 0})});
  }
  for (int flags = 0; flags < 4; ++flags) {
    for (const char* op : {"CumSum", "CumProd"}) {
      cases.Add(op, {{2, 3, 2}}, {{"exclusive", flags % 2}, {"reverse", flags / 2}},
                {Tensor::Scalar<int64_t>(-2)});
    }
  }
  for (const char* op : {"Softmax", "LogSoftmax"}) {
    cases.Add(op, {{2, 3}});
    cases.Add(op, {{3, 2, 2}}, {{"axis", 0}});
  }
  cases.Add("LayerNormalization", {{2, 4}, {4}, {4}});
  cases.Add("LayerNormalization", {{2, 3, 2}, {2, 1, 2}}, {{"axis", 1}, {"epsilon", 0.25}});
  for (const int flag : {0, 1}) {
    cases.Add("DFT", {{2, 3, 2}}, {{"inverse", flag}});
    cases.Add("DFT", {{2, 4 + flag, 1}}, {{"onesided", 1}});
    cases.Add("DFT", {{2, 3, 2}}, {{"onesided", 1}, {"inverse", 1}},
              {Tensor::Scalar<int64_t>(4 + flag)});
    cases.Add("TransposedMatMul", {{2, 3, 3}, {3, 3}},
              {{"transpose_a", flag}, {"transpose_b", 1 - flag}});
  }
}

void AddScattersAndWindows(Cases& cases) {
  const Tensor elements = Make({2, 3}, {2, -1, 0, 1, 1, 3}, kInt32);
  const Tensor tuples = Make({2, 3, 1}, {2, -1, 0, 1, 1, 2}, kInt64);
  cases.Add("GatherElements", {{3, 4}}, {{"axis", 1}}, {elements});
  for (const int batch_dims : {0, 1})
    cases.Add("GatherND", {{2, 3, 2}}, {{"batch_dims", batch_dims}},
              {batch_dims == 1 ? tuples : Make({2, 2}, {1, -1, 1, 2}, kInt64)});
  for (const std::string reduction : {"add", "mul", "max", "min"}) {
    const auto scatter = [&](const char* op, const Tensor& indices, const Shape& updates,
                             Attributes attributes) {
      attributes["reduction"] = reduction;
      cases.Add(op, {{3, 4}, updates}, [=](Values x) {
        if (reduction == "max" || reduction == "min") x = {Real(x[0]), Real(x[1])};
        return ApplyAll(op, {x[0], x[0].builder().Constant(indices), x[1]}, attributes);
      });
    };
    scatter("ScatterElements", elements, {2, 3}, {{"axis", 1}});
    scatter("ScatterND", Make({3, 1}, {2, 0, -1}, kInt64), {3, 4}, {});
  }
  cases.Add("TopK", {{4, 3}}, {{"axis", 0}}, {List({2})});
  const Attributes steps = {{"strides", Ints{2, 1}}, {"dilations", Ints{1, 2}}};
  cases.Add("Windows", {{2, 6, 4}}, steps, {List({3, 2})});
  cases.Add("SumWindows", {{2, 3, 2, 2, 2}}, steps, {List({6, 4})});
  cases.Add("GridSample", {{2, 2, 3, 4}, {2, 3, 1, 2}}, [](const Values& x) {
    return ApplyAll("GridSample", {x[0], x[1] * 2 - 2 + Mean(x[0]) * 0.01});
  });
  Attributes convolution = steps;
  convolution.insert({{"pads", Ints{1, 0, 2, 3}}, {"group", 2}});
  cases.Add("Conv", {{1, 2, 6, 5}, {4, 1, 2, 2}, {4}}, convolution);
  Attributes pool = steps;
  pool["kernel_shape"] = Ints{3, 2};
  for (const char* op : {"MaxPool", "AveragePool"}) cases.Add(op, {{1, 2, 6, 4}}, pool);
  cases.Add("Range", {{}, {}},
            [](const Values& x) { return ApplyAll("Range", {x[0], x[0] + 3.5 * x[1], x[1]}); });
  cases.Add("Skew", {{2, 3}});
  cases.Add("Require", {{3}}, {}, {Tensor::Scalar(true)});
  cases.Add("StopGradient", {{3}});  // which the checker has to see through
  cases.Add("CustomGradient", {{3}}, [](const Values& x) {
    const Value y = Exp(x[0]);
    const Value g = ZerosLike(y);
    return ApplyAll("CustomGradient", {y, g, x[0], g * Conj(y)});
  });
}

void AddLinalg(Cases& cases) {
  for (const char* op : {"Inverse", "Det", "Slogdet", "Cofactor", "LuFactor"})
    cases.Add(op, {{2, 3, 3}});
  cases.Add("Inverse", {{3, 3}}, [](const Values& x) { return Values{Inverse(x[0])}; });
  cases.Add("LuFactor", {{2, 4, 2}});
  cases.Add("LuFactor", {{2, 4}});
  cases.Add("Solve", {{2, 3, 3}, {2, 3, 2}});
  cases.Add("Solve", {{2, 1, 3, 3}, {2, 3, 1}});
  for (const bool adjoint : {false, true}) {
    cases.Add("LuSolve", {{2, 1, 3, 3}, {2, 3, 2}}, [adjoint](const Values& x) {
      return Values{LuSolveWithInfo({x[0], x[0].builder().Constant(Tensor::Vector<int>({2, 3, 3}))},
                                    x[1], adjoint)
                        .result};
    });
  }
  for (const bool upper : {false, true}) {
    cases.Add("Cholesky", {{2, 3, 3}}, [upper](const Values& x) {
      return Values{
          CholeskyWithInfo(x[0] + EyeLike(x[0]) * 6, {.upper = upper, .symmetric_grad = upper})
              .result};
    });
    cases.Add("CholeskySolve", {{2, 1, 3, 3}, {2, 3, 2}}, {{"upper", int64_t{upper}}});
    cases.Add("Eigh", {{2, 3, 3}}, {{"upper", int64_t{upper}}});
    cases.Add("Eigh", {{3, 3}}, [upper](const Values& x) {
      return Values{upper ? Eigh(x[0]).values : Eigh(x[0]).vectors};
    });
    cases.Add("CholeskyInverse", {{2, 3, 3}}, {{"upper", int64_t{upper}}});
  }
  cases.Add("MatrixExp", {{2, 3, 3}});
  cases.Add("Eig", {{2, 3, 3}});
  cases.Add("Eig", {{2, 2}}, [](const Values& x) { return Values{Eig(x[0]).values}; });
  for (const Shape& shape : {Shape{2, 2, 2}, Shape{3, 2}, Shape{2, 3}}) {
    // A single extra vector has an exact gradient.
    for (const int complete : {0, 1}) {
      cases.Add("Qr", {shape}, {{"complete", complete}});
      cases.Add("Svd", {shape}, {{"full_matrices", complete}});
    }
    cases.Add("Qr", {shape}, [](const Values& x) { return Values{Qr(x[0]).r}; });
    cases.Add("Svd", {shape}, [](const Values& x) { return Values{Svd(x[0]).vh}; });
    cases.Add("Svd", {shape}, [](const Values& x) { return Values{Svd(x[0], true).s}; });
    cases.Add("Pinv", {shape});
    // The second singular value is dropped, and is far from zero.
    cases.Add("Pinv", {shape}, {}, {Tensor::Scalar(0.99)});
    cases.Add("Lstsq", {shape, {2, 1, shape[shape.size() - 2], 1}});
  }
  // Several extra vectors, through the projector onto their span.
  const auto projector = [](Value columns) {
    return Values{MatMul(Slice(columns, -1, 2, 4), Adjoint(Slice(columns, -1, 2, 4)))};
  };
  cases.Add("Qr", {{4, 2}}, [=](const Values& x) { return projector(Qr(x[0], true).q); });
  cases.Add("Svd", {{4, 2}}, [=](const Values& x) { return projector(Svd(x[0], true).u); });
  // The rank stays 1.
  cases.Add("Pinv", {{3, 1}, {1, 2}}, [](const Values& x) {
    return Values{Pinv(MatMul(x[0], x[1]), {ScalarLike(Real(x[0]), 1e-6)})};
  });
  for (int flags = 0; flags < 8; ++flags) {
    const int left = flags / 2 % 2;
    cases.Add("TriangularSolve", {{3, 3}, left != 0 ? Shape{2, 3, 2} : Shape{2, 2, 3}},
              {{"upper", flags % 2}, {"left", left}, {"unit_diagonal", flags / 4}});
  }
}

void AddControlFlow(Cases& cases) {
  for (const double threshold : {0, 99}) {
    cases.Add("If", {{2}, {}}, [threshold](const Values& x) {
      return If(
          Greater(Real(x[1]), threshold), [&] { return Values{x[0] * x[1] * x[1], x[0]}; },
          [&] { return Values{Exp(x[0]), x[1] / x[0]}; });
    });
  }
  // Three iterations, or none. The integer that is carried has no gradient.
  for (const double last : {2, -1}) {
    cases.Add("Loop", {{2}, {2}}, [last](const Values& x) {
      GraphBuilder& g = x[0].builder();
      return Loop({}, Less(Sum(Real(x[0])), last * 99), {x[0], g.Scalar(1, kInt32)},
                  [&](Value i, const Values& carried) {
                    const Value next = Sqrt(carried[0] * x[1]) + Cast(i, x[0].dtype());
                    return Values{Less(i, last), next, carried[1] + 1, next * x[0]};
                  });
    });
  }
  cases.Add("Scan", {{2}, {3, 2}, {}}, [](const Values& x) {
    return Scan({x[0]}, {x[1]}, [&](const Values& carried, const Values& items) {
      const Value inner = For(x[0].builder().Scalar(2, kInt64), carried,
                              [&](Value, const Values& y) { return Values{Sqrt(y[0] + x[2])}; })[0];
      return Values{inner * items[0], items[0] * x[2]};
    });
  });
}

// −1, 0 or 1, from a later digit of x.
Value AnyIndex(Value x) {
  return Apply("Mod", {Cast(x * 1000, kInt64), x.builder().Scalar(3, kInt64)}) - 1;
}

}  // namespace

NamedTensors RuleCase::Inputs(unsigned seed) const {
  std::mt19937 random(seed);
  NamedTensors inputs;
  for (const Shape& shape : shapes) {
    std::vector<std::complex<double>> values(Product(shape));
    std::uniform_real_distribution uniform(0.5, 1.5);
    for (int64_t e = 0; e < std::ssize(values); ++e) {
      const Shape at = Unravel(e, shape);
      const bool dominant = at.size() >= 2 && (at.back() + 1) % shape.back() == at[at.size() - 2];
      values[e] = uniform(random) + (dominant ? 2 : 0);
      if (dtype == kComplex128) values[e].imag(2 * (uniform(random) - 1));
    }
    inputs.emplace(absl::StrCat("x", inputs.size()),
                   Must(Must(Tensor::FromValues(shape, values)).As(dtype)));
  }
  return inputs;
}

absl::StatusOr<Graph> RuleCase::Build(bool named_dims) const {
  GraphBuilder builder;
  Values x;
  for (const Shape& shape : shapes) {
    Dims dims = ToDims(shape);
    for (size_t axis = 0; named_dims && axis < dims.size(); ++axis)
      dims[axis] = absl::StrCat("d", x.size(), axis);
    x.push_back(builder.Input(absl::StrCat("x", x.size()), dtype, dims));
  }
  for (int i = 0; const Value output : function(x)) builder.Output(absl::StrCat("y", i++), output);
  return builder.Build();
}

std::vector<RuleCase> RuleCases() {
  Cases cases;
  AddElementwise(cases);
  AddShapeAndIndex(cases);
  AddProductsAndReductions(cases);
  AddFunctions(cases);
  AddAlongAxes(cases);
  AddScattersAndWindows(cases);
  AddLinalg(cases);
  AddControlFlow(cases);
  return cases.all;
}

std::vector<RuleCase> DiscreteCases() {
  std::vector<RuleCase> all;
  const auto add = [&](const char* op, const std::vector<Shape>& shapes,
                       const GraphFunction& inputs, const Attributes& attributes = {}) {
    all.push_back(
        {op, shapes, [=](const Values& x) { return ApplyAll(op, inputs(x), attributes); }});
  };
  const auto each = [](Value (*convert)(Value)) {
    return [=](Values x) {
      std::ranges::transform(x, x.begin(), convert);
      return x;
    };
  };
  for (const char* op : {"Equal", "Less", "Greater", "BitwiseAnd"})
    add(op, {{2, 1, 3}, {3, 1}}, each(AnyIndex));
  const auto flags = each([](Value x) { return Less(x, 1); });
  for (const char* op : {"And", "Or"}) add(op, {{3}, {3, 3}}, flags);
  add("Not", {{3}}, flags);
  add("BitCast", {{3}}, each(AnyIndex), {{"to", kFloat64}});
  add("RowOrder", {{3, 2}}, each(AnyIndex));
  add("Shape", {{2, 3, 4}}, each(AnyIndex), {{"start", -2}});
  const auto indexed = [](Values x) {
    x[1] = AnyIndex(x[1]);
    return x;
  };
  add("Gather", {{2, 3, 2}, {3, 2}}, indexed, {{"axis", 1}});
  add("Gather", {{3, 3}, {}}, indexed, {{"axis", -1}});
  add("GatherElements", {{3, 3}, {3, 2}}, indexed, {{"axis", 1}});
  add("GatherND", {{3, 3, 2}, {3, 2}}, indexed);
  add("GatherND", {{3, 3, 2}, {3, 1}}, indexed, {{"batch_dims", 1}});
  for (const char* reduction : {"none", "add"}) {
    add("ScatterElements", {{3, 3}, {2, 3}, {2, 3}}, indexed, {{"reduction", reduction}});
    add("ScatterND", {{3, 2}, {3, 1}, {3, 2}}, indexed, {{"reduction", reduction}});
  }
  add("Trilu", {{3, 3}, {}}, indexed);
  add("LuSolve", {{3, 3}, {3}, {3, 2}},
      [](const Values& x) { return Values{x[0], Cast(AnyIndex(x[1]) + 2, kInt32), x[2]}; });
  all.push_back({"Loop", {{3}, {}}, [](const Values& x) {
                   return For(AnyIndex(x[1]) + 1, {x[0]}, [&](Value i, const Values& carried) {
                     return Values{Sqrt(carried[0] + Gather(x[0], i))};
                   });
                 }});
  return all;
}

}  // namespace cofactor::testing
