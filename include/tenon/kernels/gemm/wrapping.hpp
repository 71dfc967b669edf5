// Products of 32-bit and 64-bit integers. They wrap around, so signed ones are the same as
// unsigned.
//
// Layout: as in `GemmSpec`, without packed weights or an epilogue. Loops: matrix and block of rows,
// block of the depth, panel of two vectors (packed on the stack), tile of rows, and depth. Thin
// products are dot products.
#pragma once

#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/gemm/spec.hpp>
#include <tenon/kernels/movement/copy_block.hpp>
#include <tenon/simd/fold.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> struct WrappingProduct {
  static constexpr int lanes = simd_width<T>;
  static constexpr Index panel_width = 2 * lanes;
  static constexpr Index block_depth = 128; // so that a panel is at most half of L1
  static constexpr Index block_rows = 128;  // which repay packing it
  static constexpr int tile_rows = 4;
  using Lanes = typename Simd<T, lanes>::Lanes;

  const GemmSpec& spec;
  ProductOperands<T> operands;

  /// Adds to `columns` of the output, or with `starts`, sets them.
  template <int Rows>
  TENON_INLINE void tile(const T* a, const Lanes* panel, Index depth, T* out, Index columns,
                         bool starts) const {
    const Index a_row = spec.a_row;
    const Index a_depth = spec.a_depth;
    Lanes sums[Rows][2] = {};
    for (Index k = 0; k < depth; ++k)
      unroll<Rows>([&](int row) TENON_INLINE_LAMBDA {
        const Lanes factor = splat<lanes>(load_element<T>(a + row * a_row + k * a_depth)).lanes;
        sums[row][0] += factor * panel[2 * k];
        sums[row][1] += factor * panel[2 * k + 1];
      });
    unroll<Rows>([&](int row) TENON_INLINE_LAMBDA {
      for_each_vector<lanes>(columns, [&](Index i, auto count) TENON_INLINE_LAMBDA {
        T* const place = out + row * spec.out_row + i;
        Lanes total = i == 0 ? sums[row][0] : sums[row][1];
        if (!starts) total += load_simd<T, lanes>(place, count).lanes;
        store_simd(place, Simd<T, lanes>{total}, count);
      });
    });
  }

  TENON_KERNEL void tiles(IndexRange rows) const {
    Lanes panel[2 * block_depth];
    for (Index k = 0; k == 0 || k < spec.k; k += block_depth) {
      const Index depth = lesser(block_depth, spec.k - k);
      for (Index column = 0; column < spec.n; column += panel_width) {
        const Index columns = lesser(panel_width, spec.n - column);
        if (columns < panel_width) std::memset(panel, 0, sizeof(panel));
        copy_any_block(sizeof(T), {reinterpret_cast<const std::byte*>(
                                       operands.b + k * spec.b_depth + column * spec.b_column),
                                   spec.b_depth, spec.b_column, reinterpret_cast<std::byte*>(panel),
                                   panel_width, 1, depth, columns});
        for (Index row = rows.first; row < rows.last;) {
          const T* const a = operands.a + row * spec.a_row + k * spec.a_depth;
          T* const out = operands.out + row * spec.out_row + column;
          const bool is_whole = row + tile_rows <= rows.last;
          if (is_whole) tile<tile_rows>(a, panel, depth, out, columns, k == 0);
          else tile<1>(a, panel, depth, out, columns, k == 0);
          row += is_whole ? tile_rows : 1;
        }
      }
    }
  }

  TENON_KERNEL void dots(IndexRange rows) const {
    constexpr Reducer<Reduction::sum> add;
    for (Index row = rows.first; row < rows.last; ++row) {
      for (Index column = 0; column < spec.n; ++column) {
        const T* const a = operands.a + row * spec.a_row;
        const T* const b = operands.b + column * spec.b_column;
        const auto term = [&](Index k, auto count) TENON_INLINE_LAMBDA {
          return Simd<T, lanes>{load_simd<T, lanes>(a + k, count).lanes *
                                load_simd<T, lanes>(b + k, count).lanes};
        };
        operands.out[row * spec.out_row + column] =
            simd::fold_lanes(fold_row<lanes>(spec.k, T{0}, add, term), add);
      }
    }
  }
};

/// Of the spec's choices it reads only `method`.
template <class T>
void gemm_wrapping(const GemmSpec& spec, const ProductOperands<T>& operands,
                   const Workers& workers) {
  keep_stores();
  constexpr Index block = WrappingProduct<T>::block_rows;
  const Index work = spec.k * ceil_div(spec.n, simd_width<T>);
  run_ranges(workers, spec.batch_count() * spec.m, work, [&](Index begin, Index end) {
    keep_stores();
    for_each_item({begin, end}, spec.m, [&](Index item, IndexRange rows) TENON_INLINE_LAMBDA {
      const WrappingProduct<T> product{spec, batch_item(spec, operands, item)};
      if (spec.method == GemmMethod::dots) return product.dots(rows);
      for (Index first = rows.first; first < rows.last; first += block)
        product.tiles({first, lesser(first + block, rows.last)});
    });
  });
}

#ifdef TENON_EXTERN_KERNELS
extern template void gemm_wrapping(const GemmSpec&, const ProductOperands<std::uint32_t>&,
                                   const Workers&);
extern template void gemm_wrapping(const GemmSpec&, const ProductOperands<std::uint64_t>&,
                                   const Workers&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
