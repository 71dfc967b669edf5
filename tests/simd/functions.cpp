#include <cmath>
#include <limits>
#include <random>

#include <doctest/doctest.h>

#include <tenon/simd/functions.hpp>
#include <tenon/simd/shuffle.hpp>

using namespace tenon;
using namespace tenon::detail;

namespace {

template <Function F, class T> [[gnu::noinline]] T at(T x) {
  return simd::to_raw(apply<F>(simd::broadcast(x)))[0];
}

/// The worst error in units of the last place, over evenly spread and over tiny arguments.
template <Function F> double worst_ulp(double (*exact)(double), float low, float high) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> spread(low, high);
  double worst = 0;
  for (int i = 0; i < 200000; ++i) {
    const float x = std::ldexp(spread(random), i % 2 == 0 ? 0 : -(i % 61));
    const double expected = exact(x);
    const double ulp = std::ldexp(1.0, std::ilogb(std::abs(expected) + 0x1p-126) - 23);
    const double error = std::abs(at<F>(x) - expected) / ulp;
    if (!(error <= worst)) worst = std::isnan(error) ? 1e30 : error;
  }
  return worst;
}

double exact_sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double exact_gelu(double x) { return x / 2 * std::erfc(-x / std::sqrt(2.0)); }

} // namespace

TEST_CASE("float functions are right to a few units in the last place") {
  using F = Function;
  CHECK(worst_ulp<F::exp>(std::exp, -87, 88.7F) < 4);
  CHECK(worst_ulp<F::log>(std::log, 0, 3) < 3);
  CHECK(worst_ulp<F::log>(std::log, 0, 3e38F) < 3);
  CHECK(worst_ulp<F::expm1>(std::expm1, -30, 88.7F) < 4);
  CHECK(worst_ulp<F::log1p>(std::log1p, -1, 3) < 4);
  CHECK(worst_ulp<F::log1p>(std::log1p, 0, 3e38F) < 4);
  CHECK(worst_ulp<F::atan>(std::atan, -20, 20) < 4);
  CHECK(worst_ulp<F::tanh>(std::tanh, -12, 12) < 5);
  for (const float reach : {7.0F, 1e4F, 1e9F}) {
    CHECK(worst_ulp<F::sin>(std::sin, -reach, reach) < 3);
    CHECK(worst_ulp<F::cos>(std::cos, -reach, reach) < 3);
    CHECK(worst_ulp<F::tan>(std::tan, -reach, reach) < 5);
    CHECK(worst_ulp<F::atan>(std::atan, -reach, reach) < 3);
  }
  CHECK(worst_ulp<F::asin>(std::asin, -1, 1) < 4);
  CHECK(worst_ulp<F::acos>(std::acos, -1, 1) < 3);
  CHECK(worst_ulp<F::erf>(std::erf, -6, 6) < 4);
  CHECK(worst_ulp<F::sigmoid>(exact_sigmoid, -80, 80) < 6);
  CHECK(worst_ulp<F::softplus>([](double x) { return std::log1p(std::exp(x)); }, -80, 80) < 6);
  CHECK(worst_ulp<F::silu>([](double x) { return x * exact_sigmoid(x); }, -80, 80) < 7);
  CHECK(worst_ulp<F::gelu>(exact_gelu, -1, 20) < 8);
}

TEST_CASE("gelu's negative tail is close in absolute terms") {
  for (int i = 0; i < 2000; ++i) {
    const float x = static_cast<float>(i) / -100;
    CHECK(std::abs(at<Function::gelu>(x) - exact_gelu(x)) < 1e-7);
    const double inner = 0.7978845608028654 * (x + 0.044715 * x * x * x);
    CHECK(std::abs(at<Function::gelu_tanh>(x) - x / 2 * (1 + std::tanh(inner))) < 1e-7);
  }
}

#if !__FINITE_MATH_ONLY__
TEST_CASE_TEMPLATE("functions saturate and keep NaN", T, float, double) {
  using F = Function;
  constexpr T inf = std::numeric_limits<T>::infinity();
  constexpr T nan = std::numeric_limits<T>::quiet_NaN();
  CHECK(at<F::exp>(inf) == inf);
  CHECK(at<F::exp>(T{800}) == inf);
  CHECK(at<F::exp>(-inf) == 0);
  CHECK(at<F::exp>(T{0}) == 1);
  CHECK(at<F::exp>(T{-100}) / std::exp(-100.0) == doctest::Approx(1).epsilon(0.03));
  CHECK(at<F::log>(T{0}) == -inf);
  CHECK(at<F::log>(T{1}) == 0);
  CHECK(at<F::log>(inf) == inf);
  CHECK(at<F::log>(T(0x1p-140)) == doctest::Approx(-140 * std::log(2.0)));
  CHECK(std::isnan(at<F::log>(T{-1})));
  CHECK(at<F::expm1>(-inf) == -1);
  CHECK(at<F::expm1>(inf) == inf);
  CHECK(at<F::log1p>(T{-1}) == -inf);
  CHECK(at<F::log1p>(inf) == inf);
  CHECK(std::isnan(at<F::log1p>(T{-2})));
  CHECK(at<F::tanh>(-inf) == -1);
  CHECK(at<F::tanh>(T{30}) == 1);
  CHECK(at<F::atan>(-inf) == -std::atan(inf));
  CHECK(at<F::cos>(T{0}) == 1);
  CHECK(at<F::acos>(T{1}) == 0);
  CHECK(std::signbit(at<F::sin>(-T{0})));
  for (const T result : {at<F::sin>(inf), at<F::cos>(nan), at<F::atan>(nan), at<F::asin>(T{2}),
                         at<F::acos>(-inf), at<F::acos>(nan)})
    CHECK(std::isnan(result));
  CHECK(at<F::erf>(-inf) == -1);
  CHECK(at<F::sigmoid>(inf) == 1);
  CHECK(at<F::sigmoid>(-inf) == 0);
  CHECK(at<F::softplus>(inf) == inf);
  CHECK(at<F::softplus>(-inf) == 0);
  CHECK(at<F::gelu>(inf) == inf);
  CHECK(at<F::gelu>(T(-1e30)) == 0);
  CHECK(at<F::gelu_tanh>(T(-1e30)) == 0);
  CHECK(at<F::round>(T(2.5)) == 2);
  CHECK(at<F::floor>(T(-2.5)) == -3);
  CHECK(at<F::ceil>(T(-2.5)) == -2);
  for (const T result :
       {at<F::exp>(nan), at<F::log>(nan), at<F::tanh>(nan), at<F::erf>(nan), at<F::sigmoid>(nan),
        at<F::softplus>(nan), at<F::expm1>(nan), at<F::log1p>(nan), at<F::atan>(nan),
        at<F::gelu>(nan), at<F::relu>(nan), at<F::sign>(nan), at<F::hard_swish>(nan),
        at<F::silu>(-inf), at<F::gelu>(-inf), at<F::gelu_tanh>(-inf), at<F::hard_swish>(-inf)})
    CHECK(std::isnan(result));
}
#endif

TEST_CASE_TEMPLATE("lanes are summed, compared and transposed", T, float, double) {
  constexpr int n = simd::lanes<T>;
  T square[n][n];
  simd::Batch<T> rows[n];
  for (int r = 0; r < n; ++r) {
    for (int c = 0; c < n; ++c) square[r][c] = static_cast<T>(r * n + c);
    rows[r] = simd::load(square[r]);
  }
  CHECK(simd::reduce_sum(rows[0]) == n * (n - 1) / 2);
  CHECK(simd::reduce_max(rows[1]) == 2 * n - 1);
  simd::transpose(rows);
  for (int r = 0; r < n; ++r)
    for (int c = 0; c < n; ++c) CHECK(simd::to_raw(rows[r])[c] == square[c][r]);
}

TEST_CASE("a square root is correctly rounded, at the ends of the range too") {
  const auto root = [](float x) { return apply<Function::sqrt>(simd::broadcast(x)).get(0); };
  for (int whole = 0; whole < 2000; ++whole)
    REQUIRE(root(static_cast<float>(whole * whole)) == static_cast<float>(whole));
  CHECK(root(0x1p-148F) == 0x1p-74F);
  CHECK(std::isinf(root(std::numeric_limits<float>::infinity())));
}
