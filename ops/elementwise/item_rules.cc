// An int32 is taken only where it is compared with small constants, as `info` is. An int64 is
// either exact as a real number, or known to be too large for that, which a check finds where it
// matters.
#include <cmath>
#include <numbers>

#include "cofactor/ops/elementwise/functions.h"
#include "cofactor/ops/elementwise/rules.h"
#include "cofactor/ops/fusion/ir/complex_symbol.h"
#include "cofactor/runtime/graph/op_def.h"

namespace cofactor {
namespace {

using fusion::AsLanes;
using fusion::Recorder;
using fusion::ScalarOp;
using fusion::Symbol;

struct RealFunctionFinder {
  template <class T, class Function, class... In>
  void Add() {
    if (std::is_same_v<decltype(Function::Apply(In()...)), T> && (std::is_same_v<In, T> && ...))
      found = found || (name == Function::kName && operands == sizeof...(In));
  }

  std::string_view name;
  size_t operands;
  bool found = false;
};

ItemRecording OnReals(const std::string& op, size_t operands) {
  using enum ScalarOp;
  const auto recording = [](const auto& function) -> ItemRecording {
    return [=](const ItemInputs& in, std::vector<ScalarIds>& out) {
      const auto at = [&](size_t i) { return i < in.size() ? in[i][0] : -1; };
      out[0].push_back(function(Recorder::Current(), at(0), at(1)));
    };
  };
  for (const auto& [name, own] : {std::pair("Add", kAdd),
                                  {"Sub", kSub},
                                  {"Mul", kMul},
                                  {"Div", kDiv},
                                  {"Neg", kNeg},
                                  {"Abs", kAbs},
                                  {"Sqrt", kSqrt}}) {
    if (op == name)
      return recording([own](Recorder& r, ScalarId a, ScalarId b) { return r.Emit(own, a, b); });
  }
  if (op == "Less" || op == "Greater" || op == "Equal") {
    return recording([op](Recorder& r, ScalarId a, ScalarId b) {
      if (op == "Greater") std::swap(a, b);
      return r.Emit(op == "Equal" ? kIfEqual : kIfLess, a, b, r.Constant(1), r.Constant(0));
    });
  }
  if (op == "Relu") {
    return recording([](Recorder& r, ScalarId a, ScalarId) {
      return r.Emit(kIfLess, a, r.Constant(0), r.Constant(0), a);
    });
  }
  if (op == "And")
    return recording(
        [](Recorder& r, ScalarId a, ScalarId b) { return r.Where(a, b, r.Constant(0)); });
  if (op == "Not" || op == "Or") {
    return recording([](Recorder& r, ScalarId a, ScalarId b) {
      return r.Emit(kIfEqual, a, r.Constant(0), b < 0 ? r.Constant(1) : b,
                    r.Constant(b < 0 ? 0 : 1));
    });
  }
  if (operands > 2 || !IsRealFunction(op, operands)) return {};
  return recording([op](Recorder& r, ScalarId a, ScalarId b) { return r.Call(op, a, b); });
}

ItemRecording OnIntegers(const std::string& op, size_t operands) {
  const bool divides = op == "Div" || op == "Mod";
  const bool rounds = divides || op == "Add" || op == "Sub" || op == "Mul";
  const bool compares = op == "Less" || op == "Greater" || op == "Equal";
  if (!rounds && !compares && op != "Neg" && op != "Abs" && op != "Max" && op != "Min") return {};
  return [=, on_reals = OnReals(divides ? "Mod" : op, operands)](const ItemInputs& in,
                                                                 std::vector<ScalarIds>& out) {
    using fusion::Number;
    const Number a = Number::Of(in.front()[0]);
    const Number b = Number::Of(in.back()[0]);
    // A comparison is right if either side is exact.
    const bool b_is_known = !std::isnan(static_cast<double>(b));
    if (rounds || (compares && b_is_known)) Recorder::Current().CheckIsExact(a.id);
    if (rounds || (compares && !b_is_known)) Recorder::Current().CheckIsExact(b.id);
    on_reals(in, out);
    Number result = Number::Of(out[0].back());
    if (divides)
      result = IfThenElse(b == Number(0), Number(0), op == "Div" ? (a - result) / b : result);
    out[0].back() =
        (divides || op == "Mul" || op == "Neg" ? result + Number(0) : result).id;  // no −0
  };
}

// As functions::of_complex::Quotient.
template <class R>
scalar::Complex<R> Quotient(scalar::Complex<R> a, scalar::Complex<R> b) {
  const auto infinite = scalar::LargerPart(b) == R(INFINITY);
  return IfThenElse(b.im == R(0), a / b.re, IfThenElse(infinite, a * R(0), a / b));
}

// As hypot: infinite if either part is, even beside NaN.
template <class R>
R Modulus(scalar::Complex<R> z) {
  const R infinity(INFINITY);
  return IfThenElse(Abs(z.re) == infinity, infinity,
                    IfThenElse(Abs(z.im) == infinity, infinity, Abs(z)));
}

// As atan2. x + 1/x has the sign of x, also of a zero.
template <class R>
R Argument(scalar::Complex<R> z) {
  const R zero(0);
  const auto is_negative = [&](R x) { return x + R(1) / x < zero; };
  const R x = Abs(z.re);
  const R y = Abs(z.im);
  const R acute = Call("Atan", IfThenElse(x == y, IfThenElse(x == zero, zero, R(1)), y / x));
  const R upper = IfThenElse(is_negative(z.re), R(std::numbers::pi) - acute, acute);
  return IfThenElse(is_negative(z.im), Neg(upper), upper);
}

template <class Z>
ItemRecording OnComplex(const std::string& op) {
  const auto recording = [](const auto& function) -> ItemRecording {
    return [=](const ItemInputs& in, std::vector<ScalarIds>& out) {
      AppendLane(function(AsLanes<Z>(in.front())[0], AsLanes<Z>(in.back())[0]), out[0]);
    };
  };
  if (op == "Add") return recording([](Z a, Z b) { return a + b; });
  if (op == "Sub") return recording([](Z a, Z b) { return a - b; });
  if (op == "Mul") return recording([](Z a, Z b) { return a * b; });
  if (op == "Div") return recording([](Z a, Z b) { return Quotient(a, b); });
  if (op == "Neg") return recording([](Z a, Z) { return Neg(a); });
  if (op == "Conj") return recording([](Z a, Z) { return Conj(a); });
  if (op == "Abs") return recording([](Z a, Z) { return Modulus(a); });
  if (op == "Angle") return recording([](Z a, Z) { return Argument(a); });
  if (op == "Real") return recording([](Z a, Z) { return a.re; });
  if (op == "Imag") return recording([](Z a, Z) { return a.im; });
  return {};
}

void RecordWhere(const ItemInputs& in, std::vector<ScalarIds>& out) {
  Recorder& r = Recorder::Current();
  for (size_t part = 0; part < in[1].size(); ++part)
    out[0].push_back(r.Emit(ScalarOp::kIfEqual, in[0][0], r.Constant(0), in[2][part], in[1][part]));
}

// Complex, and a Cast that keeps the precision: the parts in turn, and then zeros.
ItemRecording Repacking(DType result) {
  return [parts = static_cast<size_t>(fusion::PartsIn(result))](const ItemInputs& in,
                                                                std::vector<ScalarIds>& out) {
    const size_t end = out[0].size() + parts;
    for (const auto block : in) out[0].insert(out[0].end(), block.begin(), block.end());
    out[0].resize(end, Recorder::Current().Constant(0));
  };
}

bool ComparesWithSmallConstant(const NodeView& view) {
  return view.output().type.dtype == kBool && view.num_inputs() == 2 &&
         view.input(1).constant.defined() &&
         std::ranges::all_of(view.ints(1), [](int64_t x) { return std::abs(x) < 1 << 23; });
}

ItemRecording RecordingOf(const NodeView& view) {
  const std::string& op = view.node().op->name;
  const DType dtype = view.dtype();
  const DType result = view.output().type.dtype;
  if (dtype == kInt32 && !ComparesWithSmallConstant(view)) return {};
  if (op == "Where") return RecordWhere;
  if (op == "Complex" || (op == "Cast" && kInexactTypes.Has(result))) return Repacking(result);
  if (op == "Cast" && dtype == kBool && result == kInt64) return Repacking(result);
  if (dtype == kInt64) return OnIntegers(op, view.num_inputs());
  if (dtype == kComplex64) return OnComplex<scalar::Complex<Symbol<float>>>(op);
  if (dtype == kComplex128) return OnComplex<scalar::Complex<Symbol<double>>>(op);
  return OnReals(op, view.num_inputs());
}

}  // namespace

std::optional<ItemWork> ElementwiseWork(const NodeView& view) {
  ItemRecording record = RecordingOf(view);
  return record ? std::optional(ItemWork{{std::move(record)}}) : std::nullopt;
}

bool IsRealFunction(std::string_view op, size_t operands) {
  RealFunctionFinder finder{op, operands};
  functions::ListFor<float>(finder);
  return finder.found;
}

}  // namespace cofactor
