// Loops that are one plan, and the interpreter: loops and stages whose sizes keep changing.

#include <algorithm>

#include <support/arrays.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;
using support::random_array;

namespace {

constexpr Index rows = 40;
constexpr Index width = 128;

/// Compares with the reference evaluator, and checks that the inputs stay as they were.
Profile check_run(const Session& session, Span<Array> inputs) {
  const Array before = inputs[0].clone();
  const Vec<Array> expected = evaluate(session.graph(), inputs);
  Profile profile;
  const Vec<Array> actual = session.run(inputs, {}, &profile);
  for (Index i = 0; i < expected.size(); ++i)
    support::check_close(actual[i].view(), expected[i].view());
  support::check_close(inputs[0].view(), before.view(), 0);
  return profile;
}

/// `next(trip, y, z)` gives the next y and z, and any items. Both start as the input.
template <class Next> Graph looping(const Next& next, Index extent = rows) {
  Graph g;
  const Var x = g.input("x", DType::f32, {rows, width});
  Graph body = detail::empty_subgraph(g);
  const Var trip = body.input("trip", DType::i64, {});
  const Var y = body.input("y", DType::f32, {extent, width});
  const Var z = body.input("z", DType::f32, {unknown, width});
  Vec<Var> outputs = next(trip, y, z);
  outputs.insert(0, body.scalar(DType::boolean, true));
  detail::add_subgraph_outputs(body, outputs);
  const Vec<Var> operands{g.scalar(DType::i64, rows), g.scalar(DType::boolean, true), x, x};
  for (const Var result : detail::results_of(g.add(ops::loop, operands, {2}, {&body, 1})))
    g.output(Text("y", result.id()), result);
  return g;
}

template <class Next> Profile check_loop(const Next& next, Index extent = rows) {
  return check_run(Session(looping(next, extent)), {random_array(DType::f32, {rows, width}, 1)});
}

Var with_row(Var y, Var at, Var row) {
  return scatter_nd(y, reshape(at, {1, 1}), reshape(row, {1, width}));
}

Var between(Var x, Var start, Var end, Index axis = 0) {
  Graph& g = x.graph();
  return g.add(ops::slice, {x, reshape(start, IntSpan{1}), reshape(end, IntSpan{1}),
                            g.integers({axis}), g.integers({1})});
}

Index steps_on(const Profile& profile, std::string_view kernel) {
  return std::ranges::count(profile, kernel, &ProfileEvent::kernel);
}

Index bytes_moved(const Profile& profile) {
  Index bytes = 0;
  for (const ProfileEvent& event : profile) bytes += event.kernel == "copy" ? event.bytes : 0;
  return bytes;
}

} // namespace

TEST_CASE("a planned loop scatters into its state in place") {
  const Profile profile = check_loop([](Var trip, Var y, Var z) {
    return Vec<Var>{with_row(y, trip, tanh(gather(y, trip - 1) + gather(z, trip))), z};
  });
  CHECK(steps_on(profile, "interpreted") == 0);
  CHECK(steps_on(profile, "scatter") == rows);
  CHECK(bytes_moved(profile) < 10 * rows * width * Index{sizeof(float)} * 2);
}

TEST_CASE("a state that is still needed is not scattered into") {
  check_loop([](Var trip, Var y, Var /*z*/) {
    return Vec<Var>{with_row(y, trip, gather(y, trip) + 1), y};
  });
  check_loop([](Var trip, Var y, Var z) {
    const Var first = slice(y, 0, 0, 1);
    const Var next = with_row(y, trip % 2, first + 1);
    return Vec<Var>{next, z, first * gather(next, trip)};
  });
  check_loop([](Var trip, Var y, Var z) {
    const Var doubled = y * 2;
    const Var next = with_row(y, trip, gather(z, trip) + 1);
    return Vec<Var>{next, doubled - next};
  });
}

TEST_CASE("a loop may scatter under a branch, and in a loop of its own") {
  const auto doubles = [](Span<Var> in) {
    const auto step = [](Var trip, Span<Var> state, Span<Var> /*given*/) {
      return Vec<Var>{trip < 2, with_row(state[0], trip, gather(state[0], trip + 1) * 0.5), trip};
    };
    const Vec<Var> results = loop(in[1] % 5, {in[0]}, {}, step);
    return Vec<Var>{results[0], sum(results[1])};
  };
  const auto keeps = [](Span<Var> in) { return Vec<Var>{in[0], in[1]}; };
  const Profile profile = check_loop([&](Var trip, Var y, Var z) {
    const Vec<Var> results = if_else(trip % 3 == 0, {y, trip}, doubles, keeps);
    return Vec<Var>{results[0], z, results[1]};
  });
  CHECK(steps_on(profile, "interpreted") > 0);
}

TEST_CASE("two values that grow from one do not write over each other") {
  const auto grows = [](Var trip, Var y, Var z) {
    const Var last = slice(y, 0, -1);
    return Vec<Var>{concat({y, tanh(last + 1)}, 0), concat({y, gather(z, reshape(trip, {1}))}, 0),
                    sum(slice(z, 0, -2))};
  };
  CHECK(steps_on(check_loop(grows, unknown), "interpreted") > 0);
}

TEST_CASE("a loop may slice by its trip, on any axis and past the end") {
  check_loop([](Var trip, Var y, Var z) {
    const Var window = between(y, trip, trip + 3);
    const Var columns = between(y, trip * 4, trip * 4 + 2, 1);
    return Vec<Var>{y, z, sum(exp(window), {0}), amax(softmax(transpose(window))), sum(columns)};
  });
}

TEST_CASE("an interpreted loop reports bad data, and obeys its limit") {
  const Array x(DType::f32, {rows, width});
  const Session uneven(
      looping([](Var trip, Var y, Var z) { return Vec<Var>{y, z, between(y, trip, trip + 3)}; }));
  CHECK_THROWS_WITH(uneven.run({x}), doctest::Contains("iteration 38 gave [2,128]"));
  CHECK_THROWS_WITH(uneven.run({x}, {.max_loop_iterations = 9}), doctest::Contains("limit of 9"));
  const Session misfit(looping(
      [](Var trip, Var y, Var z) { return Vec<Var>{y, z + between(y, trip * 0, trip + 1)}; }));
  CHECK_THROWS_WITH(misfit.run({x}), doctest::Contains("do not broadcast"));
}

TEST_CASE("a stage whose sizes follow the data is interpreted, unless it is large") {
  Graph g;
  const Var x = g.input("x", DType::f32, {g.symbol("n")});
  const Var kept = compress(x, x > 0);
  g.output("y", concat({exp(kept), cumsum(kept * 2)}, 0));
  const Session session(g);
  for (const Index size : {0, 1, 50, 5000})
    CHECK(steps_on(check_run(session, {random_array(DType::f32, {size}, 2)}), "interpreted") > 0);
  Profile profile;
  session.run({random_array(DType::f32, {100'000}, 2)}, {}, &profile);
  CHECK(steps_on(profile, "interpreted") == 0);
}
