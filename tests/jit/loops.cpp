// Loops that collect items or change shapes.
#include <algorithm>

#include "support.hpp"

using namespace support;

namespace {

Array trips(Index count) { return Array::of<Index>({}, {count}); }

/// Only a native loop has steps for the copies and the scatter that end a trip.
Index native_trips(const Profile& profile) {
  return std::ranges::count_if(profile, [](const ProfileEvent& event) {
    return event.op.find("loop_batch") != std::string::npos && event.kernel != "dynamic";
  });
}

/// Adds the trip's number to a row until that reaches `stop`, and collects the rows and the
/// numbers.
Graph running_sums(Index width) {
  Graph g;
  const Var most = g.input("trips", DType::i64, {});
  const Var stop = g.input("stop", DType::i64, {});
  const auto step = [](Var trip, Span<Var> state, Span<Var> given) {
    const Var next = state[0] + trip;
    return Vec<Var>{trip < given[0], next, next, equal(mod(trip, 2), 1)};
  };
  for (const Var result : loop(most, {g.input("x", DType::i64, {width})}, {stop}, step))
    g.output(Text("y", result.id()), result);
  return g;
}

} // namespace

TEST_CASE("a loop that collects items is native, for any number of trips") {
  // Batches have 1,024 trips, 16 and one.
  for (const Index width : {3, 500, 9000}) {
    const Jit jit({.runs_before_specializing = 1'000'000});
    const Session session(running_sums(width), {.backend = Backend::jit, .jit = jit});
    Array x(DType::i64, {width});
    x.set(width - 1, 7);
    const Index many = width == 3 ? 2500 : 40;
    session.run({trips(1), trips(0), x});
    const Index compiled = jit.statistics().compiled;
    for (const auto& [most, stop] :
         {std::pair{Index{0}, many}, {16, many}, {many, many}, {many, 20}}) {
      INFO(width, " wide, ", most, " trips, stopping at ", stop);
      Profile profile;
      const Vec<Array> y = session.run({trips(most), trips(stop), x}, {}, &profile);
      const Index count = std::min(most, stop + 1);
      REQUIRE(y[1].shape() == IntSpan{count, width});
      Index wrong = 0;
      for (Index i = 0; i < count; ++i)
        wrong += y[1].get<Index>((i + 1) * width - 1) != 7 + i * (i + 1) / 2 ||
                 y[2].get<bool>(i) != (i % 2 == 1);
      CHECK(wrong == 0);
      CHECK(y[0].get<Index>(0) == count * (count - 1) / 2);
      CHECK(native_trips(profile) >= count);
    }
    CHECK(jit.statistics().compiled == compiled);
    CHECK_THROWS_WITH(session.run({trips(many), trips(many), x}, {.max_loop_iterations = many - 1}),
                      doctest::Contains("passed the limit"));
    CHECK(session.run({trips(many), trips(many), x}, {.max_loop_iterations = many})[2].size() ==
          many);
  }
}

TEST_CASE("a loop may collect items inside a native loop") {
  Graph g;
  const auto inner = [](Var trip, Span<Var> state, Span<Var> /*given*/) {
    return Vec<Var>{trip.graph().scalar(DType::boolean, true), sin(state[0]), state[0] * 2};
  };
  const auto outer = [&](Var trip, Span<Var> state, Span<Var> /*given*/) {
    const Vec<Var> all = loop(trip.graph().scalar(DType::i64, 3), {exp(state[0])}, {}, inner);
    return Vec<Var>{trip < 9, tanh(sum(all[1], {0})), all[1]};
  };
  g.output("y", loop(g.scalar(DType::i64, 4), {g.input("x", DType::f32, {5})}, {}, outer)[1]);
  CHECK(count_steps(check_generated(g, {random_array(DType::f32, {5}, 1)}), "dynamic") == 1);
}

namespace {

/// A loop of `next(carried, x)`, whose carried matrix may change its shape.
template <class Next> Graph changing(const Next& next) {
  Graph g;
  const Var most = g.input("trips", DType::i64, {});
  const Var start = g.input("start", DType::f32, {g.symbol("a"), g.symbol("b")});
  const Var x = g.input("x", DType::f32, {2, 3});
  Graph body = detail::empty_subgraph(g);
  const Var trip = body.input("trip", DType::i64, {});
  const Var carried = body.input("carried", DType::f32, {unknown, unknown});
  const Var piece = body.input("x", DType::f32, {2, 3}) * cast(trip, DType::f32);
  detail::add_subgraph_outputs(body, {trip < 30, next(carried, piece), sum(piece)});
  const Var first =
      g.add(ops::loop, {most, g.scalar(DType::boolean, true), start, x}, {1}, {&body, 1});
  g.output("y", first);
  g.output("sums", first.result(1));
  return g;
}

Profile run_changing(const Graph& graph, Index count, IntSpan start) {
  return check_session(jit_session(graph), {trips(count), random_array(DType::f32, start, 1),
                                            random_array(DType::f32, {2, 3}, 2)});
}

} // namespace

TEST_CASE("a loop is native once its shapes have settled") {
  const Graph broadcasts = changing([](Var carried, Var piece) { return carried + piece; });
  CHECK(native_trips(run_changing(broadcasts, 2, {1, 1})) == 0);
  CHECK(native_trips(run_changing(broadcasts, 20, {1, 1})) >= 18);
}

TEST_CASE("a loop that only appends is native") {
  for (const Index axis : {0, 1}) {
    const Graph appends =
        changing([&](Var carried, Var piece) { return concat({carried, piece}, axis); });
    for (const Index count : {0, 1, 50})
      for (const Index length : {0, 4})
        CHECK(native_trips(
                  run_changing(appends, count, axis == 0 ? Ints{length, 3} : Ints{2, length})) >=
              std::min<Index>(count, 31));
  }
}

TEST_CASE("a loop that reads what grows has a generated body") {
  const Graph grows =
      changing([](Var carried, Var piece) { return concat({tanh(carried), piece}, 0); });
  const Profile profile = run_changing(grows, 5, {1, 3});
  CHECK(native_trips(profile) == 0);
  CHECK(count_steps(profile, "jit") >= 5);
}
