// Measures the blocks of a dense weight, and zeroes the weakest.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <tenon/core/sparse_array.hpp>

namespace tenon::inline TENON_ABI::detail {

/// The shapes that are tried where none is asked for.
inline constexpr BlockShape candidate_blocks[] = {{4, 1}, {2, 1}, {1, 1}};

inline Index count_zeros(const Array& weight) {
  const ArrayView elements = weight.view();
  const Index count = elements.size();
  Index zeros = 0;
  for (Index i = 0; i < count; ++i) zeros += elements.get<double>(i) == 0 ? 1 : 0;
  return zeros;
}

inline double fraction_of_zeros(const Array& weight) {
  return static_cast<double>(count_zeros(weight)) / static_cast<double>(weight.size());
}

/// The sum of squares of each block. It is zero only if they all are, and never NaN.
inline std::vector<double> block_strengths(const Array& weight, BlockShape block) {
  const BlockGrid grid = checked_grid(weight.dtype(), weight.shape(), block);
  std::vector<double> strengths(static_cast<std::size_t>(grid.rows() * grid.columns()));
  const ArrayView elements = weight.view();
  for_each_by_blocks(grid, [&](Index number, Index output, Index input, Index tap) {
    const auto value = elements.get<double>((output * grid.inputs + input) * grid.taps + tap);
    if (value == 0) return;
    using Limits = std::numeric_limits<double>;
    strengths[static_cast<std::size_t>(number)] +=
        std::isnan(value) ? Limits::infinity() : std::max(value * value, Limits::min());
  });
  return strengths;
}

inline Index count_stored_blocks(const Array& weight, BlockShape block) {
  const std::vector<double> strengths = block_strengths(weight, block);
  return std::ranges::count_if(strengths, [](double strength) { return strength != 0; });
}

/// A copy in which that fraction of the blocks is zero.
inline Array pruned(const Array& weight, BlockShape block, double fraction) {
  const std::vector<double> strengths = block_strengths(weight, block);
  Ints order = iota(0, std::ssize(strengths));
  const Index count = std::llround(fraction * static_cast<double>(order.size()));
  std::ranges::nth_element(order, order.begin() + count, {}, [&](Index number) {
    return std::pair(strengths[static_cast<std::size_t>(number)], number);
  });
  Vec<bool> is_cut = Vec<bool>::filled(order.size(), false);
  for (const Index number : order.span().first(count)) is_cut[number] = true;

  Array result = weight.clone();
  const BlockGrid grid = BlockGrid::of(weight.shape(), block);
  for_each_by_blocks(grid, [&](Index number, Index output, Index input, Index tap) {
    if (is_cut[number]) result.set((output * grid.inputs + input) * grid.taps + tap, 0);
  });
  return result;
}

} // namespace tenon::inline TENON_ABI::detail
