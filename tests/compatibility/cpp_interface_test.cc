// The C++ interface as the manual and cofactor.h show it, which programs may rely on. A line
// changes only together with an upgrade step in CHANGELOG.md.
#include "cofactor/cofactor.h"

namespace cofactor::pinned {

#define GIVES(Result, ...) static_assert(std::is_convertible_v<decltype(__VA_ARGS__), Result>)

using absl::Status;
using absl::StatusOr;
using Path = std::filesystem::path;
using Values = std::vector<Value>;

extern const Value kX;
extern const Values kXs;
extern const Tensor kTensor;
extern const NamedTensors kNamed;
extern const StatusOr<Graph> kGraph;
extern const Session kSession;
extern const Path kPath;
extern GraphBuilder builder;
extern std::vector<Tensor> tensors;
extern std::vector<float> floats;

template <Value (*... kFunctions)(Value)>
constexpr bool kUnary = true;
template <Value (*... kFunctions)(Value, Value)>
constexpr bool kBinary = true;

// Tensors
static_assert(std::array{kFloat32, kUint8, kInt8, kUint16, kInt16, kInt32, kInt64, kBool, kFloat16,
                         kFloat64, kUint32, kUint64, kComplex64, kComplex128, kBFloat16}
                  .size() == 15);
GIVES(StatusOr<Tensor>, Tensor::Allocate(kFloat32, {2, 3}, Device{DeviceKind::kCuda, 1}));
GIVES(Tensor, Tensor::Wrap(floats.data(), {2, 3}));
GIVES(Tensor, Tensor::Wrap(kFloat32, {2}, kTensor.memory(), kTensor.device()));
GIVES(StatusOr<Tensor>, Tensor::FromValues(kTensor.shape(), floats));
GIVES(Tensor, Tensor::Vector(floats));
GIVES(Tensor, Tensor::Scalar(1.0));
GIVES(std::span<float>, kTensor.values<float>());
GIVES(void*, kTensor.data());
GIVES(bool, kTensor.defined() && kTensor.size() + kTensor.bytes() > 0);
GIVES(StatusOr<Tensor>, kTensor.Reshaped({6})->To({})->As(kTensor.dtype())->Clone());
GIVES(Status, kTensor.CopyFrom(kTensor));
GIVES(std::string, ToString(kTensor.type()) + Device::Parse("cuda")->ToString());

// Sessions
GIVES(StatusOr<Session>, Session::Create(kGraph));
GIVES(StatusOr<Session>, Session::Create(kGraph, {.device = "cuda",
                                                  .threads = 1,
                                                  .on_failure = OnFailure::kNan,
                                                  .check_condition = true,
                                                  .on_warning = WarningHandler(),
                                                  .fuse = false,
                                                  .on_step = StepHandler()}));
GIVES(StatusOr<NamedTensors>, kSession.Run({{"a", kTensor}}));
GIVES(Status, kSession.Run(*kSession.Arrange(kNamed), tensors));
GIVES(std::string,
      kSession.graph()[kSession.graph().inputs[0].value].name + kSession.graph().outputs[0].name);
GIVES(Device, kSession.device());
GIVES(size_t, kSession.peak_bytes());
GIVES(void, SetMemoryLimit(1));
static_assert(std::is_constructible_v<CancellationScope, std::stop_token> &&
              std::is_constructible_v<CancellationScope, std::chrono::seconds> &&
              std::is_constructible_v<CancellationScope, Status (*)()>);

// Files
GIVES(StatusOr<Graph>, LoadOnnx(kPath));
GIVES(StatusOr<Graph>, ParseOnnx("", WarningHandler()));
GIVES(StatusOr<Graph>, ParseOnnxText(""));
GIVES(StatusOr<std::string>, SerializeOnnx(kGraph));
GIVES(Status, SaveOnnx(kGraph, kPath, {.strict = true}));
GIVES(Status, SaveTensorProto(*LoadTensorProto(kPath), "name", kPath));
GIVES(Status, SaveNpy(*LoadNpy(kPath), kPath));
GIVES(Status, SaveNpz(*LoadNpz(kPath), kPath));
GIVES(Status, SaveWithWeights(kPath, kNamed, kPath));
GIVES(StatusOr<std::vector<std::string>>, TrainableWeights(kPath));

// Gradients and training
GIVES(Value, Grad(kX, kX));
GIVES(Values, Vjp(kXs, kXs, Grad(kX, kXs)));
GIVES(StatusOr<Graph>, GradientGraph(kGraph, {.wrt = {"a"}, .of = {"y"}, .suffix = "_g"}));
GIVES(bool,
      CheckGradient(
          kGraph, kNamed,
          {.wrt = {"a"}, .order = 2, .max_elements = 1, .tolerance = 1, .seed = 1, .session = {}})
          ->passed());
GIVES(std::string, GradientReport().ToString() + GradientReport().faulty_node);
GIVES(NamedTensors, Fit(kGraph, kNamed,
                        {.loss = "y",
                         .wrt = {"w"},
                         .optimizer = Optimizer::kLbfgs,
                         .steps = 1,
                         .learning_rate = 1,
                         .momentum = 0,
                         .session = {},
                         .on_step = {}})
                        ->weights);
GIVES(double, FitResult().initial_loss + FitResult().loss);
GIVES(bool, Optimizer::kAdam == Optimizer::kSgd);

// Building
GIVES(Value, builder.Input("a", kFloat32, {"batch", 4}));
GIVES(Value, builder.Input("a", kTensor.type(), kTensor));
GIVES(Value, builder.Constant(kTensor, "w") + builder.Scalar(1, kInt64) + builder.Vector({1}));
GIVES(void, builder.Output("y", kX));
GIVES(StatusOr<Graph>, builder.Build());
GIVES(Value, Apply("Softmax", {kX}, {{"axis", int64_t{1}}}));
GIVES(Values, ApplyAll("Inverse", kXs, {}, true));
GIVES(Value, -kX + 1.0 - kX * 2.0 / kX + 1.0 / (2.0 - kX) * (2.0 * kX));
static_assert(kUnary<Identity, Abs, Sign, Exp, Log, Sqrt, Floor, Ceil, Round, Sin, Cos, Sinh, Cosh,
                     Tanh, Erf, Relu, Sigmoid, Softplus, Gelu, IsNan, Not, StopGradient,
                     ViewAsComplex, ViewAsReal, Real, Imag, Conj, Angle, MatrixTranspose, Adjoint,
                     ZerosLike, EyeLike, Iota, Inverse, Det, Cofactor, MatrixExp>);
static_assert(kBinary<Mod, Pow, Maximum, Minimum, Equal, Less, Greater, And, Or, Complex, MatMul,
                      Reshape, Expand, SumToShapeOf, Solve>);
GIVES(Value, Clip(Where(Less(kX, 1), Cast(kX, kFloat64), 0), Pow(kX, 2), Maximum(kX, 0)));
GIVES(Value, Sum(kX) + Mean(kX, {0}) + Prod(kX, {0}, true) + Max(kX) + Min(kX) + L2Norm(kX) +
                 LogSumExp(kX));
GIVES(Value, CumSum(kX, 0, true, true) + Einsum("ii", {kX}) + Softmax(kX) + LogSoftmax(kX, 0));
GIVES(Value, LayerNormalization(kX, kX, kX, -1, 1e-5));
GIVES(Value, Gather(kX, kX, 1) + GatherElements(kX, kX, 1) + ScatterElements(kX, kX, kX, 1, "add"));
GIVES(Value, Reshape(kX, Shape{1}) + Squeeze(kX, {0}) + Unsqueeze(kX, {0}) + Transpose(kX, {1, 0}));
GIVES(Value, MoveAxis(kX, 0, 1) + Concat(kXs, 0) + Slice(kX, 0, 1, 2, 1) + Pad(kX, {0, 1}, 2.0));
GIVES(Value, Tril(kX, 1) + Triu(kX) + ShapeOf(kX, 0, 1) + SizeAlong(kX, 0) + ElementCount(kX));
GIVES(Values, If(kX, Branch(), Branch()));
GIVES(Values, Loop(kX, kX, For(kX, kXs, LoopBody()), LoopBody()));
GIVES(Values, Scan(kXs, kXs, ScanBody()));

// Linear algebra
GIVES(Value, InverseWithInfo(kX).result + SolveWithInfo(kX, kX).info);
GIVES(Value, LuSolve(LuFactor(kX), kX, true) + LuFactorWithInfo(kX).result.pivots);
GIVES(Value, LuSolveWithInfo({.lu = kX, .pivots = kX}, kX).info);
GIVES(Value, TriangularSolve(kX, kX, {.upper = true, .left = false, .unit_diagonal = true}));
GIVES(Value, Cholesky(kX, {.upper = true, .symmetric_grad = true}) + CholeskyWithInfo(kX).info);
GIVES(Value,
      CholeskySolve(kX, kX, true) + CholeskyInverse(kX) + CholeskySolveWithInfo(kX, kX).info);
GIVES(Value, CholeskyInverseWithInfo(kX).info + TriangularSolveWithInfo(kX, kX).info);
GIVES(Value, Eigh(kX).values + Eig(kX).vectors + EighWithInfo(kX).info + EigWithInfo(kX).info);
GIVES(Value, Qr(kX, true).q + Qr(kX).r + Lq(kX).l + Slogdet(kX).sign + Slogdet(kX).logabsdet);
GIVES(Value, Svd(kX, true).u + Svd(kX).s + SvdWithInfo(kX).result.vh);
GIVES(Value, Pinv(kX, {.rtol = kX, .atol = kX}) + PinvWithInfo(kX).info + MatrixRank(kX));
GIVES(Value, Lstsq(kX, kX).x + Lstsq(kX, kX, {}).rank + LstsqWithInfo(kX, kX).result.s);
GIVES(Value, MatrixPower(kX, -2) + Cross(kX, kX, 0) + SolveAndFactor(kX, kX).factors.lu);
GIVES(Value,
      Diagonal(kX, 1) + Trace(kX) + DiagonalMatrix(kX) + UnpackTriangle(PackTriangle(kX, true)));
GIVES(Value, VectorNorm(kX, 1, {0}, true) + MatrixNorm(kX, Norm::kNuclear) + ConditionNumber(kX));
GIVES(Value, Variance(kX, {0}, 1, true) + StandardDeviation(kX));

// Operators of one's own
GIVES(Status, Registry::Default().AddOp({.name = "Op",
                                         .domain = "d",
                                         .types = kFloatTypes,
                                         .inputs = {{"A"}},
                                         .outputs = {{"Y"}},
                                         .attributes = {},
                                         .shape_rule = {},
                                         .batch_rule = BatchRule(),
                                         .item_rule = ItemRule(),
                                         .lower = ReplacementRule()}));
GIVES(void, Registry::Default().AddKernel("Op", DeviceKind::kCpu, kFloatTypes, KernelFactory()));
GIVES(Status, AddGradientRule("Op", GradientRule()));
GIVES(Status, std::declval<ShapeContext>().SetDims(std::declval<ShapeContext>().dims(0)));
GIVES(Shape, std::declval<KernelRequest>().inputs[0].shape);
GIVES(const float*, std::declval<KernelArgs>().in<float>(0));
GIVES(float*, std::declval<KernelArgs>().out<float>(0));
GIVES(Values, std::declval<RuleContext>().cotangents);

}  // namespace cofactor::pinned
