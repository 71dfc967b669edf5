// Whole graphs: products, recurrent layers, control flow and derivatives.
#include <chrono>
#include <thread>

#include <support/there_and_back.hpp>
#include <tenon/grad.hpp>
#include <tenon/ops/recurrent.hpp>

#include "support.hpp"

using namespace support;

namespace {

Var weight(Graph& g, DType type, IntSpan shape) {
  return g.param(Text("w", g.params().size()),
                 random_array(type, shape, static_cast<unsigned>(g.size())));
}

/// Counts the steps of Collatz's sequence, with a branch in a loop.
Graph collatz() {
  Graph g;
  const Var start = g.input("start", DType::i64, {});
  g.set_origin("walk");
  const auto step = [](Var iteration, Span<Var> state, Span<Var> /*constants*/) {
    const Var next = if_else(
        equal(mod(state[0], 2), 0), state.first(1), [](Span<Var> x) { return Vec<Var>{x[0] / 2}; },
        [](Span<Var> x) { return Vec<Var>{x[0] * 3 + 1}; })[0];
    return Vec<Var>{bit_not(equal(next, 1)), next, iteration + 1};
  };
  g.output("steps", loop(g.input("trips", DType::i64, {}), {start, start * 0}, {}, step)[1]);
  return g;
}

Array number(Index value) { return Array::of<Index>({}, {value}); }

} // namespace

TEST_CASE("small products with every epilogue") {
  unsigned seed = 0;
  for (const DType type : {DType::f32, DType::f64})
    for (const Ints& size :
         {Ints{1, 5, 3}, Ints{1, 16, 50}, Ints{6, 33, 9}, Ints{5, 40, 1}, Ints{9, 7, 64}}) {
      INFO(detail::describe(size));
      Graph g;
      const Var x = g.input("x", type, {g.symbol("rows"), size[1]});
      const Var residual = g.input("residual", type, {g.symbol("rows"), size[2]});
      const auto layer = [&] {
        return linear(x, weight(g, type, {size[2], size[1]}), weight(g, type, {size[2]}));
      };
      g.output("y", ++seed % 2 == 0 ? tanh(layer()) : clip(layer() + residual, -1, 2));
      check_generated(g, {random_array(type, {size[0], size[1]}, seed),
                          random_array(type, {size[0], size[2]}, 9)});
    }
}

TEST_CASE("batched products of two inputs") {
  Graph g;
  const Var a = g.input("a", DType::f32, {2, 3, 5, 7});
  g.output("y", relu(matmul(a, g.input("b", DType::f32, {3, 7, 11}))));
  check_generated(
      g, {random_array(DType::f32, {2, 3, 5, 7}, 1), random_array(DType::f32, {3, 7, 11}, 2)});
}

TEST_CASE("recurrent layers") {
  for (const Index gates : {1, 3, 4}) {
    constexpr Index hidden = 19;
    Graph g;
    const Var x = g.input("x", DType::f32, {g.symbol("steps"), g.symbol("batch"), 3});
    const Var state = g.input("state", DType::f32, {g.symbol("batch"), hidden});
    Vec<Var> operands{x, weight(g, DType::f32, {gates * hidden, 3}),
                      weight(g, DType::f32, {gates * hidden, hidden}),
                      weight(g, DType::f32, {2 * gates * hidden}), state};
    if (gates == 4) operands.push_back(state * 2);
    const Var all = gates == 3 ? g.add(ops::gru, operands, {true})
                               : g.add(gates == 1 ? ops::rnn : ops::lstm, operands);
    for (const Var result : detail::results_of(all)) g.output(Text("y", result.id()), result);
    for (const Index count : {1, 5})
      check_generated(g,
                      {random_array(DType::f32, {count, count, 3}, 1),
                       random_array(DType::f32, {count, hidden}, 2)},
                      1e-4);
  }
}

TEST_CASE("a loop with a branch in it is native, and keeps its limits") {
  const Session session = jit_session(collatz());
  CHECK(session.run({number(27), number(1000)})[0].get<Index>(0) == 111);
  CHECK(session.run({number(27), number(0)})[0].get<Index>(0) == 0);
  // The session would report each branch that it took itself.
  CHECK(count_steps(check_generated(collatz(), {number(7), number(9)}), "dynamic") == 1);

  CHECK(session.run({number(27), number(1000)}, {.max_loop_iterations = 111})[0].get<Index>(0) ==
        111);
  CHECK_THROWS_WITH(session.run({number(27), number(1000)}, {.max_loop_iterations = 110}),
                    "node 'walk' (loop): the loop passed the limit of 110 iterations");

  // From 0 the sequence never reaches 1.
  std::atomic<bool> cancel = false;
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    cancel = true;
  });
  CHECK_THROWS_WITH(
      session.run({number(0), number(std::numeric_limits<Index>::max())}, {.cancel = &cancel}),
      "node 'walk' (loop): the run was cancelled");
  CHECK_THROWS_WITH(
      session.run({number(0), number(std::numeric_limits<Index>::max())},
                  {.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(5)}),
      doctest::Contains("the run passed its deadline"));
}

TEST_CASE("a native loop calls kernels, and passes their errors on") {
  Graph g;
  const Var x = g.input("x", DType::f32, {4, 9});
  const Var base = g.input("base", DType::i32, {});
  const auto step = [](Var iteration, Span<Var> state, Span<Var> given) {
    const Var scale = cast(pow(given[1], 1 - cast(iteration, DType::i32)), DType::f32);
    return Vec<Var>{iteration < 5, softmax(matmul(state[0], given[0] * 2) + scale)};
  };
  g.output("y", loop(g.scalar(DType::i64, 3), {x}, {weight(g, DType::f32, {9, 9}), base}, step)[0]);
  const Session session = jit_session(g);
  const Array values = random_array(DType::f32, {4, 9}, 1);
  const Profile profile = check_session(session, {values, Array::of<int>({}, {2})});
  CHECK(count_steps(profile, "softmax") == 3);
  CHECK(count_steps(profile, "jit", "matmul") == 3);
  CHECK_THROWS_WITH(session.run({values, Array::of<int>({}, {0})}),
                    doctest::Contains("integer division by zero"));
}

TEST_CASE("loops that are alike keep their own weights") {
  Graph g;
  const Var x = g.input("x", DType::f32, {8});
  const auto step = [](Var iteration, Span<Var> state, Span<Var> given) {
    return Vec<Var>{iteration < 5, state[0] + exp(given[0])};
  };
  for (const char* name : {"y", "z"})
    g.output(name, loop(g.scalar(DType::i64, 2), {x}, {weight(g, DType::f32, {8})}, step)[0]);
  check_generated(g, {random_array(DType::f32, {8}, 1)});
}

TEST_CASE("a fault in a branch that is not taken is no error") {
  Graph g;
  const Var table = g.param("table", Array::of<int>({2}, {0, 1}));
  g.output("y", if_else(
                    g.input("divides", DType::boolean, {}), {table},
                    [](Span<Var> x) { return Vec<Var>{6 / x[0]}; },
                    [](Span<Var> x) { return Vec<Var>{x[0] + 6}; })[0]);
  const Session session = jit_session(g);
  CHECK(session.run({Array::of<bool>({}, {false})})[0].get<int>(1) == 7);
  CHECK_THROWS_AS(session.run({Array::of<bool>({}, {true})}), Error);
}

TEST_CASE("a subgraph may have weights of its own") {
  Graph g;
  const auto step = [](Var iteration, Span<Var> state, Span<Var> given) {
    const Var own = iteration.graph().param("own", Array::of<float>({2}, {5, 7}));
    return Vec<Var>{iteration < 9, state[0] * given[0] + own};
  };
  g.output("y", loop(g.scalar(DType::i64, 2), {g.input("x", DType::f32, {2})},
                     {weight(g, DType::f32, {2})}, step)[0]);
  check_generated(g, {random_array(DType::f32, {2}, 1)});
}

TEST_CASE("values that wait in outputs are found there") {
  const Graph graph = there_and_back(20);
  const Array x = random_array(DType::f32, {there_and_back_side, there_and_back_side}, 1);
  CHECK(count_steps(check_session(jit_session(graph), {x}), "jit") > 0);
}

TEST_CASE("a gradient") {

  Graph g;
  const Var x = g.input("x", DType::f32, {3, 6});
  const Var hidden = gelu(linear(x, weight(g, DType::f32, {10, 6}), weight(g, DType::f32, {10})));
  g.output("loss", sum(sigmoid(gather(hidden, g.integers({2, 0, 2}), 1))));
  const Profile profile = check_session(jit_session(grad(g, {"@inputs", "@params"})),
                                        {random_array(DType::f32, {3, 6}, 1)});
  CHECK(count_steps(profile, "jit") > 3);
}
