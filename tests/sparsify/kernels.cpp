// Seeded sweeps: whatever the attributes, blocks and density, sparse equals dense.
#include <tenon/ops/activations.hpp>

#include "support.hpp"

using namespace sparse_support;
using detail::concatenated;

namespace {

/// Perhaps a bias, a residual and an activation. `bias` is the shape that broadcasts along
/// channels.
Var with_epilogue(Dice& dice, Var y, IntSpan bias, bool may_add_residual = true) {
  Graph& graph = y.graph();
  if (dice.one_in(2)) y = y + graph.param(Text("b", y.id()), dice.dense(y.dtype(), bias));
  if (may_add_residual && dice.one_in(3))
    y = y + abs(graph.input(Text("r", y.id()), y.dtype(), y.shape()));
  const Index activation = dice.between(0, 4);
  if (activation == 1) return relu(y);
  if (activation == 2) return clip(y, -0.5, 0.5);
  return activation == 3 ? tanh(y) : y;
}

Ints per_channel(Var y) { return concatenated({y.extent(1)}, Ints::filled(y.rank() - 2, 1)); }

struct Geometry {
  Ints window, strides, pads, dilations, space;

  Geometry(Dice& dice, Index axes)
      : window(dice.numbers(axes, 1, 4)), strides(dice.numbers(axes, 1, 3)),
        pads(dice.numbers(2 * axes, 0, 3)), dilations(dice.numbers(axes, 1, 2)) {
    if (dice.one_in(4)) {
      window = strides = Ints::filled(axes, 1);
      pads = Ints::filled(2 * axes, 0);
    }
    for (Index i = 0; i < axes; ++i)
      space.push_back((window[i] - 1) * dilations[i] +
                      dice.between(1, i == axes - 1 && dice.one_in(2) ? 70 : 5));
  }
};

Var pointwise(Dice& dice, Var x, Index outputs) {
  const Array weight = dice.thin(x.dtype(), {outputs, x.extent(1), 1, 1}, 25);
  return conv(x, x.graph().param(Text("pointwise", x.id()), weight));
}

Var depthwise(Dice& dice, Var x) {
  const auto size = dice.pick<int>({2, 3, 3, 5, 7});
  const int dilation = dice.one_in(4) ? 2 : 1;
  const Array weight = dice.dense(x.dtype(), {x.extent(1), 1, size, size});
  const int pad = size / 2 * dilation + (dice.one_in(6) ? 3 : 0);
  const Var y = conv(x, x.graph().param("depthwise", weight),
                     {.stride = dice.pick({1, 2}),
                      .pad = pad,
                      .dilation = dilation,
                      .groups = static_cast<int>(x.extent(1))});
  return with_epilogue(dice, y, per_channel(y), false);
}

} // namespace

TEST_CASE("a sparse convolution equals the dense one") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    INFO("seed ", seed);
    Dice dice(seed);
    const Geometry g(dice, dice.pick({1, 2, 2, 2, 3}));
    const DType dtype = dice.one_in(5) ? DType::f64 : DType::f32;
    const auto groups = dice.pick<Index>({1, 1, 2, 3});
    const Index inputs = dice.between(1, 5);
    Graph dense;
    const Var x =
        dense.input("x", dtype, concatenated({dice.between(1, 2), groups * inputs}, g.space));
    const Var w = dense.param(
        "w", dice.thin(dtype, concatenated({groups * dice.between(1, 9), inputs}, g.window)));
    const Var y = dense.add(ops::conv, {x, w}, {g.strides, g.pads, g.dilations, groups});
    dense.output("y", with_epilogue(dice, y, per_channel(y)));
    const Profile steps = check_equals_dense(forced(dense, dice.block()), dense);
    if (x.rank() <= 4 && (groups == 1 || inputs > 1)) CHECK(count_steps(steps, "sparse") == 1);
  }
}

TEST_CASE("a sparse matrix product equals the dense one, on either side and behind views") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    INFO("seed ", seed);
    Dice dice(seed);
    const DType dtype = dice.one_in(5) ? DType::f64 : DType::f32;
    const Index outputs = dice.between(1, 19);
    const Index inputs = dice.between(1, 19);
    const Index rows = dice.one_in(3) ? dice.between(1, 3) : dice.between(1, 150);
    const Ints batch = dice.numbers(dice.between(0, 2), 1, 2);
    Graph dense;
    const Array stored = dice.thin(dtype, {outputs, inputs});
    Var w = dense.param(
        "w", stored.reshaped(dice.one_in(3) ? Ints{stored.size()} : Ints(stored.shape())));
    w = dice.one_in(2) ? reshape(w, {outputs, inputs}) : transpose(reshape(w, {inputs, outputs}));
    const Var y = dice.one_in(3)
                      ? matmul(w, dense.input("x", dtype, concatenated(batch, {inputs, rows})))
                      : linear(dense.input("x", dtype, concatenated(batch, {rows, inputs})), w);
    dense.output("y", with_epilogue(dice, y, {y.extent(-1)}));
    CHECK(count_steps(check_equals_dense(forced(dense, dice.block()), dense), "sparse") == 1);
  }
}

TEST_CASE("NCHW passes through first and depthwise layers without a change of layout") {
  for (unsigned seed = 0; seed < 120; ++seed) {
    INFO("seed ", seed);
    Dice dice(seed);
    Graph dense;
    const Index height = dice.between(3, dice.one_in(4) ? 60 : 12);
    Var x = dense.input("x", DType::f32, {dice.between(1, 2), 3, height, dice.between(3, 50)});
    const Index start = dice.between(0, 2);
    const Index channels = dice.between(2, 10);
    const Array stem = dice.dense(DType::f32, {channels, 3, 3, 3});
    if (start == 1) x = conv(x, dense.param("stem", stem), {.stride = 2, .pad = 1});
    if (start == 2) x = pointwise(dice, x, channels);
    x = depthwise(dice, with_epilogue(dice, x, per_channel(x)));
    dense.output("y", pointwise(dice, x, dice.between(1, 6)));
    SparsifyOptions options{.block = dice.block(), .force = true, .keep = {"depthwise"}};
    if (start == 1) options.keep.emplace_back("stem");
    const Profile steps = check_equals_dense(sparsify(dense, options), dense);
    CHECK(count_steps(steps, "sparse") == 2);
    CHECK(count_steps(steps, "copy") == 0);
  }
}

TEST_CASE("a first layer computes only the channels that are read") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    INFO("seed ", seed);
    Dice dice(seed);
    Graph dense;
    const Index side = dice.pick({1, 2, 5, 70});
    const auto channels = static_cast<int>(dice.between(5, 45));
    Var x = dense.input("x", DType::f32, {1, 2, side, side});
    x = conv(x, dense.param("stem", dice.dense(DType::f32, {channels, 2, 3, 3})), {.pad = 1});
    x = with_epilogue(dice, x, per_channel(x));
    SparsifyOptions options{.block = BlockShape{}, .force = true, .keep = {"stem"}};
    if (seed % 2 == 0) {
      const Array window = dice.dense(DType::f32, {channels, 1, 3, dice.between(1, 3)});
      x = conv(x, dense.param("window", window), {.pad = 1, .groups = channels});
      options.keep.emplace_back("window");
    }
    dense.output("y", pointwise(dice, x, 3));
    CHECK(count_steps(check_equals_dense(sparsify(dense, options), dense, dice.pick({1, 3})),
                      "sparse") == 2);
  }
}

TEST_CASE("NCHW passes through normalisation") {
  for (const Index tokens : {5, 16, 37}) {
    Dice dice(static_cast<unsigned>(tokens));
    Graph dense;
    const auto layer = [&](Var x, std::string_view name) {
      return linear(x, dense.param(name, dice.thin(DType::f32, {37, 37}, 30)));
    };
    const Var scale = dense.param("scale", dice.dense(DType::f32, {37}));
    const Var x = dense.input("x", DType::f32, {2, tokens, 37});
    const Var normal = layer_norm(layer(x, "a") + x, scale, -scale);
    dense.output("y", layer(rms_norm(layer(normal, "b") + normal, scale), "c"));
    const Profile steps = check_equals_dense(forced(dense, {4, 1}), dense);
    CHECK(count_steps(steps, "nchw_norm") == 2);
    CHECK(count_steps(steps, "copy") == 2);
  }
}

TEST_CASE("large layers are cut into strips and shared among threads") {
  Dice dice(7);
  Graph dense;
  Var x = dense.input("x", DType::f32, {1, 5, 61, 90});
  x = conv(x, dense.param("w", dice.thin(DType::f32, {9, 5, 3, 3}, 50)), {.pad = 1});
  x = relu(pointwise(dice, x, 14));
  x = conv(x, dense.param("depthwise", dice.dense(DType::f32, {14, 1, 3, 3})),
           {.pad = 1, .groups = 14});
  dense.output("y", pointwise(dice, x, 30));
  for (const int threads : {1, 2, 3}) check_equals_dense(forced(dense, {4, 1}), dense, threads);
}

TEST_CASE("batch norm folds into a sparse weight, and products with one input stay sparse") {
  Dice dice(3);
  Graph dense;
  const Var x = dense.input("x", DType::f32, {1, 6, 5, 5});
  const Var some = dense.param("some", dice.dense(DType::f32, {7}));
  const Var y = conv(x, dense.param("w", dice.thin(DType::f32, {7, 6, 3, 3}, 30)));
  dense.output("y", batch_norm(y, some, some, -some, some * some + 1));
  for (const std::string_view name : {"q", "k"})
    dense.output(Text(name, "_out"),
                 matmul(x, dense.param(name, dice.thin(DType::f32, {5, 5}, 50))) / 3);
  const Graph sparse = forced(dense, {4, 4});
  for (const Graph& graph : {sparse, optimize(sparse)}) {
    const Profile steps = check_equals_dense(graph, dense);
    CHECK(count_steps(steps, "sparse") == 3);
    CHECK(count_steps(steps, "map") == 0);
  }
}

TEST_CASE("a sparse input multiplies vectors and matrices, transposed too") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    INFO("seed ", seed);
    Dice dice(seed);
    const Ints shape = dice.numbers(2, 1, 23);
    const BlockShape block = dice.one_in(2) ? BlockShape{} : dice.block();
    const auto build = [&, columns = dice.pick<Index>({1, 1, 2, 21, 600})](Var a) {
      Graph& graph = a.graph();
      graph.output("plain", matmul(a, graph.input("x", DType::f32, {shape[1], columns})));
      graph.output("transposed",
                   matmul(transpose(a), graph.input("z", DType::f32, {shape[0], columns})));
      const Var rows = transpose(Var(graph, graph.find("z")));
      const Var bias = graph.param("bias", support::random_array(DType::f32, {shape[1]}, seed));
      const Var residual = transpose(Var(graph, graph.find("x")));
      graph.output("on the right", matmul(rows, a) + bias + residual);
    };
    Graph dense;
    Graph sparse;
    build(dense.input("a", DType::f32, shape));
    build(sparse_input(sparse, "a", DType::f32, shape, block));
    const Session session(sparse);
    Vec<Array> inputs = inputs_for(dense);
    for (int call = 0; call < 2; ++call) {
      inputs[0] = dice.thin(DType::f32, shape);
      const SparseArray a = SparseArray::from_dense(inputs[0], block);
      const Vec<Array> actual =
          session.run({a.values, a.columns, a.row_starts, inputs[1], inputs[2]});
      const Vec<Array> expected = evaluate(dense, inputs);
      for (const Index i : {0, 1, 2}) support::check_close(actual[i].view(), expected[i].view());
    }
  }
}

TEST_CASE("a sparse input is never made dense, and its pattern is checked on every call") {
  constexpr Index size = 1'000'000;
  Graph graph;
  const Var a = sparse_input(graph, "a", DType::f32, {size, size});
  const Var x = graph.input("x", DType::f32, {size});
  graph.output("y", matmul(a, x) + matmul(transpose(a), x));
  const Session session(graph);
  const SparseArray matrix =
      SparseArray::from_coo({size, size}, {3}, {size - 1}, Array::of<float>({1}, {2}));
  const Array vector(DType::f32, {size});
  vector.set(3, 5);
  vector.set(size - 1, 7);
  const auto run = [&] {
    return session.run({matrix.values, matrix.columns, matrix.row_starts, vector})[0];
  };
  const Array y = run();
  CHECK(y.get<float>(3) == 14);
  CHECK(y.get<float>(size - 1) == 10);
  matrix.columns.set(0, size);
  CHECK_THROWS_WITH(run(), doctest::Contains("the block column 1000000 is out of range"));
}

TEST_CASE("a zero that is skipped does not turn infinity into NaN") {
  Graph dense;
  const Var w = dense.param("w", Array::of<float>({2, 2}, {0, 2, 0, 3}));
  dense.output("y", linear(dense.input("x", DType::f32, {1, 2}), w));
  const Array x = Array::of<float>({1, 2}, {INFINITY, 1});
  support::check_close(Session(forced(dense, {})).run({x})[0].view(),
                       Array::of<float>({1, 2}, {2, 3}).view());
}
