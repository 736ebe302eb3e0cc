#include "cofactor/ops/linalg/linalg.h"

namespace cofactor {
namespace {

constexpr bool kChecked = true;

WithInfo<Value> Unchecked(std::string_view op, const std::vector<Value>& inputs,
                          Attributes attributes = {}) {
  const std::vector<Value> outputs = ApplyAll(op, inputs, std::move(attributes));
  return {outputs[0], outputs[1]};
}

Attributes AttributesOf(const TriangularOptions& options) {
  return {{"upper", int64_t{options.upper}},
          {"left", int64_t{options.left}},
          {"unit_diagonal", int64_t{options.unit_diagonal}}};
}

Attributes AttributesOf(const HermitianOptions& options) {
  return {{"upper", int64_t{options.upper}}, {"symmetric_grad", int64_t{options.symmetric_grad}}};
}

}  // namespace

Value Inverse(Value a) { return ApplyAll("Inverse", {a}, {}, kChecked)[0]; }
WithInfo<Value> InverseWithInfo(Value a) { return Unchecked("Inverse", {a}); }

Value Solve(Value a, Value b) { return ApplyAll("Solve", {a, b}, {}, kChecked)[0]; }
WithInfo<Value> SolveWithInfo(Value a, Value b) { return Unchecked("Solve", {a, b}); }

LuFactors LuFactor(Value a) {
  const std::vector<Value> outputs = ApplyAll("LuFactor", {a}, {}, kChecked);
  return {outputs[0], outputs[1]};
}

WithInfo<LuFactors> LuFactorWithInfo(Value a) {
  const std::vector<Value> outputs = ApplyAll("LuFactor", {a});
  return {{outputs[0], outputs[1]}, outputs[2]};
}

Value LuSolve(const LuFactors& a, Value b, bool adjoint) {
  return ApplyAll("LuSolve", {a.lu, a.pivots, b}, {{"adjoint", int64_t{adjoint}}}, kChecked)[0];
}

WithInfo<Value> LuSolveWithInfo(const LuFactors& a, Value b, bool adjoint) {
  return Unchecked("LuSolve", {a.lu, a.pivots, b}, {{"adjoint", int64_t{adjoint}}});
}

Value TriangularSolve(Value a, Value b, const TriangularOptions& options) {
  return ApplyAll("TriangularSolve", {a, b}, AttributesOf(options), kChecked)[0];
}

WithInfo<Value> TriangularSolveWithInfo(Value a, Value b, const TriangularOptions& options) {
  return Unchecked("TriangularSolve", {a, b}, AttributesOf(options));
}

Value Cholesky(Value a, const HermitianOptions& options) {
  return ApplyAll("Cholesky", {a}, AttributesOf(options), kChecked)[0];
}

WithInfo<Value> CholeskyWithInfo(Value a, const HermitianOptions& options) {
  return Unchecked("Cholesky", {a}, AttributesOf(options));
}

Value CholeskySolve(Value factor, Value b, bool upper) {
  return ApplyAll("CholeskySolve", {factor, b}, {{"upper", int64_t{upper}}}, kChecked)[0];
}

WithInfo<Value> CholeskySolveWithInfo(Value factor, Value b, bool upper) {
  return Unchecked("CholeskySolve", {factor, b}, {{"upper", int64_t{upper}}});
}

Value CholeskyInverse(Value factor, bool upper) {
  return ApplyAll("CholeskyInverse", {factor}, {{"upper", int64_t{upper}}}, kChecked)[0];
}

WithInfo<Value> CholeskyInverseWithInfo(Value factor, bool upper) {
  return Unchecked("CholeskyInverse", {factor}, {{"upper", int64_t{upper}}});
}

EigenPairs Eigh(Value a, const HermitianOptions& options) {
  const std::vector<Value> outputs = ApplyAll("Eigh", {a}, AttributesOf(options), kChecked);
  return {outputs[0], outputs[1]};
}

WithInfo<EigenPairs> EighWithInfo(Value a, const HermitianOptions& options) {
  const std::vector<Value> outputs = ApplyAll("Eigh", {a}, AttributesOf(options));
  return {{outputs[0], outputs[1]}, outputs[2]};
}

EigenPairs Eig(Value a) {
  const std::vector<Value> outputs = ApplyAll("Eig", {a}, {}, kChecked);
  return {outputs[0], outputs[1]};
}

WithInfo<EigenPairs> EigWithInfo(Value a) {
  const std::vector<Value> outputs = ApplyAll("Eig", {a});
  return {{outputs[0], outputs[1]}, outputs[2]};
}

QrFactors Qr(Value a, bool complete) {
  const std::vector<Value> outputs = ApplyAll("Qr", {a}, {{"complete", int64_t{complete}}});
  return {outputs[0], outputs[1]};
}

SingularTriples Svd(Value a, bool full_matrices) {
  const std::vector<Value> outputs =
      ApplyAll("Svd", {a}, {{"full_matrices", int64_t{full_matrices}}}, kChecked);
  return {outputs[0], outputs[1], outputs[2]};
}

WithInfo<SingularTriples> SvdWithInfo(Value a, bool full_matrices) {
  const std::vector<Value> outputs =
      ApplyAll("Svd", {a}, {{"full_matrices", int64_t{full_matrices}}});
  return {{outputs[0], outputs[1], outputs[2]}, outputs[3]};
}

Value Pinv(Value a, const Cutoff& cutoff) {
  return ApplyAll("Pinv", {a, cutoff.rtol, cutoff.atol}, {}, kChecked)[0];
}

WithInfo<Value> PinvWithInfo(Value a, const Cutoff& cutoff) {
  return Unchecked("Pinv", {a, cutoff.rtol, cutoff.atol});
}

LeastSquares Lstsq(Value a, Value b, const Cutoff& cutoff) {
  const std::vector<Value> outputs =
      ApplyAll("Lstsq", {a, b, cutoff.rtol, cutoff.atol}, {}, kChecked);
  return {outputs[0], outputs[1], outputs[2]};
}

WithInfo<LeastSquares> LstsqWithInfo(Value a, Value b, const Cutoff& cutoff) {
  const std::vector<Value> outputs = ApplyAll("Lstsq", {a, b, cutoff.rtol, cutoff.atol});
  return {{outputs[0], outputs[1], outputs[2]}, outputs[3]};
}

Value MatrixExp(Value a) { return Apply("MatrixExp", {a}); }

Value Det(Value a) { return Apply("Det", {a}); }

SignedLog Slogdet(Value a) {
  const std::vector<Value> outputs = ApplyAll("Slogdet", {a});
  return {outputs[0], outputs[1]};
}

Value Cofactor(Value a) { return Apply("Cofactor", {a}); }

}  // namespace cofactor
