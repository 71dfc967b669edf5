#include <support/arrays.hpp>

#include <tenon/tenon.hpp>

#include "counting.hpp"

using namespace tenon;

namespace {

constexpr Index length = 134; // twice a prime, which takes Bluestein's method

constexpr auto halved = graph(
    [](Graph& g) { return cumsum<0>(irfft<length>(rfft(input<float, length>(g, "x")) * 0.5F)); });

} // namespace

TEST_CASE("a declared model transforms a signal and back, with no allocation or lock") {
  Model<halved> model;
  Tensor<float, length> x;
  Tensor<float, length> y;
  for (Index i = 0; i < length; ++i) x(i) = static_cast<float>(2 * i);
  const long before = support::allocations_and_locks();
  model(x, y);
  const long after = support::allocations_and_locks();
  CHECK(after == before);
  for (Index i = 0; i < length; ++i)
    CHECK(y(i) == doctest::Approx(i * (i + 1) / 2.0).epsilon(1e-3));
}
