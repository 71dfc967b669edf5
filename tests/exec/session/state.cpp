#include <support/arrays.hpp>
#include <support/dice.hpp>

#include <tenon/runtime.hpp>

using namespace tenon;

namespace {

Array numbers(Span<float> values) { return Array::of<float>({values.size()}, values); }

float step(const Session& session, float x) { return session.run({numbers({x})})[0].get<float>(0); }

/// The state is declared first, so that it has to be moved.
Graph running_total() {
  Graph g;
  const Var total = state(g, "total", DType::f32, {1});
  const Var next = total + g.input("x", DType::f32, {1});
  update(total, next);
  g.output("y", next);
  return g;
}

} // namespace

TEST_CASE("a session holds state, and resets, saves and restores it") {
  for (const Backend backend : {Backend::kernels, Backend::reference}) {
    Session session(running_total(), {.backend = backend});
    CHECK(step(session, 1) == 1);
    CHECK(step(session, 2) == 3);
    const Weights saved = session.state();
    const Session other = session;
    CHECK(step(session, 4) == 7);
    CHECK(step(other, 10) == 13);

    const Vec<Array> plain = session.run({numbers({1}), numbers({100})});
    CHECK(plain[1].get<float>(0) == 101);
    CHECK(session.run_named({{"x", numbers({1})}}).at("y").get<float>(0) == 8);

    CHECK_THROWS_WITH(session.set_state({}), "state 'total' is missing");
    CHECK_THROWS_WITH(session.set_state({{"total", numbers({1})}, {"h", numbers({1})}}),
                      "the model has no state 'h'");
    CHECK_THROWS_AS(session.set_state({{"total", numbers({1, 2})}}), Error);
    CHECK(step(session, 0) == 8);
    session.set_state(saved);
    CHECK(step(session, 0) == 3);
    session.reset_state();
    CHECK(step(session, 5) == 5);
  }
}

TEST_CASE("state may start as a weight, and may grow") {
  Graph g;
  const Var x = g.input("x", DType::f32, {1});
  const Var level = state(g, "level", g.param("first", numbers({3})));
  update(level, level * x);
  const Var all = concat({state(g, "all", DType::f32, {g.symbol("n")}), level}, 0);
  g.output("next:all", all);
  g.output("y", all);
  Session session(g);
  step(session, 2);
  step(session, 5);
  support::check_close(session.run({numbers({1})})[0].view(), numbers({3, 6, 30}).view());
  session.reset_state();
  support::check_close(session.run({numbers({1})})[0].view(), numbers({3}).view());
}

TEST_CASE("a window slides over its history, and a step that fails leaves it as it was") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    support::Dice dice(seed);
    const Index block = dice.between(1, 6);
    const Index count = dice.between(1, 14);
    Graph g;
    const Var seen = with_history(g.input("x", DType::f32, {2, block}) * 2, 1, count, "past");
    g.output("y", gather(seen, g.input("rows", DType::i64, {2})));
    Session session(g);
    const auto sample = [](Index row, Index time) {
      return time < 0 ? 0.0F : static_cast<float>(1 + 2 * time + row);
    };
    for (Index first = 0; first < 60; first += block) {
      const Array x(DType::f32, {2, block});
      if (dice.one_in(3)) CHECK_THROWS_AS(session.run({x, Array::of<Index>({2}, {0, 2})}), Error);
      if (dice.one_in(9)) session.set_state(session.state());
      if (dice.one_in(9)) session = Session(session);
      for (Index i = 0; i < x.size(); ++i) x.set(i, sample(i / block, first + i % block));
      const Array expected(DType::f32, seen.shape());
      for (Index i = 0, width = count + block; i < expected.size(); ++i)
        expected.set(i, 2 * sample(i / width, first - count + i % width));
      const Array rows = Array::of<Index>({2}, {0, 1});
      const Vec<Array> plain = session.run({x, rows, session.state().at("past")});
      support::check_close(plain[0].view(), expected.view(), 0);
      support::check_close(session.run({x, rows})[0].view(), expected.view(), 0);
      support::check_close(session.state().at("past").view(), plain[1].view(), 0);
    }
  }
}
