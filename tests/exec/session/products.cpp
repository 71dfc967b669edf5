// Products, convolutions and pooling as the planner lowers them, against the reference evaluator.
#include <string>

#include <support/arrays.hpp>
#include <support/dice.hpp>

#include <tenon/ops/window_gradients.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;
using support::check_close;
using support::random_array;

namespace {

/// Builds a graph from seeded choices, and checks that kernels compute it.
class Trial {
public:
  explicit Trial(unsigned seed) : random_(seed), dtype_(seed % 4 == 0 ? DType::f64 : DType::f32) {}

  int between(int low, int high) { return static_cast<int>(random_.between(low, high)); }

  PerAxis per_axis(int count, int low, int high) {
    PerAxis numbers;
    while (numbers.count < count) numbers.values[numbers.count++] = between(low, high);
    return numbers;
  }

  Ints shape(IntSpan leading, int axes, int low, int high) {
    Ints extents = leading;
    for (int axis = 0; axis < axes; ++axis) extents.push_back(between(low, high));
    return extents;
  }

  Var input(IntSpan shape) {
    inputs_.push_back(random_array(dtype_, shape, static_cast<unsigned>(random_.engine())));
    return graph_.input("x" + std::to_string(graph_.size()), dtype_, shape);
  }

  Var weight(IntSpan shape) {
    return graph_.param("w" + std::to_string(graph_.size()),
                        random_array(dtype_, shape, static_cast<unsigned>(random_.engine())));
  }

  /// A weight or an input, stored as it is or with two axes exchanged.
  Var operand(IntSpan shape) {
    Ints order = detail::iota(0, shape.size());
    const int last = static_cast<int>(shape.size()) - 1;
    if (between(0, 1) == 0) std::swap(order[between(0, last)], order[last]);
    const Ints stored = detail::permuted(shape, order);
    return transpose(between(0, 1) == 0 ? input(stored) : weight(stored), order);
  }

  Var with_epilogue(Var sum, Index bias_axis) {
    Ints bias = Ints::filled(sum.rank(), 1);
    bias[bias_axis] = sum.extent(bias_axis);
    if (between(0, 1) == 0) sum = sum + operand(bias);
    if (between(0, 1) == 0) sum = sum + operand(sum.shape());
    return between(0, 1) == 0 ? sum : between(0, 1) == 0 ? relu(sum) : silu(sum);
  }

  /// Returns the names of the kernels that ran.
  std::string check(Var result, int threads = 1) {
    graph_.output("y", result);
    Profile profile;
    check_close(Session(graph_, {.threads = threads}).run(inputs_, {}, &profile)[0].view(),
                evaluate(graph_, inputs_)[0].view(), dtype_ == DType::f32 ? 2e-5 : 1e-12);
    std::string kernels;
    for (const auto& event : profile) kernels += event.kernel + " ";
    CHECK(kernels.find("reference") == std::string::npos);
    return kernels;
  }

private:
  support::Dice random_;
  DType dtype_;
  Graph graph_;
  std::vector<Array> inputs_;
};

} // namespace

TEST_CASE("matrix products with broadcast batches and transposed operands") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    Ints left = trial.shape({}, trial.between(0, 4), 1, 3);
    Ints right = left.span().from(trial.between(0, static_cast<int>(left.size())));
    for (Index& extent : left) extent = trial.between(0, 3) == 0 ? 1 : extent;
    const Ints sizes = trial.shape({}, 3, seed % 10 == 0 ? 0 : 1, seed % 3 == 0 ? 3 : 24);
    left.append({sizes[0], sizes[1]});
    right.append({sizes[1], sizes[2]});
    const Var a = trial.operand(left);
    const Var product = matmul(a, trial.operand(right));
    trial.check(trial.with_epilogue(product, product.rank() - 1));
  }
}

TEST_CASE("convolutions and their transposes in one to three dimensions") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    const bool transposed = trial.between(0, 1) == 0;
    const int axes = trial.between(1, 3);
    const int groups = trial.between(1, 3);
    const int inputs = trial.between(1, trial.between(1, 5));
    const int outputs = trial.between(1, trial.between(1, 5));
    const ConvOptions options{trial.per_axis(axes, 1, axes == 3 ? 2 : 4),
                              trial.per_axis(2 * axes, transposed ? -1 : 0, 2),
                              trial.per_axis(axes, 1, 3), groups};
    const Var x = trial.operand(trial.shape({trial.between(1, 2), groups * inputs}, axes,
                                            transposed ? 5 : 7, 9 - axes / 2));
    const Var filters = trial.operand(trial.shape(
        {groups * (transposed ? inputs : outputs), transposed ? outputs : inputs}, axes, 1, 3));
    trial.check(trial.with_epilogue(
        transposed ? conv_transpose(x, filters, options) : conv(x, filters, options), 1));
  }
}

TEST_CASE("wide pointwise layers, which some processors compute in pairs") {
  for (unsigned seed = 1; seed <= 6; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    const Var x = trial.operand(seed % 2 == 0 ? IntSpan{2, 97, 3, 5} : IntSpan{1, 97, 1, 60});
    const Var filters = trial.weight({260, 97, 1, 1});
    const ConvOptions options{.stride = seed == 1 ? 2 : 1};
    trial.check(trial.with_epilogue(seed < 5 ? conv(x, filters, options)
                                             : conv_transpose(x, transpose(filters, {1, 0, 2, 3})),
                                    1));
  }
}

TEST_CASE("pooling with padding, dilation and a partial last window") {
  for (unsigned seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    const int axes = trial.between(1, 3);
    const PoolOptions options{trial.per_axis(axes, 2, 3),     trial.per_axis(axes, 1, 3),
                              trial.per_axis(2 * axes, 0, 1), trial.per_axis(axes, 1, 2),
                              trial.between(0, 1) == 0,       trial.between(0, 1) == 0};
    const Var x = trial.operand(trial.shape({2, trial.between(1, 5)}, axes, 5, 8));
    trial.check(trial.between(0, 1) == 0 ? max_pool(x, options) : average_pool(x, options));
  }
}

TEST_CASE("the gradient of a convolution's weights") {
  for (unsigned seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    const int axes = trial.between(1, 3);
    const int most = seed % 3 == 0 ? 1 : 3; // of taps and strides, so some layers are pointwise
    const Index groups = trial.between(1, 3);
    const Ints filters =
        trial.shape({groups * trial.between(1, 3), trial.between(1, 3)}, axes, 1, most);
    const Var x =
        trial.operand(trial.shape({trial.between(1, 2), groups * filters[1]}, axes, 5, 7));
    const ConvOptions options{trial.per_axis(axes, 1, most), trial.per_axis(2 * axes, 0, most - 1),
                              trial.per_axis(axes, 1, 2), static_cast<int>(groups)};
    const Var forward = conv(x, trial.weight(filters), options);
    const auto window = forward->attributes.as<detail::Window>();
    const Var gradient = trial.operand(forward.shape());
    trial.check(x.graph().add(
        ops::conv_weight_gradient, {x, gradient},
        {window.strides, window.pads, window.dilations, groups, filters.span().from(2)}));
  }
}

TEST_CASE("the gradient of a pointwise layer's weights, whichever operand is the wider") {
  for (unsigned seed = 0; seed < 8; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    const Var x = trial.operand({2, trial.between(1, 9) * 8, 9, 9});
    const Var gradient = trial.operand({2, trial.between(1, 70), 9, 9});
    const Ints ones{1, 1};
    trial.check(x.graph().add(ops::conv_weight_gradient, {x, gradient},
                              {ones, Ints::filled(4, 0), ones, 1, ones}));
  }
}

TEST_CASE("the gradient of max pooling, with ties and NaN") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    const int axes = trial.between(1, 3);
    const PoolOptions options{trial.per_axis(axes, 2, 3), trial.per_axis(axes, 1, 3),
                              trial.per_axis(2 * axes, 0, 1), trial.per_axis(axes, 1, 2),
                              trial.between(0, 1) == 0};
    const Var x = tenon::sqrt(
        tenon::floor(trial.operand(trial.shape({2, trial.between(1, 20)}, axes, 5, 6)) * 4 + 3.75));
    const Var forward = max_pool(x, options);
    const Var gradient = trial.operand(forward.shape());
    trial.check(detail::internals(x.graph()).add_encoded(ops::max_pool_gradient, {x, gradient},
                                                         forward->attributes));
  }
}

TEST_CASE("max pooling and its gradient, with square windows that tile the image or overlap") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    const int channels = seed % 3 == 0 ? trial.between(16, 40) : 16 * trial.between(1, 2);
    const Var x = tenon::floor(trial.operand(trial.shape({2, channels}, 2, 5, 8)) * 2);
    const Var forward = max_pool(x, {.window = trial.between(2, 3),
                                     .stride = trial.between(1, 3),
                                     .pad = trial.between(0, 1),
                                     .dilation = seed % 5 == 0 ? 2 : 1,
                                     .rounds_up = trial.between(0, 1) == 0});
    const Var gradient = forward + trial.operand(forward.shape());
    trial.check(detail::internals(x.graph()).add_encoded(ops::max_pool_gradient, {x, gradient},
                                                         forward->attributes));
  }
}

TEST_CASE("layers with large images between them run as one pipeline") {
  for (unsigned seed = 1; seed <= 6; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    const Index channels = 20;
    Var x = trial.input(trial.shape({trial.between(1, 2), 1}, 2, 90, 99));
    const Var stem = trial.weight({channels, 1, 3, 1});
    x = relu(conv(x, stem, trial.weight({channels}), {.pad = trial.per_axis(4, 0, 4)}));
    const ConvOptions depthwise{seed % 2 == 0 ? PerAxis(1) : trial.per_axis(2, 1, 4),
                                trial.per_axis(4, 0, 2), trial.per_axis(2, 1, 2), channels};
    if (seed != 3) x = conv(x, trial.weight({channels, 1, 3, 3}), depthwise);
    if (seed == 2 || seed == 3)
      x = average_pool(
          x, {.window = 3, .stride = 2, .pad = 1, .rounds_up = true, .counts_padding = true});
    else {
      const Var residual =
          conv(trial.input({x.extent(0), 1, x.extent(2), x.extent(3)}), trial.weight({2, 1, 1, 1}));
      x = conv(x, trial.weight({2, channels, 1, 1})) + residual;
    }
    CHECK(trial.check(x, trial.between(1, 3)).find("conv_pipeline") != std::string::npos);
  }
}

TEST_CASE("wide products with transposed weights and epilogues") {
  for (const unsigned seed : {1U, 2U, 3U}) {
    Trial trial(seed);
    const Var x = trial.input({2, 19, 101});
    trial.check(trial.with_epilogue(matmul(x, transpose(trial.weight({260, 101}))), 2), 2);
  }
}
