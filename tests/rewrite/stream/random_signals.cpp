// Random graphs over a signal, streamed in blocks of random sizes, equal the whole signal.
#include <support/arrays.hpp>
#include <support/dice.hpp>

#include <tenon/exec/block_adapter.hpp>
#include <tenon/exec/in_place_state.hpp>
#include <tenon/rewrite/stream/streamed.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;

namespace {

constexpr Index channels = 3;

/// Each layer maps [batch, channels, time] to the same, at some rate. None pads the end, as a
/// stream has none to compare.
class RandomSignalGraph {
public:
  explicit RandomSignalGraph(unsigned seed) : dice(seed), batch(dice.between(1, 2)) {
    Var x = graph.input("x", DType::f32, {batch, channels, length});
    for (Index count = dice.between(1, 5); count > 0; --count) x = layer(x, true);
    graph.output("y", x);
  }

  static constexpr Index length = 216;
  support::Dice dice;
  Index batch;
  Graph graph;
  Index strides = 1; ///< a block that they all divide

private:
  Var weight(IntSpan shape) {
    const auto number = static_cast<unsigned>(graph.params().size());
    return graph.param(Text("w", number), support::random_array(DType::f32, shape, number)) * 0.6;
  }

  int between(int low, int high) { return static_cast<int>(dice.between(low, high)); }

  int stride(bool may_change_rate) {
    const int chosen = may_change_rate && strides < 4 ? between(1, 3) : 1;
    strides *= chosen;
    return chosen;
  }

  Var recurrent(Var x) {
    const Index kind = dice.between(0, 2);
    const Index gates = channels * (kind == 0 ? 1 : kind + 2);
    const Var zeros = expand(graph.scalar(DType::f32, 0), {batch, channels});
    Vec<Var> operands{transpose(x, {2, 0, 1}), weight({gates, channels}), weight({gates, channels}),
                      weight({2 * gates}), kind == 1 ? weight({batch, channels}) : zeros};
    if (kind == 2) operands.push_back(weight({batch, channels}));
    const Var all = kind == 1 ? graph.add(ops::gru, operands, ops::Gru{true})
                              : graph.add(kind == 0 ? ops::rnn : ops::lstm, operands);
    return transpose(all, {1, 2, 0});
  }

  Var skip_connection(Var x) {
    const Var a = layer(layer(x, false), false);
    const Var b = layer(x, false);
    const Index common = std::min(a.extent(2), b.extent(2));
    const Var first = slice(a, 2, 0, common);
    const Var second = slice(b, 2, b.extent(2) - common);
    return dice.one_in(2) ? first * second : slice(concat({first, second}, 1), 1, 0, to_end, 2);
  }

  Var upsampled(Var x, Index factor) {
    if (dice.one_in(2)) return gather(x, range(graph.integers({x.extent(2) * factor})) / factor, 2);
    return reshape(unsqueeze(x, {3}) * weight({factor}), {batch, channels, -1});
  }

  Var layer(Var x, bool may_change_rate) {
    const int taps = between(1, 4);
    const int dilation = between(1, 3);
    const int before = dice.one_in(2) ? (taps - 1) * dilation : between(0, 5);
    const int factor = may_change_rate && x.extent(2) <= length ? between(1, 3) : 1;
    const PoolOptions pool{
        .window = taps, .pad = {between(0, taps - 1), 0}, .counts_padding = dice.one_in(2)};
    const auto strided = [&](PoolOptions options) {
      options.stride = stride(may_change_rate);
      return options;
    };
    switch (dice.between(0, may_change_rate ? 15 : 12)) {
    case 0: return max_pool(x, strided(pool));
    case 1: return average_pool(x, strided(pool));
    case 2:
      return pad(x, {.before = before,
                     .mode = dice.pick({PadMode::constant, PadMode::edge, PadMode::reflect}),
                     .value = dice.pick({0.0, 0.5})});
    case 3: return slice(x, 2, between(0, 4), to_end, stride(may_change_rate));
    case 4: return tanh(x + weight({channels, 1}));
    case 5: return recurrent(x);
    case 6: return cumsum(x, 2) * 0.1;
    case 7: return concat({weight({batch, channels, taps}), x}, 2);
    case 8: return softmax(matmul(weight({channels, channels}), x), 1);
    case 9: {
      const Var filters = weight({channels, channels, taps});
      const int reach = (taps - 1) * dilation + 1;
      return conv_transpose(
          x, filters, {.stride = factor, .pad = {between(-1, 3), reach}, .dilation = dilation});
    }
    case 13: return upsampled(x, factor);
    case 14:
    case 15: return skip_connection(x);
    default: {
      const Var filters = weight({channels, channels, taps});
      const Var bias = weight({channels});
      return conv(x, filters, bias,
                  {.stride = stride(may_change_rate), .pad = {before, 0}, .dilation = dilation});
    }
    }
  }
};

Array steps_of(const Array& signal, Index first, Index count) {
  Array part(DType::f32, {signal.shape()[0], channels, count});
  detail::copy_steps(part, 2, {signal.data(), signal.shape()[2], first}, {part.data(), count, 0},
                     count);
  return part;
}

void check_delayed(const Array& actual, const Array& expected, Index delay) {
  const Index count = std::min(expected.shape()[2], actual.shape()[2] - delay);
  REQUIRE(count > expected.shape()[2] / 4);
  support::check_close(steps_of(actual, delay, count).view(), steps_of(expected, 0, count).view(),
                       1e-4);
  const Array before = steps_of(actual, 0, delay);
  support::check_close(before.view(), Array(DType::f32, before.shape()).view(), 0);
}

/// What a `Stream` does, with the reference evaluator in place of the compiled plan.
class AnyCounts {
public:
  AnyCounts(const Graph& graph, Span<detail::BlockType> ports)
      : adapter(stream_layout(graph), ports), ports_(ports), held_(graph), state_(held_.slots) {}

  detail::BlockAdapter adapter;

  void run(const void* const* blocks, Index real) {
    const StreamLayout& layout = adapter.layout();
    Vec<Array> inputs{Array::borrow(DType::f32, ports_[0].shape, blocks[0])};
    for (Index i = 0; i < state_.size(); ++i) {
      inputs.push_back(state_.input_array(i));
      if (held_.slots[i].name.view() == detail::idle_steps_name)
        inputs.back().set(0, layout.block - real);
    }
    const Vec<Array> results = evaluate(held_.graph, inputs);
    for (Index i = 0; i < results.size(); ++i)
      std::memcpy(i == 0 ? const_cast<void*>(blocks[1]) : state_.output(i - 1), results[i].data(),
                  static_cast<std::size_t>(results[i].bytes()));
    state_.advance(real / layout.period, layout.block / layout.period);
  }

private:
  Span<detail::BlockType> ports_;
  detail::InPlaceState held_;
  detail::HeldState state_;
};

} // namespace

TEST_CASE("random graphs, streamed, give the samples of the whole signal") {
  for (unsigned seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    RandomSignalGraph random(seed);
    const Index block = random.strides * random.dice.between(1, 7);
    const Array x = support::random_array(
        DType::f32, {random.batch, channels, RandomSignalGraph::length}, seed);
    const Array expected = evaluate(random.graph, {x})[0];
    const Graph graph =
        detail::streaming::stream(random.graph, {.axes = {{"x", 2}}, .block = block});
    const StreamLayout layout = stream_layout(graph);
    const Vec<detail::BlockType> ports{{DType::f32, graph[graph.inputs()[0]].shape},
                                       {DType::f32, graph[graph.outputs()[0].id].shape}};

    Session session(graph);
    const Array y = detail::run_in_blocks(layout, ports, {x}, session)[0];
    const Index complete = x.shape()[2] / layout.period * layout.period * ports[1].shape[2] / block;
    check_delayed(steps_of(y, 0, complete), expected, layout.delays[0]);

    AnyCounts stream(simplify(graph), ports);
    const Array z(DType::f32, y.shape());
    for (Index taken = 0, given = 0; taken < x.shape()[2];) {
      const Index count = std::min(random.dice.between(0, 2 * block), x.shape()[2] - taken);
      const Array in = steps_of(x, taken, count);
      const Array out(DType::f32, {random.batch, channels, stream.adapter.steps(1, count)});
      const void* const signals[] = {in.data(), out.data()};
      stream.adapter.process(
          count, signals, [&](const void* const* blocks, Index real) { stream.run(blocks, real); });
      detail::copy_steps(out, 2, {out.data(), out.shape()[2], 0}, {z.data(), z.shape()[2], given},
                         out.shape()[2]);
      Weights waiting;
      stream.adapter.save(waiting);
      stream.adapter.reset();
      stream.adapter.restore(waiting);
      taken += count;
      given += out.shape()[2];
    }
    check_delayed(z, expected, stream.adapter.delay(0));
  }
}
