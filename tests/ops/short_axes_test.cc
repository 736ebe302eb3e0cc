// The CPU's loops over blocks of short axes, against one element at a time.
#include <numeric>
#include <random>

#include "support/device_test.h"

namespace cofactor::testing {
namespace {

using Numbers = std::vector<double>;

class ShortAxes : public DeviceTest {
 protected:
  // Sizes on either side of each threshold, and now and then enough work for two threads.
  Shape RandomShape() {
    constexpr auto kSizes = std::to_array({1, 2, 3, 5, 8, 9, 17, 31, 32, 33, 70, 257, 300});
    Shape shape(1 + random_() % 4);
    do {
      for (int64_t& size : shape) size = kSizes[random_() % kSizes.size()];
    } while (Product(shape) > 50'000);
    return shape;
  }

  Shape WithSomeOnes(Shape shape) {
    for (int64_t& size : shape) size = random_() % 2 == 0 ? 1 : size;
    return shape;
  }

  Numbers SmallNumbers(const Shape& shape, unsigned limit = 11) {
    Numbers numbers(Product(shape));
    for (double& number : numbers) number = static_cast<double>(random_() % limit);
    return numbers;
  }

  // Of an array that may broadcast.
  static int64_t OffsetOf(const Shape& position, const Shape& shape) {
    int64_t offset = 0;
    for (size_t i = 0; i < shape.size(); ++i) offset = offset * shape[i] + position[i] % shape[i];
    return offset;
  }

  static Numbers Tabulate(const Shape& shape, const std::function<double(Shape)>& element) {
    Numbers numbers(Product(shape));
    for (int64_t e = 0; e < std::ssize(numbers); ++e) numbers[e] = element(Unravel(e, shape));
    return numbers;
  }

  static void Expect(const GraphFunction& function, const Tensors& inputs, const Shape& shape,
                     const Numbers& expected) {
    EXPECT_THAT(Must(Evaluate(function, inputs)[0].As(kFloat64)), Holds(shape, expected, 0));
  }

  DType RandomType() {
    return std::array{kUint8, kInt16, kFloat32, kInt64, kComplex128}[random_() % 5];
  }

  std::mt19937 random_{3};
};

TEST_P(ShortAxes, InputsBroadcast) {
  for (int trial = 0; trial < 60 && !HasFailure(); ++trial) {
    const Shape shape = RandomShape();
    const std::array shapes = {WithSomeOnes(shape), WithSomeOnes(shape), shape};
    const std::array x = {SmallNumbers(shapes[0], 2), SmallNumbers(shapes[1]), SmallNumbers(shape)};
    const DType dtype = RandomType();
    const auto choose = [](const Values& in) {
      return Values{Where(in[0], in[1], in[1] * in[2] + 1)};
    };
    Expect(choose,
           {Make(shapes[0], x[0], kBool), Make(shapes[1], x[1], dtype), Make(shape, x[2], dtype)},
           shape, Tabulate(shape, [&](const Shape& at) {
             const auto input = [&](int i) { return x[i][OffsetOf(at, shapes[i])]; };
             return input(0) != 0 ? input(1) : input(1) * input(2) + 1;
           }));
  }
}

TEST_P(ShortAxes, ElementsMove) {
  for (int trial = 0; trial < 60 && !HasFailure(); ++trial) {
    const Shape shape = RandomShape();
    const Shape given = trial % 2 == 0 ? shape : WithSomeOnes(shape);
    const Numbers x = SmallNumbers(given, 251);
    Ints order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    Shape result;
    for (const int64_t axis : order) result.push_back(shape[axis]);
    ++result.back();
    const auto move = [&](const Values& in) {
      const Value wide = Expand(in[0], in[0].builder().Vector(shape));
      return Values{PadAxis(Transpose(wide, order), -1, 1, 0)};
    };
    Expect(move, {Make(given, x, RandomType())}, result, Tabulate(result, [&](Shape at) {
             if (at.back()-- == 0) return 0.0;
             Shape source(at.size());
             for (size_t i = 0; i < at.size(); ++i) source[order[i]] = at[i];
             return x[OffsetOf(source, given)];
           }));
  }
}

TEST_P(ShortAxes, AnyAxesAreSummed) {
  for (int trial = 0; trial < 60 && !HasFailure(); ++trial) {
    const Shape shape = RandomShape();
    Shape kept = WithSomeOnes(shape);
    kept[trial % shape.size()] = 1;
    Ints axes;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (kept[axis] == 1) axes.push_back(axis);
    }
    const Numbers x = SmallNumbers(shape);
    Numbers sums(Product(kept));
    for (int64_t e = 0; e < std::ssize(x); ++e) sums[OffsetOf(Unravel(e, shape), kept)] += x[e];
    Expect([&](const Values& in) { return Values{Sum(in[0], axes, true)}; },
           {Make(shape, x, trial % 2 == 0 ? kFloat32 : kInt64)}, kept, sums);
  }
}

TEST_P(ShortAxes, RowsAreGathered) {
  for (int trial = 0; trial < 60 && !HasFailure(); ++trial) {
    const Shape shape = RandomShape();
    const auto axis = static_cast<int64_t>(trial % shape.size());
    Shape result = shape;
    result[axis] = 4;
    const Numbers x = SmallNumbers(shape, 251);
    Numbers indices = SmallNumbers({4}, 2 * shape[axis]);
    for (double& index : indices) index -= static_cast<double>(shape[axis]);
    const auto gather = [&](const Values& in) { return Values{Gather(in[0], in[1], axis)}; };
    const Tensor data = Make(shape, x, RandomType());
    Expect(gather, {data, Make({4}, indices, kInt64)}, result, Tabulate(result, [&](Shape at) {
             at[axis] = static_cast<int64_t>(indices[at[axis]]) + shape[axis];
             return x[OffsetOf(at, shape)];
           }));
    indices[2] = static_cast<double>(trial % 3 == 0 ? shape[axis] : -shape[axis] - 1);
    EXPECT_THAT(ErrorOf(Try(gather, {data, Make({4}, indices, kInt64)})),
                ::testing::HasSubstr("indices[2] is out of range"));
  }
}

COFACTOR_TEST_ON(ShortAxes, ::testing::Values("cpu", "SSE2"));

}  // namespace
}  // namespace cofactor::testing
