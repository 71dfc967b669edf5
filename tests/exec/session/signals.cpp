// Fourier transforms, resampling, running totals and rankings as the planner lowers them, against
// arithmetic and against the reference evaluator.
#include <limits>
#include <numbers>
#include <string>

#include <support/arrays.hpp>

#include <tenon/runtime.hpp>

#include "trial.hpp"

using namespace tenon;
using support::for_each_trial;
using support::Trial;

namespace {

template <class Build> Array run_on(const Array& x, const Build& build) {
  Graph graph;
  graph.output("y", build(graph.input("x", x.dtype(), x.shape())));
  return Session(graph).run({x})[0];
}

} // namespace

TEST_CASE("the spectrum of four numbers is NumPy's") {
  Graph graph;
  const Var spectrum = rfft(graph.input("x", DType::f32, {4}));
  graph.output("spectrum", spectrum);
  graph.output("turned", ifft(slice(spectrum, 0, 1)));
  for (const Backend backend : {Backend::reference, Backend::kernels}) {
    const Vec<Array> y =
        Session(graph, {.backend = backend}).run({Array::of<float>({4}, {1, 2, 3, 4})});
    support::check_close(y[0].view(), Array::of<float>({3, 2}, {10, 0, -2, 2, -2, 0}).view());
    support::check_close(y[1].view(), Array::of<float>({2, 2}, {-2, 1, 0, 1}).view());
  }
}

TEST_CASE("Fourier transforms of every kind of length") {
  for (const Index length :
       {1, 2, 7, 32, 33, 64, 66, 67, 70, 122, 134, 135, 201, 256, 289, 400, 441}) {
    for (const DType type : {DType::f32, DType::f64}) {
      CAPTURE(length);
      Trial trial(static_cast<unsigned>(length));
      const Var x = trial.operand({2, length, 2}, type);
      const Var spectrum = trial.operand({length / 2 + 1, 2}, type);
      trial.check({fft(x), ifft(x), rfft(trial.operand({length}, type)), irfft(spectrum, length)},
                  length > 32 ? "fft" : "gemm", type == DType::f32 ? 2e-6 : 1e-13);
    }
  }
}

TEST_CASE("a long tone has one peak, and comes back from its spectrum") {
  for (const Index length : {163840, 20011}) {
    constexpr Index frequency = 1234;
    const Array tone(DType::f32, {length});
    const Array peak(DType::f32, {length / 2 + 1, 2});
    for (Index i = 0; i < length; ++i)
      tone.set(i, std::sin(2 * std::numbers::pi * static_cast<double>(i * frequency % length) /
                           static_cast<double>(length)));
    peak.set(2 * frequency + 1, static_cast<double>(length) / -2);
    support::check_close(run_on(tone, [](Var x) { return rfft(x); }).view(), peak.view(), 1e-6);
    support::check_close(run_on(peak, [&](Var x) { return irfft(x, length); }).view(), tone.view(),
                         3e-6);
  }
}

TEST_CASE("16-bit signals are summed in single precision") {
  Trial trial(1);
  const Var x = trial.operand({3, 100}, DType::f16);
  trial.check({rfft(x), cumsum(x, 1)}, "fft", 1e-3);
}

TEST_CASE("weighted gathers along any axis of any layout") {
  for_each_trial(60, [](Trial& trial) {
    const DType type = trial.between(0, 2) == 0 ? DType::f64 : DType::f32;
    Ints shape = trial.shape(trial.between(1, 3), 1, 5);
    shape[trial.between(0, shape.size() - 1)] = trial.between(1, 45);
    const Index axis = trial.between(0, shape.size() - 1);
    shape[axis] = trial.between(4, 9);
    const Ints taps = trial.shape(2, 1, 10);
    const Var x = trial.operand(shape, type);
    const Var indices = trial.operand(taps, DType::i64) - 1;
    const Var y = weighted_gather(x, indices, trial.operand(taps, type), axis);
    trial.check({trial.between(0, 1) == 0 ? y : concat({y, -y}, -1)}, "weighted_gather");
  });
  const auto beyond = [](Var x) {
    return weighted_gather(x, reshape(x.graph().integers({3}), {1, 1}), reshape(sum(x), {1, 1}));
  };
  CHECK_THROWS_WITH_AS(run_on(Array(DType::f32, {3}), beyond), doctest::Contains("out of range"),
                       Error);
}

TEST_CASE("running totals along any axis of any layout") {
  for_each_trial(30, [](Trial& trial) {
    const DType types[] = {DType::f32, DType::f64, DType::i32, DType::i64};
    Ints shape = trial.shape(3, 1, 10);
    if (trial.between(0, 5) == 0) shape = {2, 1030, 2};
    const Var x = trial.operand(shape, types[trial.between(0, 3)]);
    trial.check({cumsum(x - 2, 0), cumsum(x, 1), cumsum(x, 2)}, "cumsum");
  });
}

TEST_CASE("the best of each row, with ties, NaN and both zeros") {
  for_each_trial(40, [](Trial& trial) {
    const DType types[] = {DType::f32, DType::f64, DType::f16, DType::i32, DType::i64};
    const Index length = trial.between(1, 600);
    Var x = trial.operand({2, length}, types[trial.between(0, 4)]);
    if (!is_floating(x.dtype())) x = x - 2;
    else if (trial.between(0, 1) == 0) x = round(x * 4) + 0 / round(x * 16);
    const Index count = detail::lesser(length, trial.between(1, Ints{16, 30, 600}[length % 3]));
    const Var k = x.graph().integers({count});
    trial.check({top_k(x, k).indices, top_k(x, k, -1, false).indices}, "top_k", 0);
  });
}

TEST_CASE("reductions over very short rows, with ties and NaN") {
  for_each_trial(12, [](Trial& trial) {
    const Var whole = round(trial.operand({40, trial.between(1, 7)}) * 4);
    const Var x = round(whole / 2) + 0 / whole;
    const Var last = x.graph().add(ops::argmax, {x}, ops::ArgReduce{{1}, true});
    trial.check({argmax(x, 1), argmin(x, 1), last, amax(x, {1}), sum(x, {1})}, "argmax", 0);
  });
}

TEST_CASE("products of wide integers wrap around") {
  for_each_trial(30, [](Trial& trial) {
    const DType type = trial.between(0, 1) == 0 ? DType::i32 : DType::i64;
    const Index depth = trial.between(0, 1) == 0 ? trial.between(1, 9) : trial.between(120, 140);
    const Var a = trial.operand({2, trial.between(1, 7), depth}, type) * 1'000'000'007 - 5;
    const Var b = trial.operand({depth, trial.between(1, trial.between(1, 40))}, type);
    trial.check({matmul(a, b), matmul(a, transpose(a, {0, 2, 1})) % 1000}, "wrapping_gemm", 0);
  });
}

TEST_CASE("transposed convolutions to a few channels") {
  for_each_trial(30, [](Trial& trial) {
    const Index axes = trial.between(1, 3);
    Ints taps = trial.shape(axes, 2, 3);
    if (axes == 1) taps[0] = trial.between(2, 30);
    const Var x = trial.operand(detail::concatenated({2, 3}, trial.shape(axes, 3, 4)));
    const Var w = trial.operand(detail::concatenated({3, trial.between(1, 2)}, taps));
    const Ints strides = trial.shape(axes, 2, 4);
    const Ints pads = trial.shape(2 * axes, -2, 2);
    const Ints dilations = trial.shape(axes, 1, 2);
    trial.check({x.graph().add(ops::conv_transpose, {x, w}, ops::Conv{{strides, pads, dilations}})},
                "overlap_add");
  });
}

TEST_CASE("dilated convolutions whose windows lie mostly in the padding") {
  for_each_trial(30, [](Trial& trial) {
    const Index axes = trial.between(1, 2);
    const Index groups = trial.between(1, 2);
    const Index channels = trial.between(0, 9) == 0 ? 400 : 8;
    const Var x = trial.operand(
        detail::concatenated({1, channels * groups}, trial.shape(axes, 2, channels == 8 ? 7 : 3)));
    const Var w = trial.operand(detail::concatenated({groups, channels}, trial.shape(axes, 2, 3)));
    const Ints strides = trial.shape(axes, 1, 2);
    const Ints pads = trial.shape(2 * axes, 4, 6);
    const Ints dilations = trial.shape(axes, 2, 4);
    const Var y = x.graph().add(ops::conv, {x, w}, ops::Conv{{strides, pads, dilations}, groups});
    trial.check({tanh(y + trial.operand(y.shape()))}, "conv");
  });
}

TEST_CASE("distinct values and rows of a long list") {
  constexpr Index count = 600;
  const Array x(DType::f32, {count});
  for (Index i = 0; i < count; ++i) x.set(i, 1 - i % 3);
  x.set(1, -0.0);
  x.set(3, std::numeric_limits<float>::quiet_NaN());
  const auto check = [&](IntSpan shape, bool sorted, Var Unique::* part, IntSpan expected) {
    const Array y = run_on(x.reshaped(shape), [&](Var v) { return unique(v, sorted).*part; });
    CHECK(IntSpan(y.values<Index>()) == expected);
  };
  check({count}, true, &Unique::first_indices, {2, 1, 0, 3});
  check({count}, false, &Unique::counts, {199, 200, 200, 1});
  // The rows are (1, 0), (-1, NaN), (0, -1), (1, 0), (-1, 1), and so on.
  check({count / 2, 2}, true, &Unique::first_indices, {4, 1, 2, 0});
}
