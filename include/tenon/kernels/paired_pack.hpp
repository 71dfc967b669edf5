// Scales and packs the operands of a paired product.
#pragma once

#include <tenon/kernels/pack_panels.hpp>
#include <tenon/kernels/paired_spec.hpp>

namespace tenon::inline TENON_ISA::detail {

/// The power of two that, divided into a magnitude, leaves it between 4 and 8; and 0 for 0.
template <class T> struct Balance {
  simd::Batch<T> scale;
  simd::Batch<T> inverse;

  TENON_INLINE explicit Balance(simd::Batch<T> largest) {
    using Bits = simd::Raw<std::uint32_t>;
    const auto bounded = simd::at_most(simd::at_least(largest, simd::broadcast(0x1p-124F)),
                                       simd::broadcast(0x1p127F));
    const Bits bits = (__builtin_bit_cast(Bits, bounded.data) & 0x7F800000U) - (2U << 23U);
    const auto zero = simd::broadcast(T{0});
    scale = xsimd::select(largest == zero, zero,
                          simd::from_raw<T>(__builtin_bit_cast(simd::Raw<T>, bits)));
    inverse = simd::from_raw<T>(__builtin_bit_cast(simd::Raw<T>, 0x7F000000U - bits));
  }
};

/// One vector's width of a panel: its scales, its sums of pairs, and `depth` rows.
template <class T> struct PanelColumns {
  T* head;
  Index stride;
  Index depth;

  T* row(Index k) const { return head + (2 + k) * stride; }

  /// Raises each row's vector in `row_maxima` to that row's magnitudes.
  void measure_rows(T* row_maxima) const {
    for (Index k = 0; k < depth; ++k) {
      T* const maxima = row_maxima + k * simd::lanes<T>;
      simd::store(maxima, simd::at_least(simd::load(maxima), xsimd::abs(simd::load(row(k)))));
    }
  }

  /// Scales the rows by `inverses`, then balances the columns.
  void balance(const T* inverses) const {
    const auto balanced_row = [&](Index k) {
      return simd::pinned(simd::load(row(k)) * inverses[k]);
    };
    auto largest = simd::broadcast(T{0});
    for (Index k = 0; k < depth; ++k)
      largest = simd::at_least(largest, xsimd::abs(balanced_row(k)));
    const Balance<T> columns(largest);
    auto pairs = simd::broadcast(T{0});
    for (Index k = 0; k < depth; ++k) {
      const auto scaled = balanced_row(k) * columns.inverse;
      simd::store(row(k), scaled);
      if (k % paired_group == 1) pairs = simd::fma(scaled, simd::load(row(k - 1)), pairs);
    }
    simd::store(head, columns.scale);
    simd::store(head + stride, pairs);
  }
};

template <class T> void pack_paired_block(const StridedMatrix<T>& b, T* factors) {
  constexpr Index lanes = simd::lanes<T>;
  const Index depth = round_up(b.rows, paired_group);
  T* const panels = factors + round_up(b.rows, paired_chunk);
  const auto columns_at = [&](Index column) {
    const Index first = column / paired_width * paired_width;
    return PanelColumns<T>{panels + first * (2 + depth) + column - first,
                           lesser(paired_width, round_up(b.columns - first, lanes)), depth};
  };

  T row_maxima[max_paired_depth * lanes] = {};
  for (Index column = 0; column < b.columns; column += lanes) {
    const PanelColumns<T> part = columns_at(column);
    if (column % paired_width == 0) {
      pack_rows(b.part(0, column, b.rows, paired_width), part.row(0), part.stride);
      for (T* padding = part.row(b.rows); padding != part.row(depth); ++padding) *padding = 0;
    }
    part.measure_rows(row_maxima);
  }

  T inverses[max_paired_depth];
  for (Index k = 0; k < round_up(b.rows, paired_chunk); ++k) {
    const Balance<T> balance(simd::broadcast(simd::reduce_max(simd::load(row_maxima + k * lanes))));
    // With alternating signs, the pairs of operands that are all positive still sum to little.
    const T sign = k % (2 * paired_group) == 0 ? -1 : 1;
    factors[k] = sign * simd::to_raw(balance.scale)[0];
    inverses[k] = sign * simd::to_raw(balance.inverse)[0];
  }
  for (Index column = 0; column < b.columns; column += lanes) columns_at(column).balance(inverses);
}

/// Writes `spec.packed_floats()` elements.
template <class T> void pack_paired_weights(const PairedSpec& spec, const T* b, T* packed) {
  const StridedMatrix<T> matrix{b, spec.k, spec.n, spec.b_depth, spec.b_column};
  for (Index k = 0; k < spec.k; k += spec.block_depth, packed += spec.block_size(spec.block_depth))
    pack_paired_block(matrix.part(k, 0, spec.block_depth, spec.n), packed);
}

/// What undoes the scaling and the pairing of a row of `a`.
struct PairedRow {
  float scale;
  float start; ///< minus the sum of its pairs' products
};

template <class Vector, int... I>
TENON_INLINE Vector with_neighbours_swapped(Vector value,
                                            std::integer_sequence<int, I...> /*all*/) {
  return __builtin_shufflevector(value, value, (I ^ 1)...);
}

/// The lanes that start a group, and zero in the others.
template <class Vector, int... I>
TENON_INLINE Vector group_starts(Vector value, std::integer_sequence<int, I...> /*all*/) {
  constexpr int lanes = sizeof...(I);
  return __builtin_shufflevector(value, Vector{}, (I % paired_group == 0 ? I : lanes + I)...);
}

/// Writes `a` times `factors`, padded with zeros to whole chunks, and returns the largest
/// magnitude. It prefetches the elements `ahead`.
template <class T>
TENON_INLINE T weigh_row(const T* a, const T* factors, Index depth, T* to, Index ahead) {
  constexpr int lanes = simd::lanes<T>;
  auto largest = simd::broadcast(T{0});
  const auto weigh = [&](Index k, simd::Batch<T> value) TENON_INLINE_LAMBDA {
    value *= simd::load(factors + k);
    simd::store(to + k, value);
    return xsimd::abs(value);
  };
  Index k = 0;
  for (; k + paired_chunk <= depth; k += paired_chunk) {
    for (int line = 0; line < paired_chunk; line += cache_line_bytes / sizeof(T))
      simd::prefetch_to_l1(simd::address_of(a + k + line) +
                           static_cast<std::uintptr_t>(ahead) * sizeof(T));
    largest = simd::at_least(largest, simd::at_least(weigh(k, simd::load(a + k)),
                                                     weigh(k + lanes, simd::load(a + k + lanes))));
  }
  for (; k < round_up(depth, paired_chunk); k += lanes)
    largest = simd::at_least(
        largest,
        weigh(k, simd::load_first(a + lesser(k, depth), clamped<Index>(depth - k, 0, lanes))));
  return simd::reduce_max(largest);
}

/// Scales what `weigh_row` wrote.
template <class T> TENON_INLINE PairedRow balance_row(T* row, Index depth, T largest) {
  constexpr int lanes = simd::lanes<T>;
  constexpr simd::LaneList<lanes> all;
  const Balance<T> balance(simd::broadcast(largest));
  simd::Batch<T> pairs[2] = {simd::broadcast(T{0}), simd::broadcast(T{0})};
  for (T* place = row; place < row + depth; place += paired_chunk) {
    unroll<2>([&](int i) TENON_INLINE_LAMBDA {
      const auto value = simd::load(place + i * lanes) * balance.inverse;
      simd::store(place + i * lanes, value);
      const auto partners = simd::from_raw<T>(with_neighbours_swapped(simd::to_raw(value), all));
      pairs[i] = simd::fma(value, partners, pairs[i]);
    });
  }
  const auto sums = simd::from_raw<T>(group_starts(simd::to_raw(pairs[0] + pairs[1]), all));
  return {simd::to_raw(balance.scale)[0], -simd::reduce_sum(sums)};
}

} // namespace tenon::inline TENON_ISA::detail
