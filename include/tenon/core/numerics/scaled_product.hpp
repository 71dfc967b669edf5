// A product of many factors that leaves the range of double only if the whole of it does.
#pragma once

#include <cmath>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail {

/// Keeps a power of two apart, so the order of the factors changes only the rounding.
class ScaledProduct {
public:
  void multiply(double factor) {
    const double plain = scaled_ * factor;
    if (std::isnormal(plain) || !has_exponent(scaled_) || !has_exponent(factor)) {
      scaled_ = plain;
      return;
    }
    int own = 0;
    int other = 0;
    scaled_ = std::frexp(scaled_, &own) * std::frexp(factor, &other);
    exponent_ += own + other;
  }

  double value() const { return std::scalbln(scaled_, exponent_); }

private:
  static bool has_exponent(double x) { return x != 0 && std::isfinite(x); }

  double scaled_ = 1;
  long exponent_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail
