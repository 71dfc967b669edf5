#include <support/arrays.hpp>

#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>

#include "counting.hpp"

using namespace tenon;
using support::check_close;

namespace {

constexpr auto collatz = graph([](Graph& g) {
  const auto start = input<int>(g, "start");
  return while_loop(200, std::tuple(start, start * 0), [](auto n, auto steps) {
    const auto next = if_else(n % 2 == 0, [&] { return n / 2; }, [&] { return 3 * n + 1; });
    return std::tuple(next != 1, next, steps + 1);
  });
});

constexpr auto guarded_lookup = graph([](Graph& g) {
  const auto table = constant<float, 3>(g, {10, 20, 30});
  const auto i = input<int>(g, "i");
  return if_else(i < 3, [&] { return gather(table, i); }, [&] { return -cast<float>(i); });
});

constexpr auto matrix_power = graph([](Graph& g) {
  const auto x = input<float, 2>(g, "x");
  const auto shift = exp(x * 0);
  return while_loop(input<Index>(g, "trips"), std::tuple(x), [&](auto y) {
    return std::tuple(constant<bool>(g, {true}), linear(y, param<float, 2, 2>(g, "w")) + shift);
  });
});

constexpr auto cells = graph([](Graph& g) {
  const auto x = input<float, 1, 1>(g, "x");
  const auto h = input<float, 1, 1>(g, "h");
  const auto c = input<float, 1, 1>(g, "c");
  const auto w3 = constant<float, 3, 1>(g, {0.1F, 0.2F, 0.3F});
  const auto w4 = constant<float, 4, 1>(g, {0.1F, 0.2F, 0.3F, 0.4F});
  const auto [y, next_h, next_c] = lstm(x, w4, -w4, squeeze<1>(w4), squeeze<1>(w4) * 2, h, c);
  return std::tuple(next_h, next_c,
                    std::get<0>(gru(x, w3, -w3, squeeze<1>(w3), squeeze<1>(w3) * 2, h)));
});

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

} // namespace

TEST_CASE("a branch inside a loop runs without allocating, and stops at its bound") {
  Model<collatz> model;
  Tensor<int> last;
  Tensor<int> steps;
  const long before = support::allocations_and_locks();
  model(Tensor<int>{27}, last, steps);
  CHECK(support::allocations_and_locks() - before == 0);
  CHECK(steps() == 111);
  model(Tensor<int>{0}, last, steps);
  CHECK(steps() == 200);
  CHECK(Session(collatz).run({Array::of<int>({}, {27})})[1].get<int>(0) == 111);
}

TEST_CASE("the branch that is not taken does not run") {
  Model<guarded_lookup> model;
  CHECK(model(Tensor<int>{1})() == 20);
  CHECK(model(Tensor<int>{7})() == -7);
  CHECK_THROWS_WITH(model(Tensor<int>{-4}), doctest::Contains("out of range"));
}

TEST_CASE("a body uses weights and values from outside, on every trip or none") {
  Model<matrix_power> model({{"w", Array::of<float>({2, 2}, {0, 2, 1, 0})}});
  const Tensor<float, 2> x{1, 2};
  check_close(model(x, Tensor<Index>{3}).array().view(), Array::of<float>({2}, {13, 6}).view());
  check_close(model(x, Tensor<Index>{0}).array().view(), x.array().view());
}

TEST_CASE("cells follow PyTorch's equations, with state that the caller carries") {
  Model<cells> model;
  Tensor<float, 1, 1> h{0.5};
  Tensor<float, 1, 1> c{-1};
  Tensor<float, 1, 1> from_gru;
  model(Tensor<float, 1, 1>{2}, h, c, h, c, from_gru);
  // Gate k sees (2 - 0.5 + 1 + 2) * 0.1 * k.
  const double cell = -logistic(0.9) + logistic(0.45) * std::tanh(1.35);
  CHECK(c(0, 0) == doctest::Approx(cell));
  CHECK(h(0, 0) == doctest::Approx(logistic(1.8) * std::tanh(cell)));
  const double candidate = std::tanh(0.9 + logistic(0.45) * 0.45);
  CHECK(from_gru(0, 0) == doctest::Approx((1 - logistic(0.9)) * candidate + logistic(0.9) * 0.5));
}
