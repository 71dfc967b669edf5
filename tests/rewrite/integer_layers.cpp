// The rules for quantised graphs: each fires, and gives what the floating-point form defines.
#include <algorithm>
#include <map>
#include <string>

#include <doctest/doctest.h>

#include <support/arrays.hpp>
#include <support/dice.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;

namespace {

/// Builds the pieces of a graph in `QuantizeLinear` form, with seeded types and scales.
class Pieces {
public:
  explicit Pieces(unsigned seed) : dice(seed) {}

  support::Dice dice;
  Graph graph;
  Vec<Array> inputs;

  Var input(const Array& value) {
    inputs.push_back(value);
    return graph.input(Text("x", inputs.size()), value.dtype(), value.shape());
  }
  Var weight(const Array& value) { return graph.param(Text("w", graph.params().size()), value); }

  Array reals(IntSpan shape, double size) {
    Array array(DType::f32, shape);
    for (Index i = 0; i < array.size(); ++i)
      array.set(i, size * static_cast<double>(dice.between(500, 1500)) / 997);
    return array;
  }
  Array bytes(DType dtype, IntSpan shape) {
    Array array(dtype, shape);
    for (Index i = 0; i < array.size(); ++i) array.set(i, dice.between(0, 255));
    return array;
  }
  DType byte_type() { return dice.pick({DType::u8, DType::i8}); }

  /// Now and then a scale is negative, which reverses the order of the bytes.
  Var scale(double size) { return weight(reals({}, dice.one_in(5) ? -size : size)); }
  Var zero_point(DType dtype) {
    return graph.scalar(dtype,
                        dice.pick<Index>({dtype == DType::i8 ? -128 : 0, dice.between(0, 255)}));
  }

  Var activation(IntSpan shape) {
    const Var values = input(bytes(byte_type(), shape));
    const Var step = scale(0.02);
    return dequantize(values, step, zero_point(values.dtype()));
  }

  /// Its first channel may have a scale of zero.
  Var weights(IntSpan shape, int axis) {
    const Var values = weight(bytes(byte_type(), shape));
    const IntSpan channels = shape.from(axis).first(dice.between(0, 1));
    const Array scales = reals(channels, 0.002);
    if (dice.one_in(4)) scales.set(0, 0);
    const Var steps = weight(scales);
    return dequantize(values, steps, weight(bytes(values.dtype(), channels)), {.axis = axis});
  }

  Var packed_weights(IntSpan shape, int axis, int block) {
    const Var values =
        unpack_int4(weight(bytes(DType::u8, {shape[0], shape[1] / 2})), dice.one_in(2));
    Ints blocks = shape;
    blocks[axis] = (shape[axis] + block - 1) / block;
    const Var steps = weight(reals(blocks, 0.1));
    return dequantize(values, steps, graph.scalar(values.dtype(), 3), {axis, block});
  }

  Var rounded(Var real) {
    const Var step = scale(0.03);
    return quantize(real, step, zero_point(byte_type()));
  }

  Var clamped_or_not(Var real) {
    const Index choice = dice.between(0, 3);
    return choice == 0 ? real : choice == 1 ? relu(real) : clip(real, -0.5, choice == 2 ? 1 : 600);
  }
};

using Example = Var (*)(Pieces&);

Var convolution(Pieces& p) {
  const Var x = p.activation({2, 4, 5, 5});
  const Var weight = p.weights({6, 2, 3, 3}, 0);
  return conv(x, weight, p.weight(p.reals({6}, 0.5)), {.pad = 1, .groups = 2});
}

Var product(Pieces& p, Var x) {
  return p.dice.one_in(2) ? matmul(x, p.weights({9, 5}, 1)) : linear(x, p.weights({5, 9}, 0));
}

Var selection(Pieces& p) {
  const Var x = p.activation({2, 3, 4, 4});
  const Var choices[] = {max_pool(x, {.window = 3, .stride = 1, .pad = 1}), amax(x, {2, 3}),
                         pad(x, {0, 0, 1, 2, 0, 0, 0, 1}), transpose(slice(x, 1, 1), {3, 1, 0, 2})};
  return choices[p.dice.between(0, 3)];
}

Var look_up(Pieces& p) {
  const auto axis = static_cast<int>(p.dice.between(0, 1));
  const Var table = p.dice.one_in(2) ? p.weights({7, 6}, axis) : p.packed_weights({7, 6}, axis, 4);
  const Var rows = p.input(Array::of<Index>({2, 2}, {5, -1, 0, -6}));
  return gather(table, rows, p.dice.between(0, 1));
}

/// A graph for each rule, by the rule's name.
std::map<std::string_view, Example> examples() {
  return {
      {"select-before-dequantize", selection},
      {"gather-before-dequantize", look_up},
      {"gather-before-unpack", look_up},
      {"shape-of-dequantize",
       [](Pieces& p) {
         p.inputs.push_back(p.bytes(DType::u8, {3}));
         const Var x = p.graph.input("x", DType::u8, {p.graph.symbol("n")});
         return shape_of(dequantize(x, p.scale(1), p.graph.scalar(DType::u8, 0)));
       }},
      {"quantize-dequantize",
       [](Pieces& p) {
         const Var x = p.activation({300});
         return p.dice.one_in(3) ? p.rounded(x) : quantize(x, x.operand(1), x.operand(2));
       }},
      {"quantize-before-concat",
       [](Pieces& p) {
         return p.rounded(concat({p.activation({2, 9}), p.activation({3, 9})}, 0));
       }},
      {"integer-product",
       [](Pieces& p) {
         return p.dice.one_in(2) ? convolution(p) : product(p, p.activation({3, 9}));
       }},
      {"dequantize-in-product",
       [](Pieces& p) {
         const Var x = p.input(p.reals({2, 3, 9}, 1));
         if (p.dice.one_in(2)) return product(p, x);
         return matmul(x, p.packed_weights({9, 4}, static_cast<int>(p.dice.between(0, 1)), 4));
       }},
      {"dequantize-sums",
       [](Pieces& p) {
         const Var x = p.input(p.bytes(DType::u8, {3, 3}));
         const Var zero = p.zero_point(DType::u8);
         const Var sums = cast(integer_matmul(x, x, zero, zero), DType::f32);
         return sums * p.input(p.reals(p.dice.one_in(2) ? Ints{3} : Ints{3, 1}, 1));
       }},
      {"factor-into-scale",
       [](Pieces& p) {
         const Var weight = p.weights({4, 4}, static_cast<int>(p.dice.between(0, 1)));
         return weight * p.weight(p.reals({4, 1}, 1));
       }},
      {"requantize", [](Pieces& p) { return p.rounded(p.clamped_or_not(convolution(p))); }},
      {"quantized-add",
       [](Pieces& p) {
         const Var a = p.activation({9, 30});
         return p.rounded(p.clamped_or_not(a + p.activation({30})));
       }},
      {"clamp-bytes", [](Pieces& p) { return p.rounded(p.clamped_or_not(p.activation({300}))); }},
      {"quantized-average", [](Pieces& p) {
         const Var x = p.activation({4, 8, 5, 5});
         if (p.dice.one_in(3)) return p.rounded(mean(x, {2, 3}));
         return p.rounded(
             average_pool(x, {.window = 3, .pad = 1, .counts_padding = p.dice.one_in(2)}));
       }}};
}

/// A value within rounding error of half a step may go either way, which is rare.
void check_same_steps(const Array& actual, const Array& expected) {
  REQUIRE(actual.shape() == expected.shape());
  Index moved = 0;
  for (Index i = 0; i < expected.size(); ++i) {
    const Index steps = std::abs(actual.get<Index>(i) - expected.get<Index>(i));
    REQUIRE(steps <= 1);
    moved += steps;
  }
  CHECK(moved <= expected.size() / 100);
}

} // namespace

TEST_CASE("each rule for quantised graphs fires and keeps the values") {
  for (const Rule& rule :
       detail::list_rules(detail::rules::quantized_views<>, detail::rules::integer_layers<>)) {
    Index firings = 0;
    for (unsigned seed = 0; seed < 30; ++seed) {
      INFO(std::string(rule.name), ", seed ", seed);
      Pieces pieces(seed);
      pieces.graph.output("y", examples().at(rule.name)(pieces));
      RewriteReport report;
      const Graph rewritten = run_passes(pieces.graph, {"integer-layers"}, {.report = &report});
      firings += report.fired(rule.name) != 0 ? 1 : 0;
      const Array expected = evaluate(pieces.graph, pieces.inputs)[0];
      const Array actual = evaluate(rewritten, pieces.inputs)[0];
      const Array planned = Session(pieces.graph).run(pieces.inputs)[0];
      if (is_floating(expected.dtype())) {
        support::check_close(actual.view(), expected.view());
        support::check_close(planned.view(), expected.view());
      } else {
        check_same_steps(actual, expected);
        support::check_close(planned.view(), actual.view(), 0);
      }
    }
    CHECK_MESSAGE(firings >= 5, std::string(rule.name));
  }
}

TEST_CASE("a product too deep for int32 stays in floating point") {
  constexpr Index depth = 70'000;
  Graph g;
  const Var one = g.scalar(DType::f32, 1);
  const Var zero = g.scalar(DType::u8, 0);
  const Array full(DType::u8, {depth, 1});
  std::ranges::fill(full.values<std::uint8_t>(), 255);
  const Var x = dequantize(g.input("x", DType::u8, {1, depth}), one, zero);
  g.output("y", matmul(x, dequantize(g.param("w", full), one, zero)));
  CHECK(Session(g).run({full.reshaped({1, depth})})[0].get<double>(0) ==
        doctest::Approx(255.0 * 255 * depth).epsilon(1e-3));
}

TEST_CASE("optimising keeps weights quantised, also small ones that share an input or are scaled") {
  Pieces p(0);
  const Var x = p.activation({3, 90});
  const Var first = matmul(x, p.weights({90, 5}, 1));
  p.graph.output("y", first + linear(x, p.weights({5, 90}, 0)) * 0.5);
  RewriteReport report;
  run_passes(p.graph, {"default", "integer-layers"}, {.report = &report});
  CHECK(report.fired("integer-product") == 2);
}
