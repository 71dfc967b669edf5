#include <mutex>

#include <support/arrays.hpp>

#include <tenon/core/thread_pool.hpp>
#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>

#include "counting.hpp"

using namespace tenon;
using support::check_close;
using support::random_array;

namespace {

constexpr auto small_net = graph([](Graph& g) {
  const auto image = input<float, 2, 3, 17, 17>(g, "image");
  const auto channel = [&](const char* name) { return param<float, 8>(g, name); };
  const auto stem = conv<{.stride = 2, .pad = 1}>(image, param<float, 8, 3, 3, 3>(g, "stem"));
  auto x = relu(batch_norm(stem, channel("scale"), channel("bias"), channel("mean"),
                           abs(channel("variance"))));
  for (int i = 0; i < 2; ++i)
    x = x + conv<{.pad = 1, .groups = 8}>(x, param<float, 8, 1, 3, 3>(g, Text("filter", i)));
  const auto logits = linear(flatten(max_pool(x)), param<float, 5, 128>(g, "head"));
  return std::tuple(softmax(logits), argmax(logits));
});

constexpr auto accumulator = graph([](Graph& g) {
  const auto x = input<float, 2>(g, "x");
  const auto state = input<float, 2>(g, "state");
  output(g, "next",
         slice<0, -1, to_end, -1>(state) + x * param<float, 2>(g, "gain") +
             exp(param<float, 2>(g, "offset")));
  output(g, "previous", state * constant<float, 2>(g, {1, -1}));
});

Weights random_weights(const Graph& graph) {
  Weights weights;
  for (const NodeId id : graph.params())
    weights.emplace(graph[id].name,
                    random_array(DType::f32, graph[id].shape, static_cast<unsigned>(id)));
  return weights;
}

Array pair(float a, float b) { return Array::of<float>({2}, {a, b}); }

} // namespace

TEST_CASE(
    "a declared model agrees with the evaluator and a session, and neither allocates nor locks") {
  using Net = Model<small_net>;
  static_assert(std::is_same_v<Net::Output<1>, Tensor<Index, 2>>);
  static_assert(Net::kernel_count <= 8 && Net::arena_bytes > 0 &&
                Net::flops > Index{2} * 2 * 8 * 81 * 27);

  Graph graph = small_net;
  const Weights weights = random_weights(graph);
  for (const auto& [name, value] : weights) graph.set_weight(name, value);
  const Array image = random_array(DType::f32, {2, 3, 17, 17}, 99);
  const Vec<Array> expected = evaluate(graph, {image});
  check_close(Session(graph).run({image})[0].view(), expected[0].view(), 1e-4);

  ThreadPool pool(2);
  for (ThreadPool* threads : {static_cast<ThreadPool*>(nullptr), &pool}) {
    Net model(weights, threads);
    Net::Output<0> probabilities;
    Net::Output<1> classes;
    const auto pixels = view<float, 2, 3, 17, 17>(image);
    const long before = support::allocations_and_locks();
    model(pixels, probabilities, classes);
    CHECK(support::allocations_and_locks() - before == 0);
    check_close(probabilities.array().view(), expected[0].view(), 1e-4);
    check_close(classes.array().view(), expected[1].view(), 0);
  }
}

TEST_CASE("the counter sees allocations and locks") {
  const long before = support::allocations_and_locks();
  const detail::Buffer buffer(1);
  std::mutex mutex;
  const std::lock_guard lock(mutex);
  CHECK(support::allocations_and_locks() - before == 2);
}

TEST_CASE("arguments may be strided, expressions, or both an input and an output") {
  Model<accumulator> model({{"gain", pair(1, 2)}, {"offset", pair(0, 0)}});
  Tensor<float, 2> state{10, 20};
  Tensor<float, 2, 2> history;
  const long before = support::allocations_and_locks();
  model(state / 10, state, state, squeeze<1>(slice<1, 1>(history.view())));
  CHECK(support::allocations_and_locks() - before == 0);
  check_close(state.array().view(), pair(22, 15).view());
  check_close(history.array().view(), Array::of<float>({2, 2}, {0, 10, 0, -20}).view());
}

TEST_CASE("weights are checked, owned, and can be swapped") {
  CHECK_THROWS_WITH(Model<accumulator>({{"gain", Array(DType::f64, {3})}}),
                    "the weights do not fit the model:\n  'gain' (float32[2]) was given as "
                    "float64[3]\n  'offset' (float32[2]) is missing");
  const Array gain = pair(1, 2);
  CHECK_THROWS_WITH(Model<accumulator>({{"gain", gain}, {"bias", gain}}),
                    "the weights do not fit the model:\n  'offset' (float32[2]) is missing\n"
                    "  'bias' (float32[2]) was given, but the model has no such weight\n"
                    "To load only part of a file, pass it through weights_for.");
  const Weights more{{"gain", gain}, {"offset", pair(0, 0)}, {"unused", pair(0, 0)}};
  CHECK_THROWS_WITH(Model<accumulator>{more}, doctest::Contains("'unused'"));
  Model<accumulator> model(weights_for(accumulator, more));
  gain.set(0, 100);
  const Tensor<float, 2> ones{1, 1};
  const auto next = [&] { return std::get<0>(model(ones, ones)); };
  CHECK(next()(0) == 3);
  CHECK_THROWS_WITH(model.set_weights({{"gian", gain}}), doctest::Contains("'gian'"));
  CHECK_THROWS_WITH(model.set_weights({{"gain", gain}, {"ofset", gain}}),
                    doctest::Contains("'ofset'"));
  CHECK_THROWS(model.set_weights({{"gain", gain}, {"offset", Array(DType::f32, {})}}));
  CHECK(next()(0) == 3);
  model.set_weights({{"gain", Array::of<Float16>({2}, {Float16(5), Float16(6)})}});
  CHECK(next()(0) == 7);
}

TEST_CASE("arrays are checked, and written over only when nothing else holds them") {
  Model<accumulator> model({{"gain", pair(1, 2)}, {"offset", pair(0, 0)}});
  Vec<Array> inputs{pair(1, 2), pair(10, 20)};
  Vec<Array> outputs;
  model.run_into(inputs, outputs);
  const long before = support::allocations_and_locks();
  model.run_into(inputs, outputs);
  CHECK(support::allocations_and_locks() - before == 0);
  check_close(outputs[0].view(), pair(22, 15).view());

  inputs[1] = outputs[0];
  model.run_into(inputs, outputs);
  check_close(inputs[1].view(), pair(22, 15).view());

  const Weights named = model.run_named({{"state", pair(10, 20)}, {"x", pair(1, 2)}});
  check_close(named.at("previous").view(), pair(10, -20).view());
  CHECK_THROWS_WITH(model.run_named({{"x", pair(1, 2)}}), "input 'state' (float32[2]) is missing");
  CHECK_THROWS_WITH(model.run_named({{"y", pair(1, 2)}}), "the model has no input 'y'");
  CHECK_THROWS_WITH(model.run_into({Array(DType::f64, {2}), pair(1, 2)}, outputs),
                    "input 'x' is float64[2], but the model needs float32[2]");
}

TEST_CASE("borrowed outputs are filled, even where they are inputs too") {
  Model<accumulator> model({{"gain", pair(1, 2)}, {"offset", pair(0, 0)}});
  Tensor<float, 2> state{10, 20};
  Vec<Array> outputs{state.array(), Array()};
  model.run_into({pair(1, 2), state.array()}, outputs);
  check_close(state.array().view(), pair(22, 15).view());
  check_close(outputs[1].view(), pair(10, -20).view());
  outputs[0] = Array::borrow(DType::f32, {1}, state.data());
  CHECK_THROWS_WITH(model.run_into({pair(1, 2), pair(0, 0)}, outputs),
                    "output 0 is float32[2], but the memory given for it is float32[1]");
}
