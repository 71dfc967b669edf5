// Copies a matrix with any strides into panels, whose layout panels.hpp describes.
//
// Contiguous rows are copied a band at a time across all the panels. Contiguous columns are
// transposed in squares of one vector a side, panel by panel. Anything else goes element by
// element.
#pragma once

#include <tenon/core/compiler/keep_stores.hpp>
#include <tenon/core/compiler/unroll.hpp>
#include <tenon/kernels/gemm/panels.hpp>
#include <tenon/simd/shuffle.hpp>
#include <tenon/simd/tile.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T> struct StridedMatrix {
  const T* data = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index row_stride = 0;
  Index column_stride = 0;

  StridedMatrix part(Index row, Index column, Index row_count, Index column_count) const {
    return {data + row * row_stride + column * column_stride, lesser(row_count, rows - row),
            lesser(column_count, columns - column), row_stride, column_stride};
  }
};

/// How many rows are packed together: a cache line of floats down each column.
inline constexpr Index pack_band = 16;

template <class T>
TENON_INLINE void pack_contiguous_rows(const StridedMatrix<T>& from, T* to, Index to_stride) {
  constexpr Index lanes = simd::lanes<T>;
  const auto ahead = static_cast<std::uintptr_t>(pack_band * from.row_stride) * sizeof(T);
  for (Index row = 0; row < from.rows; ++row) {
    const T* const source = from.data + row * from.row_stride;
    for (Index column = 0; column < from.columns; column += lanes) {
      const Index count = lesser(lanes, from.columns - column);
      simd::prefetch_to_l2(simd::address_of(source + column) + ahead);
      simd::store(to + row * to_stride + column, simd::load_up_to(source + column, count));
    }
  }
}

/// Where successive packed rows go: `step` apart, in groups of `period` that are `group_step`
/// apart.
template <class T> struct RowCursor {
  T* at = nullptr;
  Index step = 0;
  Index period = 0; ///< zero for one group
  Index group_step = 0;
  Index done = 0;

  TENON_INLINE T* next() {
    T* const row = at;
    const bool ends_group = ++done == period;
    at += ends_group ? group_step - (period - 1) * step : step;
    done = ends_group ? 0 : done;
    return row;
  }
};

/// Transposes at most a vector's worth of rows and of columns, and prefetches `ahead` elements on.
template <class T>
TENON_INLINE void pack_square(const StridedMatrix<T>& from, RowCursor<T>& to, Index ahead) {
  constexpr int lanes = simd::lanes<T>;
  simd::Batch<T> square[lanes];
  const T* column = from.data;
  TENON_UNROLLED
  for (int i = 0; i < lanes; ++i) {
    square[i] = simd::broadcast(T{0});
    if (i >= from.columns) continue;
    simd::prefetch_to_l2(simd::address_of(column) + static_cast<std::uintptr_t>(ahead) * sizeof(T));
    square[i] = simd::load_up_to(column, from.rows);
    column += i + 1 < from.columns ? from.column_stride : 0;
  }
  simd::transpose<T>(square);
  TENON_UNROLLED
  for (int i = 0; i < lanes; ++i)
    if (i < from.rows) simd::store(to.next(), square[i]);
}

template <class T>
void pack_contiguous_columns(const StridedMatrix<T>& from, RowCursor<T> start, Index ahead) {
  keep_stores();
  constexpr int lanes = simd::lanes<T>;
  for (Index column = 0; column < from.columns; column += lanes, start.at += lanes) {
    RowCursor<T> to = start;
    for (Index row = 0; row < from.rows; row += lanes) {
      const StridedMatrix<T> part = from.part(row, column, lanes, lanes);
      if (part.rows == lanes && part.columns == lanes) {
        pack_square<T>({part.data, lanes, lanes, 1, part.column_stride}, to, ahead);
      } else if (part.rows == 1 && part.columns == lanes) {
        T* const last = to.next();
        TENON_UNROLLED
        for (int i = 0; i < lanes; ++i) last[i] = part.data[i * part.column_stride];
      } else {
        pack_square(part, to, ahead);
      }
    }
  }
}

/// Works a few rows at a time, so that both sides stay in L1.
template <class T>
TENON_INLINE void pack_elements(const StridedMatrix<T>& from, T* to, Index to_stride) {
  const Index padded = round_up(from.columns, simd::lanes<T>);
  for (Index first = 0; first < from.rows; first += pack_band) {
    const Index last = lesser(first + pack_band, from.rows);
    for (Index column = 0; column < from.columns; ++column)
      for (Index row = first; row < last; ++row)
        to[row * to_stride + column] =
            from.data[row * from.row_stride + column * from.column_stride];
    for (Index row = first; row < last; ++row)
      for (Index column = from.columns; column < padded; ++column) to[row * to_stride + column] = 0;
  }
}

/// Makes each row contiguous, and pads it with zeros to whole vectors.
template <class T> void pack_rows(StridedMatrix<T> from, T* to, Index to_stride) {
  keep_stores();
  if (from.column_stride == 1) pack_contiguous_rows(from, to, to_stride);
  else if (from.row_stride == 1)
    pack_contiguous_columns<T>(from, {to, to_stride}, simd::lanes<T> * from.column_stride);
  else pack_elements(from, to, to_stride);
}

/// Fills `from.rows` rows, from `first_row` on, of panels that are `depth` rows deep.
template <class T>
void pack_panels(const StridedMatrix<T>& from, Index width, T* to, Index depth,
                 Index first_row = 0) {
  keep_stores();
  // Contiguous rows are taken a few at a time, so that they are read as long streams.
  const Index band = from.column_stride == 1 ? pack_band : from.rows;
  for (Index row = 0; row < from.rows; row += band) {
    for (Index column = 0; column < from.columns; column += width) {
      const StridedMatrix<T> panel = from.part(row, column, band, width);
      const Index stride = round_up(panel.columns, simd::lanes<T>);
      pack_rows(panel, to + column * depth + (first_row + row) * stride, stride);
    }
  }
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
