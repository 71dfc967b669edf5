// Ensembles of decision trees, on their kernel.

#include <support/arrays.hpp>
#include <support/dice.hpp>
#include <tenon/grad.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;
using support::check_close;
using Table = Span<std::int32_t>;

namespace {

constexpr float nan_value = std::numeric_limits<float>::quiet_NaN();

Graph ensemble(Span<Array> tables, Index targets, Aggregate aggregate = Aggregate::sum) {
  Graph g;
  const Var x = g.input("x", tables[2].dtype(), {g.symbol("rows"), g.symbol("features")});
  const Vec<Var> params{g.param("trees", tables[0]), g.param("splits", tables[1]),
                        g.param("thresholds", tables[2]), g.param("leaves", tables[3])};
  g.output("y", tree_ensemble(x, params[0], params[1], params[2], params[3], targets, aggregate));
  return g;
}

/// Two trees, of which the second is a single leaf.
Graph two_splits(Table trees = {0, 0, ~2, 1}, Table splits = {0, ~0, 1, 1, 1, ~1, ~2, 0}) {
  return ensemble({Array::of<std::int32_t>({2, 2}, trees), Array::of<std::int32_t>({2, 4}, splits),
                   Array::of<float>({2}, {0, 5}), Array::of<float>({3, 1}, {10, 20, 30})},
                  2);
}

Array four_rows() { return Array::of<float>({4, 2}, {-0.0F, 9, 1, 5, 1, nan_value, nan_value, 9}); }

/// Few different numbers, so that features meet thresholds.
Array edge_values(DType dtype, IntSpan shape, support::Dice& dice) {
  const Array values(dtype, shape);
  for (Index i = 0; i < values.size(); ++i)
    values.set(i, dice.one_in(8) ? dice.pick<double>({nan_value, -0.0, HUGE_VAL, -HUGE_VAL, 1e-44})
                                 : static_cast<double>(dice.between(-4, 4)) / 2);
  return values;
}

/// Splits are shared at random. The nearer their children are, the deeper the trees.
Graph random_ensemble(support::Dice& dice, DType dtype, Index features) {
  const auto count = dice.pick<Index>({0, 1, 7, 40, 3000});
  const Index leaves = dice.between(1, 50);
  const auto width = dice.pick<Index>({1, 1, 3, 19});
  const Index targets = width + dice.between(0, 3);
  const auto reach = dice.pick<Index>({2, 100});
  const auto link = [&](Index first, Index span) {
    const Index split = first + dice.between(0, span);
    return split >= count || dice.one_in(5) ? ~dice.between(0, leaves - 1) : split;
  };
  const Array trees(DType::i32, {dice.pick<Index>({0, 1, 9, 150}), 2});
  for (Index i = 0; i < trees.size(); ++i)
    trees.set(i, i % 2 == 0 ? link(0, count) : dice.between(0, targets - width));
  const Array splits(DType::i32, {count, 4});
  for (Index i = 0; i < splits.size(); ++i)
    splits.set(i, i % 4 == 0   ? dice.between(0, features - 1)
                  : i % 4 == 3 ? dice.between(0, 1)
                               : link(i / 4 + 1, reach));
  return ensemble({trees, splits, edge_values(dtype, {count}, dice),
                   support::random_array(dtype, {leaves, width}, 1)},
                  targets, dice.pick({Aggregate::sum, Aggregate::min, Aggregate::max}));
}

} // namespace

TEST_CASE("rows go left up to the threshold, and NaN goes where its split says") {
  for (const Backend backend : {Backend::kernels, Backend::reference})
    check_close(Session(two_splits(), {.backend = backend}).run({four_rows()})[0].view(),
                Array::of<float>({4, 2}, {10, 30, 20, 30, 30, 30, 10, 30}).view(), 0);
}

TEST_CASE("the kernel of trees gives exactly what their definition does") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    support::Dice dice(seed);
    const DType dtype = dice.pick({DType::f32, DType::f64});
    const auto features = dice.pick<Index>({1, 6, 300});
    const Graph graph = random_ensemble(dice, dtype, features);
    const Session session(graph, {.threads = dice.pick({1, 3})});
    for (const Index rows : {dice.between(0, 3), dice.between(4, 200)}) {
      INFO("seed ", seed, ", ", rows, " rows");
      const Array x = edge_values(dtype, {rows, features}, dice);
      Profile profile;
      check_close(session.run({x}, {}, &profile)[0].view(), evaluate(graph, {x})[0].view(), 0);
      CHECK((rows == 0 || profile[0].kernel == "trees"));
    }
  }
}

TEST_CASE("tables that would lead a row astray are refused") {
  for (const Graph& bad :
       {two_splits({2, 0, 0, 0}), two_splits({~3, 0, 0, 0}), two_splits({0, 2, 0, 0}),
        two_splits({0, 0, 0, 0}, {0, ~0, 1, 1, 1, ~1, 0, 0}),
        two_splits({0, 0, 0, 0}, {2, ~0, 1, 1, 1, ~1, ~2, 0}),
        two_splits({0, 0, 0, 0}, {-1, ~0, 1, 1, 1, ~1, ~2, 0})})
    for (const Backend backend : {Backend::kernels, Backend::reference})
      CHECK_THROWS_AS(Session(bad, {.backend = backend}).run({four_rows()}), Error);
}

TEST_CASE("a leaf's gradient counts the rows that reach it, and a feature's is zero") {
  const Vec<Array> results = Session(grad(two_splits(), {"leaves", "x"})).run({four_rows()});
  check_close(results[1].view(), Array::of<float>({3, 1}, {2, 1, 5}).view());
  check_close(results[2].view(), Array(DType::f32, {4, 2}).view());
}
