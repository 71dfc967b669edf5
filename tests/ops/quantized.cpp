// The operators on quantised tensors, against their definitions worked by hand or in int64.
#include <limits>

#include <doctest/doctest.h>

#include <tenon/grad.hpp>
#include <tenon/runtime.hpp>

#include "io/samples.hpp"
#include "support/dice.hpp"

using namespace tenon;
using Values = std::vector<double>;

namespace {

Array array_of(DType dtype, IntSpan shape, const Values& values) {
  Array array(dtype, shape);
  for (Index i = 0; i < array.size(); ++i) array.set(i, values.begin()[i % std::ssize(values)]);
  return array;
}

/// A graph whose operands are all inputs, so that nothing is folded.
struct Trial {
  Graph graph;
  Vec<Array> inputs;

  Var operator()(DType dtype, IntSpan shape, const Values& values) {
    inputs.push_back(array_of(dtype, shape, values));
    return graph.input(Text("x", inputs.size()), dtype, shape);
  }

  void check(Var value, const Values& expected) {
    graph.output(Text("y", graph.outputs().size()), value);
    for (const Backend backend : {Backend::reference, Backend::kernels})
      CHECK(samples::values_of(Session(graph, {.backend = backend}).run(inputs).back()) ==
            expected);
  }
};

/// Mostly the ends of the type's range, where sums are largest.
Values extreme_bytes(support::Dice& dice, DType dtype, Index count) {
  Values values;
  for (Index i = 0; i < count; ++i)
    values.push_back(static_cast<double>(dice.pick<Index>({0, 255, 255, dice.between(0, 255)}) -
                                         (dtype == DType::i8 ? 128 : 0)));
  return values;
}

} // namespace

TEST_CASE("quantize rounds ties to even, saturates, and makes 0 of NaN") {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  Trial t;
  const Var x = t(DType::f32, {8}, {1, 3, -1, -3, 300, -300, infinity, std::nan("")});
  const Var scale = t(DType::f32, {}, {2});
  t.check(quantize(x, scale, t(DType::i8, {}, {5})), {5, 7, 5, 3, 127, -128, 127, 0});
}

TEST_CASE("scales go along an axis, or by blocks of which the last may be short") {
  Trial t;
  const Var q = t(DType::u8, {2, 3}, {1, 2, 3, 4, 5, 6});
  const Var rows = t(DType::f32, {2}, {1, 10});
  t.check(dequantize(q, rows, t(DType::u8, {2}, {1, 5}), {.axis = 0}), {0, 1, 2, -10, 0, 10});
  const Var blocks = t(DType::f32, {2, 2}, {1, 2, 3, 4});
  t.check(dequantize(q, blocks, t(DType::u8, {}, {1}), {.block = 2}), {0, 1, 4, 9, 12, 20});
}

TEST_CASE("requantize adds an int32 bias before float32 can lose the difference") {
  Trial t;
  const Var sums = t(DType::i32, {1, 2}, {0x1p30 + 5, -7});
  const Var bias = t(DType::i32, {2}, {-0x1p30, 0});
  const Var factor = t(DType::f32, {2}, {0.5, 100});
  t.check(requantize(sums, bias, factor, t(DType::u8, {}, {10})), {12, 0});
}

TEST_CASE("a byte holds two 4-bit integers, the low one first") {
  Trial t;
  const Var bytes = t(DType::u8, {1, 2}, {0x8F, 0x07});
  t.check(unpack_int4(bytes), {-1, -8, 7, 0});
  t.check(unpack_int4(bytes, false), {15, 8, 7, 0});
  const Var x = t(DType::f32, {4}, {1, 10, 100, 1000});
  const Var scales = t(DType::f32, {1, 2}, {1, 2});
  t.check(dequantize_matmul(x, bytes, scales, t(DType::i8, {}, {0}),
                            {.block = 2, .bits = 4, .is_transposed = true}),
          {-1 - 80 + 1400});
}

TEST_CASE("dynamic quantisation spans the data and zero") {
  Trial t;
  const auto [values, scale, zero_point] = dynamic_quantize(t(DType::f32, {3}, {-110, 400, 5}));
  t.check(scale, {2});
  t.check(zero_point, {55});
  t.check(values, {0, 255, 57});
}

TEST_CASE("integer products are exact with extreme operands, however deep") {
  support::Dice dice(1);
  for (const Index depth : {1, 255, 257, 3000}) {
    const DType left = dice.pick({DType::u8, DType::i8});
    const DType right = dice.pick({DType::u8, DType::i8});
    const Values a = extreme_bytes(dice, left, depth);
    const Values b = extreme_bytes(dice, right, 2 * depth);
    const double a_zero = left == DType::i8 ? -128 : 0;
    const Values b_zeros = right == DType::i8 ? Values{-128, 127} : Values{0, 255};
    Values expected{0, 0};
    for (std::size_t i = 0; i < b.size(); ++i)
      expected[i / a.size()] += (a[i % a.size()] - a_zero) * (b[i] - b_zeros[i / a.size()]);

    Trial t;
    const Var x = t(left, {1, depth}, a);
    const Var weight = t(right, {2, depth}, b);
    const Var x_zero = t(left, {}, {a_zero});
    const Var weight_zeros = t(right, {2}, b_zeros);
    t.check(integer_matmul(x, transpose(weight), x_zero, weight_zeros), expected);
    t.check(integer_conv(unsqueeze(x, {2}), unsqueeze(weight, {2}), x_zero, weight_zeros),
            expected);
  }
}

TEST_CASE("an integer convolution's padding is the zero point") {
  Trial t;
  const Var x = t(DType::u8, {1, 1, 2}, {12, 15});
  const Var weight = t(DType::i8, {1, 1, 2}, {1, 10});
  const Var x_zero = t(DType::u8, {}, {10});
  t.check(integer_conv(x, weight, x_zero, t(DType::i8, {}, {0}), {.pad = 1}), {20, 52, 5});
}

TEST_CASE("gradients reach the input and the scales of quantised weights, and stop at rounding") {
  Trial t;
  const Var x = t(DType::f32, {1, 2}, {3, 5});
  const Var weight = t(DType::i8, {2, 1}, {7, -2});
  const Var scale = t(DType::f32, {1, 1}, {0.5});
  const Var zero = t(DType::i8, {}, {1});
  const Var step = t(DType::f32, {}, {1});
  const Var y = dequantize_matmul(x, weight, scale, zero);
  const Vec<Var> slopes =
      gradients(sum(y) + sum(dequantize(quantize(x, step, zero), step, zero)), {x, scale});
  t.check(slopes[0], {3, -1.5});
  t.check(slopes[1], {3 * 6 - 5 * 3});
}

TEST_CASE("operands that do not fit are refused") {
  Trial t;
  const Var x = t(DType::f32, {2, 3}, {0});
  const Var q = t(DType::u8, {2, 3}, {0});
  const Var pair = t(DType::f32, {2}, {1});
  const Var square = t(DType::f32, {2, 2}, {1});
  const Var zero = t(DType::u8, {}, {0});
  using doctest::Contains;
  CHECK_THROWS_WITH(quantize(x, pair, zero), Contains("needs one value a channel"));
  CHECK_THROWS_WITH(quantize(x, pair, zero, {.axis = 2}), Contains("axis is out of range"));
  CHECK_THROWS_WITH(dequantize(q, square, zero, {.block = 3}), Contains("needs one scale a block"));
  CHECK_THROWS_WITH(integer_matmul(q, q, zero, zero), Contains("inner extents differ"));
  CHECK_THROWS_WITH(integer_matmul(x, q, zero, zero), Contains("needs 8-bit integers"));
  CHECK_THROWS_WITH(dequantize_matmul(x, q, square, zero, {.bits = 3}), Contains("4 or 8 bits"));
}
