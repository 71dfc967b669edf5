// Shared by the tests of products, convolutions and pooling.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <doctest/doctest.h>

#include <support/dice.hpp>
#include <tenon/core/buffer.hpp>
#include <tenon/core/workers.hpp>
#include <tenon/kernels/common/epilogue.hpp>

namespace product_support {

using tenon::Index;
using tenon::detail::Epilogue;
using tenon::detail::Function;

class Dice : public support::Dice {
public:
  using support::Dice::Dice;

  template <class T> std::vector<T> values(Index count) {
    std::vector<T> result(static_cast<std::size_t>(count));
    for (T& value : result) value = static_cast<T>(between(-1000, 1000)) / 1000;
    return result;
  }

  Epilogue epilogue() {
    using enum Function;
    return {one_in(2), one_in(2), pick({none, none, relu, clip, tanh, silu, gelu, hard_swish}),
            -0.5, 1.5};
  }
};

inline double activated(const Epilogue& epilogue, double x) {
  switch (epilogue.activation) {
  case Function::relu: return std::max(x, 0.0);
  case Function::clip: return std::clamp(x, epilogue.low, epilogue.high);
  case Function::tanh: return std::tanh(x);
  case Function::silu: return x / (1 + std::exp(-x));
  case Function::gelu: return x * (1 + std::erf(x / std::sqrt(2.0))) / 2;
  case Function::hard_swish: return x * std::clamp(x + 3, 0.0, 6.0) / 6;
  default: return x;
  }
}

/// Runs tasks last to first on pretended threads, whose scratch starts as NaN and is guarded.
class PretendWorkers {
public:
  PretendWorkers(Index threads, Index scratch_bytes)
      : bytes_(scratch_bytes), memory_(threads * (scratch_bytes + guard)) {
    runner_.threads = static_cast<int>(threads);
    runner_.run = [](tenon::detail::TaskRunner& self, Index count,
                     tenon::detail::TaskRunner::Task task, const void* closure) {
      for (Index i = count - 1; i >= 0; --i) task(closure, i, static_cast<int>(i % self.threads));
    };
    std::fill_n(memory_.data(), memory_.size(), filler);
  }

  tenon::detail::Workers workers() {
    return {runner_.threads > 1 ? &runner_ : nullptr, memory_.data(), bytes_ + guard};
  }

  bool stayed_in_scratch() const {
    for (Index worker = 0; worker < runner_.threads; ++worker) {
      const std::byte* const after = memory_.data() + worker * (bytes_ + guard) + bytes_;
      if (std::count(after, after + guard, filler) != guard) return false;
    }
    return true;
  }

private:
  static constexpr Index guard = 1024;
  static constexpr std::byte filler{0xFF};

  Index bytes_;
  tenon::detail::Buffer memory_;
  tenon::detail::TaskRunner runner_;
};

/// How many elements are further than `roundings` roundings of 1 from what is expected.
template <class T>
Index count_wrong(const std::vector<T>& actual, const std::vector<T>& expected, double roundings) {
  Index wrong = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const bool same =
        actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]));
    if (!same &&
        !(std::abs(actual[i] - expected[i]) <= roundings * std::numeric_limits<T>::epsilon()))
      ++wrong;
  }
  return wrong;
}

} // namespace product_support
