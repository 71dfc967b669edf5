#include <support/arrays.hpp>

#include <tenon/runtime.hpp>

using namespace tenon;
using support::check_close;
using support::random_array;

namespace {

Graph scaled_rows() {
  Graph g;
  const Var x = g.input("x", DType::f32, {g.symbol("rows"), 6});
  const Var w = g.param("w", random_array(DType::f32, {3}, 1));
  g.output("y", softmax(reshape(x, concat({slice(shape_of(x), 0, 0, 1), g.integers({2, 3})}, 0)) *
                        exp(w)));
  return g;
}

} // namespace

TEST_CASE("one session serves every size, 0 and 1 included, from a bounded cache") {
  const Graph graph = scaled_rows();
  const Session session(graph, {.max_cached_plans = 2});
  for (const Index rows : {3, 1, 0, 17, 3}) {
    const Array x = random_array(DType::f32, {rows, 6}, 2);
    check_close(session.run({x})[0].view(), evaluate(graph, {x})[0].view());
  }
}

TEST_CASE("a shape may come from an input's contents, or be computed from data") {
  Graph g;
  const Var x = g.input("x", DType::f32, {6});
  const Var mask = g.input("mask", DType::boolean, {3});
  const Var count = sum(cast(mask, DType::i64), {0}, Reduced::keep);
  g.output("y", reshape(x * 2, concat({count, g.input("rest", DType::i64, {1})}, 0)));
  const Session session(g);
  const Array values = Array::of<float>({6}, {0, 1, 2, 3, 4, 5});
  const auto run = [&](std::initializer_list<bool> flags, Index rest) {
    return session.run({values, Array::of<bool>({3}, flags), Array::of<Index>({1}, {rest})})[0];
  };
  check_close(run({true, false, true}, -1).view(),
              Array::of<float>({2, 3}, {0, 2, 4, 6, 8, 10}).view());
  CHECK_THROWS_WITH(run({true, true, true}, 3), doctest::Contains("element count changes"));
  check_close(run({true, true, true}, 2).view(),
              Array::of<float>({3, 2}, {0, 2, 4, 6, 8, 10}).view());
}

TEST_CASE("bad data is an error that names the node, and the session stays usable") {
  Graph g;
  const Var a = g.input("a", DType::i32, {g.symbol("n")});
  const Var b = g.input("b", DType::i32, {g.symbol("n")});
  g.set_origin("ratio");
  g.output("y", a / b);
  const Session session(g);
  const Array six = Array::of<int>({1}, {6});
  CHECK_THROWS_WITH(session.run({six, Array::of<int>({1}, {0})}),
                    "node 'ratio' (div): integer division by zero");
  CHECK_THROWS_WITH(session.run({six, Array(DType::i32, {2})}),
                    "inputs disagree on dimension 'n': it is 1 in 'a' and 2 in 'b'");
  CHECK_THROWS_WITH(session.run({six}), "input 'b' (int32[n]) is missing");
  CHECK(session.run_named({{"b", Array::of<int>({1}, {3})}, {"a", six}}).at("y").get<int>(0) == 2);
}

TEST_CASE("unknown weights are refused, but for a checkpoint's own") {
  const auto one = [](float value) { return Array::of<float>({1}, {value}); };
  Graph g;
  g.output("y", g.param("a", one(1)) - g.param("b", one(1)));
  Session session(g);
  session.set_weights({{"a", one(7)}, {"b", one(2)}, {"optimizer.mean.a", one(0)}});
  CHECK_THROWS_WITH(session.set_weights({{"a", one(0)}, {"bb", one(0)}}),
                    doctest::Contains("'bb'"));
  CHECK(session.run({})[0].get<float>(0) == 5);
}

TEST_CASE("weights can be replaced, all or none") {
  Graph g;
  g.output("y", g.input("x", DType::f32, {1}) * (g.param("w", Array::of<float>({1}, {2})) + 1));
  Session session(g);
  const Array x = Array::of<float>({1}, {10});
  CHECK_THROWS_WITH(session.set_weights({{"w", Array(DType::f32, {2})}}),
                    doctest::Contains("'w' (float32[1]) was given as float32[2]"));
  CHECK(session.run({x})[0].get<float>(0) == 30);
  session.set_weights({{"w", Array::of<float>({1}, {4})}});
  CHECK(session.run({x})[0].get<float>(0) == 50);
}
