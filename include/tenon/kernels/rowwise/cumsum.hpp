// Running totals. Those of floats are kept in double where a line is long, so that it loses
// nothing.
//
// Layout: dense. Loops: outer, block of the inner elements, position, and vector; or along the
// innermost axis, a few lines at once, whose additions overlap.
#pragma once

#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/rowwise/sequence_spec.hpp>
#include <tenon/simd/lane_functions.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> using RunningTotal = std::conditional_t<std::is_same_v<T, float>, double, T>;

template <int Count, class T> TENON_INLINE void total_lines(const T* x, T* y, Index length) {
  RunningTotal<T> totals[Count] = {};
  for (Index i = 0; i < length; ++i)
    unroll<Count>([&](int line) TENON_INLINE_LAMBDA {
      totals[line] += x[line * length + i];
      y[line * length + i] = static_cast<T>(totals[line]);
    });
}

/// So many totals stay in L1.
inline constexpr Index most_totalled_columns = 1024;

template <class T, class Total>
TENON_KERNEL void total_columns(const CumsumSpec& spec, const T* x, T* y, Index columns) {
  constexpr int width = simd_width<Total>;
  const Index inner = spec.inner;
  Simd<Total, width> totals[most_totalled_columns / width];
  for (Index i = 0; i < ceil_div(columns, width); ++i) totals[i] = splat<width>(Total{0});
  const auto add_rows = [&](Index first, auto rows) TENON_INLINE_LAMBDA {
    for_each_vector<width>(columns, [&](Index i, auto count) TENON_INLINE_LAMBDA {
      Simd<Total, width> total = totals[static_cast<std::size_t>(i) / width];
      unroll<decltype(rows)::value>([&](int row) TENON_INLINE_LAMBDA {
        const Index at = (first + row) * inner + i;
        total.lanes += convert_simd<Total>(load_simd<T, width>(x + at, count)).lanes;
        store_simd(y + at, convert_simd<T>(total), count);
      });
      totals[static_cast<std::size_t>(i) / width] = total;
    });
  };
  constexpr int together = 4; // rows, between which a total stays in its register
  Index row = 0;
  for (; row + together <= spec.extent; row += together) add_rows(row, Constant<together>{});
  for (; row < spec.extent; ++row) add_rows(row, Constant<1>{});
}

/// `y` may be `x`.
template <class T>
void running_totals(const CumsumSpec& spec, const T* x, T* y, const Workers& workers) {
  keep_stores();
  const Index extent = spec.extent;
  if (spec.inner == 1)
    return run_ranges(workers, spec.outer, extent, [&](Index line, Index end) {
      keep_stores();
      constexpr int together = 4;
      for (; line + together <= end; line += together)
        total_lines<together>(x + line * extent, y + line * extent, extent);
      for (; line < end; ++line) total_lines<1>(x + line * extent, y + line * extent, extent);
    });
  // Widening would take longer than moving the elements does, and so short a sum loses no more than
  // a block of a matrix product.
  constexpr Index longest_narrow_sum = 1024;
  const auto total =
      extent <= longest_narrow_sum ? total_columns<T, T> : total_columns<T, RunningTotal<T>>;
  const Index blocks = ceil_div(spec.inner, most_totalled_columns);
  run_ranges(workers, spec.outer * blocks, extent * spec.inner / blocks, [&](Index i, Index end) {
    keep_stores();
    for (; i < end; ++i) {
      const Index first = i % blocks * most_totalled_columns;
      const Index start = i / blocks * extent * spec.inner + first;
      total(spec, x + start, y + start, lesser(most_totalled_columns, spec.inner - first));
    }
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template void running_totals(const CumsumSpec&, const float*, float*, const Workers&);
extern template void running_totals(const CumsumSpec&, const double*, double*, const Workers&);
extern template void running_totals(const CumsumSpec&, const std::uint32_t*, std::uint32_t*,
                                    const Workers&);
extern template void running_totals(const CumsumSpec&, const std::uint64_t*, std::uint64_t*,
                                    const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
