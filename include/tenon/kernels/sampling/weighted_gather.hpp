// Weighted sums of slices.
//
// Layout: see `WeightedGatherSpec`. Loops: outer, result, middle, a few vectors of the inner
// elements, and tap. Along the innermost axis, blocks of rows are transposed first and last.
#pragma once

#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/movement/copy_block.hpp>
#include <tenon/kernels/movement/indexed.hpp>
#include <tenon/kernels/sampling/spec.hpp>
#include <tenon/simd/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> struct WeightedGatherOperands {
  const T* x;
  const Index* indices;
  const T* weights;
  T* y;
};

/// The taps of one result, over an axis whose slices are `axis.stride` apart.
template <class T> struct ResultTaps {
  const Index* indices;
  const T* weights;
  Index count;
  Index step;
  IndexedAxis axis;

  /// Calls `body(offset, weight)` for each. False if an index is out of range.
  template <class Body> TENON_INLINE bool each(const Body& body) const {
    for (Index tap = 0, at = 0; tap < count; ++tap, at += step) {
      Index offset = 0;
      if (!select_along(axis, indices[at], offset)) return false;
      body(offset, weights[at]);
    }
    return true;
  }

  /// Only the last of the vectors may have fewer `lanes` than all.
  template <int Vectors> TENON_INLINE bool sum_vectors(const T* x, T* y, Index lanes) const {
    constexpr Index all = simd::lanes<T>;
    simd::Batch<T> sums[Vectors];
    unroll<Vectors>([&](int i) TENON_INLINE_LAMBDA { sums[i] = simd::broadcast(T{0}); });
    const bool is_valid = each([&](Index offset, T weight) TENON_INLINE_LAMBDA {
      unroll<Vectors>([&](int i) TENON_INLINE_LAMBDA {
        const auto read = simd::load_up_to(x + offset + i * all, i + 1 < Vectors ? all : lanes);
        sums[i] = simd::fma_scalar(weight, read, sums[i]);
      });
    });
    unroll<Vectors>([&](int i) TENON_INLINE_LAMBDA {
      simd::store_up_to(y + i * all, sums[i], i + 1 < Vectors ? all : lanes);
    });
    return is_valid;
  }

  TENON_INLINE bool sum_run(const T* x, T* y, Index length) const {
    constexpr Index all = simd::lanes<T>;
    if (length == 1) {
      // Very many taps may go into one element, as when a long signal is shrunk.
      double sum = 0;
      const bool is_valid = each([&](Index offset, T weight) TENON_INLINE_LAMBDA {
        sum += static_cast<double>(x[offset] * weight);
      });
      *y = static_cast<T>(sum);
      return is_valid;
    }
    if (length < all) return sum_vectors<1>(x, y, length);
    Index done = 0;
    for (; done + 4 * all <= length; done += 4 * all)
      if (!sum_vectors<4>(x + done, y + done, all)) return false;
    for (; done < length; done += all) {
      const Index first = lesser(done, length - all);
      if (!sum_vectors<1>(x + first, y + first, all)) return false;
    }
    return true;
  }
};

/// Computes the results in `range`, which are counted through all the outer positions.
template <class T>
TENON_KERNEL bool gather_weighted_range(const WeightedGatherSpec& given,
                                        const WeightedGatherOperands<T>& operands,
                                        IndexRange range) {
  const WeightedGatherSpec spec = given;
  const auto [x, indices, weights, y] = operands;
  for (Index outer = range.first / spec.results; outer * spec.results < range.last; ++outer) {
    const Index base = outer * spec.results;
    const Index end = lesser(range.last - base, spec.results);
    for (Index i = greater_of<Index>(range.first - base, 0); i < end; ++i) {
      const ResultTaps<T> taps{
          indices + i, weights + i, spec.taps, spec.results, {spec.extent, spec.x.axis}};
      for (Index middle = 0; middle < spec.middle; ++middle)
        if (!taps.sum_run(x + outer * spec.x.outer + middle * spec.x.middle,
                          y + outer * spec.y.outer + i * spec.y.axis + middle * spec.y.middle,
                          spec.inner))
          return false;
    }
  }
  return true;
}

template <class T>
bool gather_weighted_across(const WeightedGatherSpec& spec,
                            const WeightedGatherOperands<T>& operands, IndexRange rows,
                            std::byte* scratch) {
  const Index count = rows.size();
  T* const x = reinterpret_cast<T*>(scratch);
  T* const y = x + count * spec.extent;
  copy_any_block(sizeof(T),
                 {reinterpret_cast<const std::byte*>(operands.x + rows.first * spec.x.outer), 1,
                  spec.x.outer, scratch, count, 1, spec.extent, count});
  WeightedGatherSpec across = spec;
  across.inner = count;
  across.x = across.y = {.axis = count};
  if (!gather_weighted_range<T>(across, {x, operands.indices, operands.weights, y},
                                {0, spec.results}))
    return false;
  copy_any_block(sizeof(T), {reinterpret_cast<const std::byte*>(y), 1, count,
                             reinterpret_cast<std::byte*>(operands.y + rows.first * spec.y.outer),
                             spec.y.outer, 1, count, spec.results});
  return true;
}

/// Each worker needs `scratch_bytes()`.
template <class T>
[[nodiscard]] Status gather_weighted(const WeightedGatherSpec& spec,
                                     const WeightedGatherOperands<T>& operands,
                                     const Workers& workers) {
  keep_stores();
  SharedStatus status;
  const Index rows = spec.transposed_rows();
  if (rows == 0)
    run_ranges(workers, spec.outer * spec.results, spec.middle * spec.inner * spec.taps,
               [&](Index begin, Index end) {
                 if (!gather_weighted_range(spec, operands, {begin, end}))
                   status.report(Status::index_out_of_range);
               });
  else
    run_ranges(workers, ceil_div(spec.outer, rows), rows * spec.results * spec.taps,
               [&](Index begin, Index end, std::byte* scratch) {
                 keep_stores();
                 for (Index first = begin * rows; first < end * rows; first += rows)
                   if (!gather_weighted_across(spec, operands,
                                               {first, lesser(first + rows, spec.outer)}, scratch))
                     status.report(Status::index_out_of_range);
               });
  return status.get();
}

#ifdef TENON_EXTERN_KERNELS
extern template Status gather_weighted(const WeightedGatherSpec&,
                                       const WeightedGatherOperands<float>&, const Workers&);
extern template Status gather_weighted(const WeightedGatherSpec&,
                                       const WeightedGatherOperands<double>&, const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
