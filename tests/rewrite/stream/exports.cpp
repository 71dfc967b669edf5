// What exporters write around a signal, and what cannot be streamed.
#include <support/arrays.hpp>

#include <tenon/exec/block_adapter.hpp>
#include <tenon/io/onnx/import/ops/recurrent.hpp>
#include <tenon/rewrite/stream/streamed.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;

namespace {

/// The graph that `build` makes of x, which is [1, 2, time], streamed in blocks of 4.
template <class Build> Graph streaming(const Build& build) {
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 2, g.symbol("time")});
  g.set_origin("layer");
  g.output("y", build(x));
  return detail::streaming::stream(g, {.axes = {{"x", -1}}, .block = 4});
}

template <class Build> void check_refused(const Build& build, const std::string& cause) {
  const std::string message = "node 'layer' " + cause;
  CHECK_THROWS_WITH(streaming(build), doctest::Contains(message.c_str()));
}

Var filters(Var x, Index taps) {
  return x.graph().param("w", support::random_array(DType::f32, {2, 2, taps}, 1));
}

Var weight(Var x, const char* name, IntSpan shape) {
  return x.graph().param(name, support::random_array(DType::f32, shape, 2));
}

/// Compares the streamed graph with the whole one, on a signal of that length.
template <class Build> void check_streamed(const Build& build, Index length) {
  Graph whole;
  whole.output("y", build(whole.input("x", DType::f32, {1, 2, length})));
  const Array x = support::random_array(DType::f32, {1, 2, length}, 3);
  const Graph blocks = streaming(build);
  const StreamLayout layout = stream_layout(blocks);
  const Node& block = blocks[blocks.outputs()[0].id];
  Session session(blocks);
  const Array y = detail::run_in_blocks(
      layout, {{DType::f32, {1, 2, 4}}, {block.dtype, block.shape}}, {x}, session)[0];

  Graph trim;
  Var got = trim.param("got", y);
  Var expected = trim.param("expected", evaluate(whole, {x})[0]);
  if (const Index axis = layout.output_axes[0]; axis != StreamLayout::no_axis) {
    got = slice(got, axis, layout.delays[0]);
    expected = slice(expected, axis, 0, got.extent(axis));
  }
  trim.output("got", got);
  trim.output("expected", expected);
  const Vec<Array> both = evaluate(trim, {});
  support::check_close(both[0].view(), both[1].view());
}

/// Of an LSTM of 3 cells, whose first states are not zeros.
Vec<Var> lstm_operands(Var x) {
  const Var first = weight(x, "first", {1, 3});
  return {transpose(x, {2, 0, 1}),
          weight(x, "in", {12, 2}),
          weight(x, "r", {12, 3}),
          weight(x, "b", {24}),
          first,
          -first};
}

} // namespace

TEST_CASE("a causal layer has no delay, and one that looks ahead has as much as it must") {
  const auto delay_with = [](int before) {
    const Graph graph =
        streaming([&](Var x) { return conv(x, filters(x, 5), {.pad = {before, 4 - before}}); });
    return stream_layout(graph).delays[0];
  };
  CHECK(delay_with(4) == 0);
  CHECK(delay_with(2) == 2);
  CHECK(delay_with(0) == 4);
}

TEST_CASE("arithmetic on an open length is folded away") {
  const Session session(streaming([](Var x) {
    Graph& g = x.graph();
    const Var early =
        g.add(ops::slice, {pad(x, {.before = 1, .value = 9}), g.integers({0}),
                           detail::extent_of(x, 2), g.integers({2}), g.integers({1})});
    return early + full_like(x, 100);
  }));
  const Array x = Array::of<float>({1, 2, 4}, {1, 2, 3, 4, 5, 6, 7, 8});
  support::check_close(
      session.run({x})[0].view(),
      Array::of<float>({1, 2, 4}, {109, 101, 102, 103, 109, 105, 106, 107}).view());
  support::check_close(
      session.run({x})[0].view(),
      Array::of<float>({1, 2, 4}, {104, 101, 102, 103, 108, 105, 106, 107}).view());
}

TEST_CASE("attention and recurrent layers may run across each step") {
  const auto across = [](Var x) {
    const Var zeros = expand(x.graph().scalar(DType::f32, 0),
                             concat({detail::extent_of(x, 2), x.graph().integers({3})}, 0));
    const Var all = rnn(transpose(x, {1, 2, 0}), weight(x, "w", {3, 1}), weight(x, "r", {3, 3}),
                        weight(x, "b", {6}), zeros);
    const Var rows = transpose(all + all.result(1), {1, 0, 2});
    return attention(rows, rows, rows);
  };
  check_streamed(across, 4);
}

TEST_CASE("a last state takes in nothing after a signal that ends within a block") {
  for (const int stride : {1, 4})
    for (const Index result : {1, 2})
      check_streamed(
          [&](Var x) {
            const Var frames = conv(x, filters(x, stride), {.stride = stride});
            return x.graph().add(ops::lstm, lstm_operands(frames)).result(result);
          },
          10);
}

TEST_CASE("a recurrent layer with a clip and other activations streams, also after a delay") {
  const auto relu_cells = [](Var x) {
    Ints activations;
    for (const auto function :
         {ops::CellFunction::sigmoid, ops::CellFunction::relu, ops::CellFunction::relu})
      activations.append({static_cast<Index>(function), 0, 0});
    return x.graph().add(
        detail::importer::recurrent_variant_op, lstm_operands(conv(x, filters(x, 3), {.pad = 1})),
        ops::RecurrentVariant{.gates = 4, .clip = 0.5, .activations = activations});
  };
  check_streamed(relu_cells, 11);
}

TEST_CASE("integer operators stream, and what comes before the signal is no divisor or index") {
  const auto late = [](Var x) { return slice(x, 2, 2); };
  check_streamed([&](Var x) { return 100 / cast(ceil(abs(late(x)) * 9), DType::i64); }, 12);
  check_streamed(
      [&](Var x) { return gather_elements(late(x), cast(late(x) != 0, DType::i64) * 9 - 8, 1); },
      12);
  check_streamed(
      [](Var x) {
        return requantize(cast(x * 99, DType::i32), weight(x, "bias", {2}),
                          weight(x, "factor", {2}), x.graph().scalar(DType::i8, 3), 1);
      },
      7);
}

TEST_CASE("what cannot be streamed is refused, naming the node") {
  check_refused([](Var x) { return x - mean(x, {2}, Reduced::keep); }, "(reduce_mean)");
  check_refused([](Var x) { return softmax(x, 2); }, "(softmax)");
  check_refused([](Var x) { return matmul(transpose(x), x); }, "(matmul)");
  check_refused([](Var x) { return matmul(x, transpose(x)); }, "(matmul)");
  check_refused([](Var x) { return slice(x, 2, -1, to_end, -1); }, "(slice)");
  check_refused([](Var x) { return slice(x, 2, -1); }, "(slice)");
  check_refused([](Var x) { return slice(x, 2, -8); }, "(slice)");
  check_refused([](Var x) { return slice(x, 2, 0, 8); }, "(slice)");
  check_refused([](Var x) { return concat({x, x}, 2); }, "(concat)");
  check_refused([](Var x) { return reshape(x, {-1}); }, "(reshape)");
  check_refused([](Var x) { return pad(x, {.before = 1, .mode = PadMode::wrap}); }, "(pad)");
  check_refused([](Var x) { return x / cast(detail::extent_of(x, 2), DType::f32); }, "(div)");
  check_refused([](Var x) { return x + cast(range(detail::extent_of(x, 2)), DType::f32); },
                "(add)");
  CHECK_THROWS_WITH(streaming([](Var x) { return conv(x, filters(x, 3), {.stride = 3}); }),
                    doctest::Contains("try a block of 12"));
}

TEST_CASE("a damaged note on the stream is an error") {
  Graph graph = streaming([](Var x) { return x * 2; });
  for (const char* note : {"4 1 2 2", "4 0 2 2 0", "4 3 2 2 0", "4 1 3 2 0", "4 1 2 -2 0",
                           "8 1 2 2 0", "4 1 2 2 99999999999999999999"}) {
    graph.metadata.back().value = note;
    CHECK_THROWS_AS(stream_layout(graph), Error);
  }
}
