// The typed and `Var` forms of the operators that give several results, or open sizes.
#include <doctest/doctest.h>

#include <tenon/eval/evaluate.hpp>
#include <tenon/expr/family.hpp>
#include <tenon/expr/recipe.hpp>
#include <tenon/ops/declared.hpp>
#include <tenon/ops/unique.hpp>

#include "io/samples.hpp"

using namespace tenon;

namespace {

constexpr auto ranking = graph([](Graph& g) {
  const auto x = input<float, 4>(g, "x");
  const auto [values, indices] = top_k<2>(x);
  static_assert(std::is_same_v<decltype(indices), const Value<Index, 2>>);
  const auto distinct = unique(x);
  return std::tuple(values, indices, distinct.values, distinct.counts, non_zero(x),
                    shape_of(expand<3, 1>(x)), range<1, 8, 3>(g));
});

} // namespace

TEST_CASE("typed operators with several results or open sizes compute their definitions") {
  const Vec<Array> results = evaluate(ranking, {Array::of<float>({4}, {5, 0, 9, 5})});
  const std::vector<double> expected[] = {{9, 5},    {2, 0}, {0, 5, 9}, {1, 2, 1},
                                          {0, 2, 3}, {3, 4}, {1, 4, 7}};
  REQUIRE(results.size() == std::ssize(expected));
  for (Index i = 0; i < results.size(); ++i) CHECK(samples::values_of(results[i]) == expected[i]);
}

TEST_CASE("attributes go in and come out by name") {
  static_assert(fields_of<ops::Conv> == "strides[] pads[] dilations[] groups");
  static_assert(fields_of<ops::Norm> == "axis epsilon.");
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 4, 9, 9});
  const Var pooled = average_pool(x, {.window = {3, 2}, .pad = 1, .counts_padding = true});
  const auto pool = pooled->attributes.as<ops::AveragePool>();
  CHECK(pool.window == IntSpan{3, 2});
  CHECK(pool.pads == IntSpan{1, 1, 1, 1});
  CHECK(!pool.rounds_up);
  CHECK(pool.counts_padding);
  CHECK(g.add(ops::softmax, {x}, ops::Axis{1}).id() == softmax(x, -3).id());
}
