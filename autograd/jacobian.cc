// A Jacobian is the Vmap of either mode over the rows of an identity matrix.
#include "cofactor/autograd/passes.h"
#include "cofactor/ops/control/control.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/shape/shape.h"

namespace cofactor {
namespace {

class JacobianBuilder {
 public:
  JacobianBuilder(const Values& ys, const Values& xs, int batch_dims)
      : ys_(ys), xs_(xs), batch_dims_(batch_dims) {}

  // The Jacobians of the first y come first.
  Values Build(JacobianMode mode) const {
    if (mode != JacobianMode::kAuto) return mode == JacobianMode::kForward ? Forward() : Reverse();
    const Value excess = Passes(xs_) - Passes(ys_);
    const std::optional<Dims>& known = excess.info().elements;
    if (known && known->front().size) return known->front().size > 0 ? Reverse() : Forward();
    Values found = If(Greater(excess, 0), [&] { return Reverse(); }, [&] { return Forward(); });
    for (size_t i = 0; i < found.size(); ++i)
      found[i] = Shaped(found[i], ys_[i / xs_.size()], xs_[i % xs_.size()]);
    return found;
  }

 private:
  Value Passes(const Values& values) const {
    Value count = values[0].builder().Vector({0});
    for (const Value x : values)
      count = count + ElementCount(x, batch_dims_) * (kComplexTypes.Has(x.dtype()) ? 2 : 1);
    return count;
  }

  // What `linear` gives for each unit vector of an item of `like`, along a new first axis.
  Values ForEachUnit(Value like, const std::function<Values(Value)>& linear) const {
    const Value count = ElementCount(like, batch_dims_);
    const Value positions = Iota(count);
    const Value units = Reshape(Cast(Equal(Unsqueeze(positions, {1}), positions), like.dtype()),
                                Concat({count, ShapeOf(like, batch_dims_)}, 0));
    return Vmap({units}, [&](const Values& unit) {
      return linear(batch_dims_ == 0 ? unit[0] : Expand(unit[0], ShapeOf(like)));
    });
  }

  Value Shaped(Value jacobian, Value y, Value x) const {
    return Reshape(jacobian, Concat({ShapeOf(y), ShapeOf(x, batch_dims_)}, 0));
  }

  Values Forward() const {
    Values found(ys_.size() * xs_.size());
    for (size_t j = 0; j < xs_.size(); ++j) {
      const Values columns =
          ForEachUnit(xs_[j], [&](Value unit) { return Jvp(ys_, {xs_[j]}, {unit}); });
      for (size_t i = 0; i < ys_.size(); ++i)
        found[i * xs_.size() + j] = Shaped(MoveAxis(columns[i], 0, -1), ys_[i], xs_[j]);
    }
    return found;
  }

  Values Reverse() const {
    Values found;
    for (const Value y : ys_) {
      const auto rows_of = [&](Value part) {
        return ForEachUnit(part, [&](Value unit) { return Vjp({part}, {unit}, xs_); });
      };
      const Values real = rows_of(Real(y));
      const Values imaginary = kComplexTypes.Has(y.dtype()) ? rows_of(Imag(y)) : Values();
      for (size_t j = 0; j < xs_.size(); ++j) {
        const Value rows = imaginary.empty() ? real[j] : Complex(real[j], imaginary[j]);
        found.push_back(Shaped(MoveAxis(Cast(rows, y.dtype()), 0, batch_dims_), y, xs_[j]));
      }
    }
    return found;
  }

  const Values& ys_;
  const Values& xs_;
  int batch_dims_;
};

}  // namespace

std::vector<Values> Jacobians(const Values& ys, const Values& xs, int batch_dims,
                              JacobianMode mode) {
  GraphBuilder& builder = xs[0].builder();
  const auto refuse = [&](Value x, const auto&... why) {
    builder.Fail(Invalid("\"", x.info().name, "\" is ", ToString(x.info().type), ", but ", why...));
  };
  if (batch_dims < 0) builder.Fail(Invalid("batch_dims is negative: ", batch_dims));
  CheckDifferentiable(builder, {&ys, &xs});
  for (const Value x : xs) {
    if (kComplexTypes.Has(x.dtype()))
      refuse(x, "a Jacobian needs real inputs: make it of its two parts, or use forward mode");
  }
  for (const Values* values : {&xs, &ys}) {
    for (const Value x : *values) {
      if (x.rank() < 0) refuse(x, "a Jacobian needs its rank: give the model's inputs shapes");
      if (x.rank() < batch_dims) refuse(x, "batch_dims is ", batch_dims);
      if (!builder.status().ok()) continue;
      const Value batch = ShapeOf(x, 0, batch_dims);
      const Value first = ShapeOf(xs[0], 0, batch_dims);
      RequireEqual(
          batch, batch, first,
          absl::StrCat("\"", x.info().name, "\" must have the batch of \"", xs[0].info().name,
                       "\" as its first ", batch_dims == 1 ? "axis" : "axes"));
    }
  }
  std::vector<Values> found(ys.size(), Values(xs.size(), builder.Fail(absl::OkStatus())));
  if (!builder.status().ok()) return found;
  const Values flat = JacobianBuilder(ys, xs, batch_dims).Build(mode);
  for (size_t i = 0; i < flat.size(); ++i) found[i / xs.size()][i % xs.size()] = flat[i];
  return found;
}

Value Jacobian(Value y, Value x, int batch_dims, JacobianMode mode) {
  if (!x) return x;
  CheckItemsAreIndependent({y}, {x}, batch_dims);
  return Jacobians({y}, {x}, batch_dims, mode)[0][0];
}

}  // namespace cofactor
