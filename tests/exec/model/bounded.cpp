#include <support/arrays.hpp>

#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>

#include "counting.hpp"

using namespace tenon;
using support::check_close;
using support::random_array;

namespace {

constexpr Index samples = dynamic<0>;
constexpr Index tokens = dynamic<1>;

constexpr auto pooled_attention = graph([](Graph& g) {
  const auto x = input<float, samples, tokens, 4>(g, "x");
  const auto mixed = attention(x, x, x);
  const auto scores = sum<2, 3>(reshape<samples, tokens, 2, 2>(mixed));
  return std::tuple(mixed, mean<1>(mixed) + amax<1>(x - 5), argmin(abs(scores) + 1));
});

constexpr auto lookup = graph([](Graph& g) {
  return gather(input<int, dynamic<0>>(g, "table"), 12 / input<int, dynamic<1>>(g, "divisors"));
});

} // namespace

TEST_CASE("any batch and any length up to the bound agree with the evaluator, without allocating") {
  BoundedModel<pooled_attention, in_batches(samples, 2), up_to(tokens, 6)> model;
  for (const auto& [count, length] : {std::pair<Index, Index>{2, 6}, {5, 3}, {1, 1}, {0, 2}}) {
    const Array x = random_array(DType::f32, {count, length, 4}, 7);
    const Vec<Array> expected = evaluate(pooled_attention, {x});
    Vec<Array> actual;
    for (const Array& like : expected) actual.push_back(Array(like.dtype(), like.shape()));
    const long before = support::allocations_and_locks();
    model(x, actual[0], actual[1], actual[2]);
    CHECK(support::allocations_and_locks() - before == 0);
    for (Index i = 0; i < 3; ++i) check_close(actual[i].view(), expected[i].view());
  }
}

TEST_CASE("padding raises no errors, and hides none") {
  BoundedModel<lookup, up_to(dynamic<0>, 8), up_to(dynamic<1>, 4)> model;
  const Tensor<int, 4> table{10, 11, 12, 13};
  Tensor<int, 2> found;
  model(table, Tensor<int, 2>{6, -12}, found);
  CHECK(found(0) == 12);
  CHECK(found(1) == 13);
  CHECK_THROWS_WITH(model(table, Tensor<int, 2>{6, 3}, found), doctest::Contains("out of range"));
  CHECK_THROWS_WITH(model(Tensor<int, 9>{}, found, found),
                    "input 0 is int32[9], but axis 0 is bounded by 8");
  CHECK_THROWS_WITH(model(table, table, found), "output 0 is int32[2], but axis 0 must be 4");
}

TEST_CASE("what padding would change is refused") {
  Graph g;
  const Var x = g.input("x", DType::f32, {g.symbol("n")});
  g.output("centred", x - mean(x));
  CHECK_THROWS_WITH(detail::pad_to_bounds(g, {in_batches(x.extent(0), 4)}),
                    doctest::Contains("depend on each other"));
  Graph pairs;
  const Var rows = pairs.input("x", DType::f32, {pairs.symbol("n"), 3});
  pairs.output("similarities", matmul(rows, transpose(rows)));
  CHECK_THROWS_WITH(detail::pad_to_bounds(pairs, {in_batches(rows.extent(0), 4)}),
                    doctest::Contains("matmul mixes the samples"));
  g.output("reversed", slice(x, 0, -1, to_end, -1));
  CHECK_THROWS_WITH(detail::pad_to_bounds(g, {up_to(x.extent(0), 4)}),
                    doctest::Contains("slice cannot work along"));
}

TEST_CASE("a typed signature is checked at load") {
  using Row = Tensor<int, 2>;
  const TypedSession<Row(Tensor<int, 4>, Row)> session(lookup);
  CHECK(session({10, 11, 12, 13}, {12, 4})(1) == 13);
  CHECK_THROWS_WITH((TypedSession<Tensor<int, 3>(Row, Row)>{lookup}),
                    "output 'output' is int32[2], but the signature says int32[3]");
  CHECK_THROWS_WITH((TypedSession<Row(Tensor<float, 2>, Row)>{lookup}),
                    "input 'table' is int32[n0], but the signature says float32[2]");
}
