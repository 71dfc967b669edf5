// Integer layers and narrow weights as the planner lowers them, against the reference evaluator.
#include <set>
#include <string>

#include <support/arrays.hpp>
#include <support/dice.hpp>

#include <tenon/ops/quantized.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;

namespace {

class Trial : public support::Dice {
public:
  using Dice::Dice;

  DType any_bytes() { return pick({DType::u8, DType::i8}); }
  int number(int low, int high) { return static_cast<int>(between(low, high)); }

  /// A weight or an input, over the whole range if it is bytes.
  Var leaf(DType type, IntSpan shape, bool may_vary = true) {
    Array values = support::random_array(type, shape, static_cast<unsigned>(engine()));
    for (Index i = 0; !is_floating(type) && i < values.size(); ++i)
      values.set(i, between(0, 255) - (type == DType::u8 ? 0 : 128));
    const std::string name = "v" + std::to_string(graph.size());
    if (!may_vary || one_in(2)) return graph.param(name, values);
    inputs_.push_back(values);
    return graph.input(name, type, shape);
  }

  /// The same, perhaps stored with two axes exchanged.
  Var operand(DType type, IntSpan shape) {
    Ints order = detail::iota(0, shape.size());
    if (one_in(2)) std::swap(order[between(0, shape.size() - 1)], order.back());
    return transpose(leaf(type, detail::permuted(shape, order)), order);
  }

  /// One number, or one for each of `count` channels.
  Var parameter(DType type, Index count) {
    return one_in(2) ? leaf(type, {}) : leaf(type, {count});
  }

  Var with_epilogue(Var sums, int axis) {
    const Index channels = sums.extent(axis);
    if (one_in(5)) return sums;
    if (one_in(5)) graph.output("sums", sums); // so that its product cannot claim the rest
    const Var scale = parameter(DType::f32, channels) / 256;
    if (one_in(3)) {
      const Var real = dequantize(sums, scale, graph.scalar(DType::i32, 0), {.axis = axis});
      return one_in(2) ? real : relu(real + operand(DType::f32, sums.shape()));
    }
    const Var bias = parameter(pick({DType::i32, DType::f32}), channels);
    return maybe_clipped(requantize(sums, bias, scale, leaf(any_bytes(), {}), axis));
  }

  Var maybe_clipped(Var bytes) { return one_in(2) ? bytes : clip(bytes, 10, 100); }

  /// Returns the kernels that ran.
  std::set<std::string> check(Var result, double tolerance = 0) {
    // A part of a concatenation is written in place, with gaps between its rows.
    if (one_in(3))
      result = concat({result, operand(result.dtype(), result.shape())}, one_in(2) ? 1 : -1);
    graph.output("y", result);
    Profile profile;
    const Session session(graph, {.threads = number(1, 2), .kernels = {.prepack = prepacks}});
    const Vec<Array> actual = session.run(inputs_, {}, &profile);
    const Vec<Array> expected = evaluate(graph, inputs_);
    for (Index i = 0; i < actual.size(); ++i)
      support::check_close(actual[i].view(), expected[i].view(), tolerance);
    std::set<std::string> kernels;
    for (const auto& event : profile) kernels.insert(event.kernel);
    CHECK(!kernels.contains("reference"));
    return kernels;
  }

  /// An input, so that what follows is not folded when the session loads.
  Var varying(DType type, IntSpan shape) {
    for (;;)
      if (const Var x = operand(type, shape); !inputs_.empty()) return x;
  }

  Graph graph;
  bool prepacks = !one_in(4);

private:
  std::vector<Array> inputs_;
};

} // namespace

TEST_CASE("integer matrix products give the reference's bits") {
  for (unsigned seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    Ints left = trial.numbers(trial.between(0, 2), 1, 3);
    Ints right;
    if (trial.one_in(2)) right = left;
    const Ints sizes = trial.numbers(3, 1, seed % 3 == 0 ? 3 : 20);
    left.append({sizes[0], sizes[1]});
    right.append({sizes[1], sizes[2]});
    const Var a = trial.varying(trial.any_bytes(), left);
    const Var b = trial.operand(trial.any_bytes(), right);
    const Var a_zero = trial.leaf(a.dtype(), {});
    const Var sums = integer_matmul(a, b, a_zero, trial.parameter(b.dtype(), sizes[2]));
    const auto kernels = trial.check(trial.with_epilogue(sums, trial.one_in(4) ? 0 : -1));
    CHECK(kernels.contains("integer"));
    CHECK(!kernels.contains("gemm"));
  }
}

TEST_CASE("integer convolutions give the reference's bits") {
  for (unsigned seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    const Index axes = trial.between(1, seed % 5 == 0 ? 3 : 2);
    const int groups = trial.number(1, 3);
    const Index inputs = trial.between(1, trial.between(1, 8));
    const Index outputs = groups * trial.between(1, trial.between(1, 4));
    const ConvOptions options{trial.number(1, 2), trial.number(0, 2), trial.number(1, 2), groups};
    const Ints image{trial.between(1, 2), groups * inputs};
    const Var x =
        trial.varying(trial.any_bytes(), detail::concatenated(image, trial.numbers(axes, 5, 6)));
    const Ints filters = detail::concatenated({outputs, inputs}, trial.numbers(axes, 1, 3));
    const Var weight = trial.operand(trial.any_bytes(), filters);
    const Var x_zero = trial.leaf(x.dtype(), {});
    const Var sums =
        integer_conv(x, weight, x_zero, trial.parameter(weight.dtype(), outputs), options);
    const auto kernels = trial.check(trial.with_epilogue(sums, 1));
    CHECK(kernels.contains("integer"));
    CHECK(!kernels.contains("conv"));
  }
}

TEST_CASE("quantising, adding, pooling and dequantising give the reference's bits") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    const Ints shape = trial.numbers(4, 3, 6);
    const auto [a, a_step, a_zero] = dynamic_quantize(trial.varying(DType::f32, shape));
    const Var step = abs(trial.leaf(DType::f32, {})) / 50;
    const Var zero = trial.leaf(trial.any_bytes(), {});
    const Var b = trial.maybe_clipped(quantize(trial.operand(DType::f32, shape), step, zero));
    const Var sum =
        trial.maybe_clipped(quantized_add(a, a_step, a_zero, b, step, zero, step, zero));
    const Var pooled = max_pool(sum, {.window = 3, .stride = trial.number(1, 2), .pad = 1});
    const auto kernels = trial.check(dequantize(pooled, step, zero));
    CHECK(kernels.contains("byte_range"));
    CHECK(kernels.contains("byte_pool"));
  }
}

TEST_CASE("products with quantised weights") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    const ops::DequantizeMatmul how{trial.pick<Index>({8, 16, 48}), trial.pick<Index>({4, 8}),
                                    trial.one_in(2), trial.one_in(3)};
    const Index depth = trial.pick<Index>({6, 32, 40});
    const Index columns = 2 * trial.between(1, 12);
    Ints weight{depth, columns};
    Ints blocks{detail::ceil_div(depth, how.block), columns};
    if (how.is_transposed) weight = {columns, depth};
    if (how.is_transposed) blocks = {columns, blocks[0]};
    weight[1] /= 8 / how.bits;
    const DType type = trial.any_bytes();
    const Var x = trial.varying(DType::f32, {trial.between(1, 2), trial.between(1, 6), depth});
    const Var stored = trial.operand(how.bits == 4 ? DType::u8 : type, weight);
    const Var scales = trial.operand(DType::f32, blocks);
    const Var middle = trial.graph.scalar(type, type == DType::u8 ? 1 << (how.bits - 1) : 0);
    const Var y = dequantize_matmul(x, stored, scales,
                                    trial.one_in(2) ? middle : trial.operand(type, blocks), how);
    // Rounding moves each input by up to 1/254 of the largest.
    const double tolerance = how.may_quantize_input ? 2e-2 : 2e-5;
    CHECK(trial.check(relu(y + trial.leaf(DType::f32, {columns})), tolerance)
              .contains("narrow_gemm"));
  }
}

TEST_CASE("large 16-bit weights are multiplied as they are stored") {
  for (unsigned seed = 0; seed < 4; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    trial.prepacks = true;
    const DType type = seed < 2 ? DType::bf16 : DType::f16;
    const Var x = trial.varying(DType::f32, {1, 520});
    const Var weight = cast(trial.leaf(type, {520, 520}, false), DType::f32);
    const auto kernels = trial.check(matmul(x, seed % 2 == 0 ? weight : transpose(weight)), 2e-5);
    // Not every processor widens float16 in one instruction.
    if (type == DType::bf16) CHECK(kernels.contains("narrow_gemm"));
  }
}
