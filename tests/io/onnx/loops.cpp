// Loops, imported and built.

#include <support/arrays.hpp>
#include <tenon/ops/recurrent.hpp>
#include <tenon/runtime.hpp>

#include "models.hpp"

using namespace models;
using Values = std::vector<double>;

namespace {

/// Doubles the length of x at each trip. The body's condition is the input `again`.
proto::Model doubling(const std::string& trips, const std::string& condition) {
  const proto::Graph body = graph({typed("i", {}), typed("on", {}), typed("now", {})},
                                  {node("Concat", {"now", "now"}, {"next"}, {integer("axis", 0)})},
                                  {"again", "next", "i"});
  return model(
      graph({typed("x", {"n"}), typed("trips", {}, DType::i64), typed("again", {}, DType::boolean)},
            {node("Loop", {trips, condition, "x"}, {"y", "counted"}, {subgraph("body", body)})},
            {"y", "counted"}));
}

Vec<Array> arguments(const Array& x, Index trips, bool again) {
  return {x, Array::of<Index>({}, {trips}), Array::of<bool>({}, {again})};
}

} // namespace

TEST_CASE("a carried value may grow, and a loop may not run at all") {
  const Session session(imported(doubling("trips", "again")));
  const Vec<Array> twice = session.run(arguments(floats({1, 2}), 2, true));
  support::check_close(twice[0].view(), floats({1, 2, 1, 2, 1, 2, 1, 2}).view());
  support::check_close(twice[1].view(), list({0, 1}).view());
  const Vec<Array> never = session.run(arguments(floats({1, 2}), 2, false));
  support::check_close(never[0].view(), floats({1, 2}).view());
  support::check_close(never[1].view(), list({}).view());
}

TEST_CASE("a loop with only a trip count ignores its body's condition") {
  CHECK(run(imported(doubling("trips", "")), arguments(floats({7}), 2, false)) ==
        Values{7, 7, 7, 7});
}

TEST_CASE("an endless loop can be bounded or cancelled") {
  const Session session(imported(doubling("", "again")));
  const Vec<Array> endless = arguments(floats({}), 0, true);
  CHECK_FAILS(session.run(endless, {.max_loop_iterations = 50}), "limit of 50 iterations");
  const std::atomic<bool> cancel = true;
  CHECK_FAILS(session.run(endless, {.cancel = &cancel}), "cancelled");
  CHECK(session.run(arguments(floats({1}), 0, false))[0].size() == 1);
}

TEST_CASE("branches nest in loops built from C++") {
  // The Collatz sequence from 6 is 3, 10, 5, 16, 8, 4, 2, 1.
  const auto halve = [](Span<Var> n) { return Vec<Var>{n[0] / 2}; };
  const auto triple = [](Span<Var> n) { return Vec<Var>{n[0] * 3 + 1}; };
  const auto step = [&](Var /*iteration*/, Span<Var> state, Span<Var> /*constants*/) {
    const Var next = if_else(state[0] % 2 == 0, state, halve, triple)[0];
    return Vec<Var>{next != 1, next, next};
  };
  Graph built;
  const Var start = built.input("start", DType::i64, {});
  built.output("path", loop(built.scalar(DType::i64, 100), {start}, {}, step)[1]);
  CHECK(run(built, {Array::of<Index>({}, {6})}) == Values{3, 10, 5, 16, 8, 4, 2, 1});
}

TEST_CASE("a recurrent layer over a symbolic length expands to a loop that means the same") {
  Graph built;
  Vec<Var> operands{built.input("x", DType::f32, {built.symbol("steps"), 2, 3})};
  for (const Ints& shape : {Ints{8, 3}, Ints{8, 2}, Ints{16}, Ints{2, 2}, Ints{2, 2}}) {
    const auto seed = static_cast<unsigned>(operands.size());
    operands.push_back(built.param(Text(seed), support::random_array(DType::f32, shape, seed)));
  }
  for (const Var whole : detail::results_of(built.add(ops::lstm, operands)))
    built.output("", whole);
  for (const Var looped : ops::lstm.expand(operands, {})) built.output("", looped);
  for (const Index steps : {0, 1, 4}) {
    const Vec<Array> outputs =
        evaluate(built, {support::random_array(DType::f32, {steps, 2, 3}, 9)});
    for (Index i = 0; i < 3; ++i) support::check_close(outputs[3 + i].view(), outputs[i].view());
  }
}
