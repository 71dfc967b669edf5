// Seeded arrays, and their comparison within a tolerance.
#pragma once

#include <cmath>
#include <random>

#include <doctest/doctest.h>

#include <tenon/core/array.hpp>

namespace support {

/// Floats in [-1, 1); integers in 0..3.
inline tenon::Array random_array(tenon::DType dtype, tenon::IntSpan shape, unsigned seed) {
  std::mt19937 random(seed);
  tenon::Array array(dtype, shape);
  for (tenon::Index i = 0; i < array.size(); ++i) {
    const double unit = static_cast<double>(random() % 65536) / 65536;
    array.set(i, is_floating(dtype) ? 2 * unit - 1 : std::floor(4 * unit));
  }
  return array;
}

/// Within `tolerance` of the largest finite expected magnitude. `Expectation` judges each element
/// by itself.
inline void check_close(tenon::ArrayView actual, tenon::ArrayView expected,
                        double tolerance = 1e-5) {
  REQUIRE(tenon::detail::describe(actual.dtype, actual.shape) ==
          tenon::detail::describe(expected.dtype, expected.shape));
  double largest = 0;
  for (tenon::Index i = 0; i < expected.size(); ++i)
    if (std::isfinite(expected.get<double>(i)))
      largest = std::fmax(largest, std::fabs(expected.get<double>(i)));
  for (tenon::Index i = 0; i < expected.size(); ++i) {
    const auto got = actual.get<double>(i);
    const auto wanted = expected.get<double>(i);
    if (got == wanted || (std::isnan(got) && std::isnan(wanted)) ||
        std::fabs(got - wanted) <= tolerance * largest)
      continue;
    FAIL("element ", i, " is ", got, " but should be ", wanted);
  }
}

} // namespace support
