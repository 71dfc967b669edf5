#include <algorithm>

#include <support/arrays.hpp>

#include <tenon/exec/session/tuning.hpp>
#include <tenon/ops/integer_conv.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;
using support::random_array;
using enum KernelChoice::Algorithm;

namespace {

Var weight(Graph& g, std::string_view name, IntSpan shape, DType dtype = DType::f32) {
  return g.param(name, random_array(dtype, shape, static_cast<unsigned>(g.size())));
}

Var sparse_weight(Graph& g, std::string_view name, IntSpan shape) {
  const Array dense = random_array(DType::f32, shape, 5);
  for (Index i = 0; i < dense.size(); ++i)
    if (i % 3 != 0) dense.set(i, 0);
  return sparse_param(g, name, SparseArray::from_dense(dense, {4, 1}));
}

/// A layer of each kind that has choices, with ragged sizes. Their weights are "w0" to "w8".
Graph every_kind() {
  Graph g;
  const Var x = g.input("x", DType::f32, {2, 3, 19, 21});
  const Var stem = conv(x, weight(g, "w0", {20, 3, 3, 3}), {.pad = 1});
  const Var wide = relu(conv(stem, weight(g, "w1", {44, 20, 3, 3}), {.pad = 1}));
  g.output("depthwise", conv(wide, weight(g, "w2", {44, 1, 3, 3}), {.groups = 44}));
  g.output("transposed", conv_transpose(stem, weight(g, "w3", {20, 9, 3, 3}), {.stride = 2}));
  const Var rows = reshape(stem, {190, 84});
  g.output("product", gelu(matmul(rows, weight(g, "w4", {84, 37}))));
  const Var pointwise = conv(wide, sparse_weight(g, "w5", {24, 44, 1, 1}));
  g.output("sparse", conv(pointwise, weight(g, "w6", {24, 1, 3, 3}), {.pad = 1, .groups = 24}));
  g.output("sparse window", conv(stem, sparse_weight(g, "w7", {12, 20, 3, 3}), {.pad = 1}));
  g.output("sparse product", matmul(rows, transpose(sparse_weight(g, "w8", {28, 84}))));
  return g;
}

Graph two_convolutions() {
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 16, 10, 10});
  g.set_origin("first");
  const Var first = conv(x, weight(g, "a", {32, 16, 3, 3}));
  g.set_origin("norm");
  const Var one = g.param("one", Array::of<float>({32}, std::vector(32, 1.0F)));
  const Var normed = batch_norm(first, one, weight(g, "shift", {32}), weight(g, "mean", {32}), one);
  g.set_origin("second");
  g.output("y", conv(relu(normed), weight(g, "b", {32, 32, 3, 3})));
  return g;
}

/// The steps of a run that do arithmetic.
Profile layers_of(const Graph& graph, const SessionOptions& options = {}) {
  Profile steps;
  Session(graph, options).run({Array(DType::f32, graph[graph.inputs()[0]].shape)}, {}, &steps);
  std::erase_if(steps, [](const ProfileEvent& step) { return step.flops == 0; });
  return steps;
}

Graph with_metadata(Graph graph, std::string_view key, std::string_view value) {
  graph.metadata.push_back({key, value});
  return graph;
}

constexpr std::string_view second_layer = "conv float32 [1,32,8,8] [32,32,3,3] -> [1,32,6,6]";

} // namespace

TEST_CASE("any choices, however extreme, give the reference's results") {
  const Graph graph = every_kind();
  const Array x = random_array(DType::f32, {2, 3, 19, 21}, 1);
  const Vec<Array> expected = evaluate(graph, {x});
  std::mt19937 random(7);
  const auto size = [&] {
    constexpr int sizes[] = {0, 0, 1, 2, 3, 7, 30, 100, 257, detail::largest_pinned_size};
    return sizes[random() % std::size(sizes)];
  };
  const auto coin = [&] { return random() % 3 == 0; };
  for (int trial = 0; trial < 30; ++trial) {
    Graph pinned = graph;
    for (int layer = 0; layer <= 8; ++layer)
      pin(pinned, Text('w', layer),
          {static_cast<KernelChoice::Algorithm>(random() % 4), size(), size(), size(), size(),
           coin(), coin(), coin(), coin()});
    CAPTURE(detail::metadata_value(pinned, detail::pins_key));
    const Vec<Array> results = Session(pinned, {.threads = 1 + trial % 2}).run({x});
    for (Index i = 0; i < results.size(); ++i)
      support::check_close(results[i].view(), expected[i].view(), 5e-5);
  }
}

TEST_CASE("an integer convolution is exact with any choice") {
  Graph g;
  const Var x = g.input("x", DType::u8, {1, 5, 13, 14});
  g.output("y", integer_conv(x, weight(g, "w", {19, 5, 3, 3}, DType::i8), g.scalar(DType::u8, 1),
                             g.scalar(DType::i8, 0)));
  const Array image = random_array(DType::u8, {1, 5, 13, 14}, 1);
  const Array expected = evaluate(g, {image})[0];
  for (const KernelChoice::Algorithm algorithm : {direct, winograd_2, winograd_4})
    for (const int rows : {1, 50, detail::largest_pinned_size}) {
      pin(g, "w", {.algorithm = algorithm, .block_rows = rows});
      support::check_close(Session(g).run({image})[0].view(), expected.view(), 0);
    }
}

TEST_CASE("a pin changes its own layer, by the name of its node or its weight") {
  const Profile before = layers_of(two_convolutions());
  for (const char* name : {"first", "a"}) {
    Graph g = two_convolutions();
    pin(g, name, {.algorithm = direct});
    pin(g, name, {.algorithm = winograd_2, .tile_vectors = 1, .strip = 4});
    for (const Graph& graph : {g, optimize(g)}) {
      const Profile after = layers_of(graph);
      REQUIRE(after.size() == 2);
      CHECK(after[0].choice ==
            KernelChoice{.algorithm = winograd_2, .tile_vectors = 1, .strip = 4});
      CHECK(after[1].choice == before[1].choice);
    }
    CHECK(layers_of(g, {.kernels = {.winograd = false}})[0].choice.algorithm == direct);
  }
}

TEST_CASE("a pin can make a sparse layer dense") {
  Graph g;
  g.output("y", conv(g.input("x", DType::f32, {1, 8, 6, 6}), sparse_weight(g, "w", {8, 8, 1, 1})));
  const ProfileEvent sparse = layers_of(g)[0];
  pin(g, "w", {.dense = true});
  const ProfileEvent dense = layers_of(g)[0];
  CHECK(sparse.kernel == "sparse");
  CHECK(dense.kernel == "conv");
  CHECK(dense.layer == sparse.layer);
}

TEST_CASE("layers that share a weight pack it for each of their tiles") {
  Graph g;
  const Var x = g.input("x", DType::f32, {9, 48});
  const Var w = weight(g, "w", {48, 48});
  g.set_origin("first");
  const Var hidden = relu(matmul(x, w));
  g.set_origin("second");
  g.output("y", matmul(hidden, w));
  pin(g, "first", {.tile_vectors = 1});
  pin(g, "second", {.tile_vectors = 2});
  CHECK(layers_of(g)[0].choice.tile_vectors == 1);
  CHECK(layers_of(g)[1].choice.tile_vectors == 2);
  const Array rows = random_array(DType::f32, {9, 48}, 1);
  support::check_close(Session(g).run({rows})[0].view(), evaluate(g, {rows})[0].view());
}

TEST_CASE("a wrong pin is refused, and changes nothing") {
  Graph g = two_convolutions();
  CHECK_THROWS_WITH(pin(g, "third", {}), "pin: the model has no layer or weight 'third'");
  CHECK_THROWS_WITH(pin(g, "a", {.strip = -1}), "strip must be from 0 to 1048576, not -1");
  CHECK(g.metadata.empty());
}

TEST_CASE("a tuning is followed only on its processor, with its threads, and below pins") {
  const std::string line = detail::join("algorithm=winograd_2 strip=1: ", second_layer, '\n');
  const auto follows = [](const Graph& graph, const SessionOptions& options = {}) {
    const KernelChoice choice = layers_of(graph, options)[1].choice;
    return choice.algorithm == winograd_2 && choice.strip == 1;
  };
  Graph tuned = with_metadata(two_convolutions(), detail::tuning_key(1), line);
  CHECK(follows(tuned));
  CHECK(follows(optimize(tuned)));
  CHECK(!follows(tuned, {.threads = 2}));
  CHECK(
      !follows(with_metadata(two_convolutions(), "tenon.tuning: Other 1.2, sse, threads 1", line)));
  pin(tuned, "b", {.algorithm = direct});
  CHECK(!follows(tuned));
}

TEST_CASE("damaged choices are refused when the session is made") {
  for (const std::string& key : {detail::tuning_key(1), std::string(detail::pins_key)}) {
    for (const char* choice : {"strip=-1", "strip=0", "strip=1048577", "strip=99999999999999999999",
                               "strip=", "strip", "stripe=1", "algorithm=2", "dense=yes"})
      CHECK_THROWS_WITH(
          Session(with_metadata(two_convolutions(), key, detail::join(choice, ": ", second_layer))),
          doctest::Contains(detail::join("is damaged: '", choice, "' is no choice").c_str()));
    CHECK_THROWS_WITH(Session(with_metadata(two_convolutions(), key, "strip=1")),
                      doctest::Contains("line 1 names no layer"));
  }
}
