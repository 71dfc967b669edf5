// Copying a two-dimensional block between any strides.
//
// Loops: row and vector where both sides have contiguous rows; squares that are transposed in
// registers where the source has contiguous columns, or pairs that are parted or joined there;
// otherwise single elements.
#pragma once

#include <tenon/core/compiler/keep_stores.hpp>
#include <tenon/simd/lanes.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Strides are in elements. The two sides do not overlap.
struct BlockCopy {
  const std::byte* from;
  Index from_row;
  Index from_col;
  std::byte* to;
  Index to_row;
  Index to_col;
  Index rows;
  Index cols;
};

template <class T> TENON_INLINE void copy_singly(const BlockCopy block) {
  constexpr Index size = sizeof(T);
  const auto copy_one = [&](Index r, Index c) TENON_INLINE_LAMBDA {
    std::memcpy(block.to + (r * block.to_row + c * block.to_col) * size,
                block.from + (r * block.from_row + c * block.from_col) * size, size);
  };
  if (block.cols >= lesser<Index>(block.rows, 8)) {
    for (Index r = 0; r < block.rows; ++r)
#pragma GCC unroll 4
      for (Index c = 0; c < block.cols; ++c) copy_one(r, c);
  } else {
    for (Index c = 0; c < block.cols; ++c)
#pragma GCC unroll 4
      for (Index r = 0; r < block.rows; ++r) copy_one(r, c);
  }
}

/// For a destination with contiguous rows and a source with contiguous or constant ones.
template <class T, bool Fills> TENON_INLINE void copy_rows(const BlockCopy block) {
  constexpr Index size = sizeof(T);
  constexpr int width = simd_width<T>;
  for (Index r = 0; r < block.rows; ++r) {
    const std::byte* from = block.from + r * block.from_row * size;
    std::byte* to = block.to + r * block.to_row * size;
    const auto first = splat<width>(load_element<T>(from));
    for_each_vector<width>(block.cols, [&](Index c, auto count) TENON_INLINE_LAMBDA {
      store_simd(to + c * size, Fills ? first : load_simd<T, width>(from + c * size, count), count);
    });
  }
}

/// Transposes a block that is too thin for squares. Pairs, such as complex numbers and stereo
/// samples, are parted or joined two vectors at a time. At the edge those overlap.
template <class T, int... I>
TENON_INLINE void copy_thin(const BlockCopy block, std::integer_sequence<int, I...> /*lanes*/) {
  constexpr Index size = sizeof(T);
  constexpr int width = sizeof...(I);
  const auto load = [&](Index at) TENON_INLINE_LAMBDA {
    return load_simd<T, width>(block.from + at * size, Constant<width>{}).lanes;
  };
  const auto store = [&](Index at, auto lanes) TENON_INLINE_LAMBDA {
    store_simd(block.to + at * size, Simd<T, width>{lanes}, Constant<width>{});
  };
  if (block.rows == 2 && block.from_col == 2 && block.cols >= width) {
    for (Index col = 0; col < block.cols; col += width) {
      const Index c = lesser(col, block.cols - width);
      const auto a = load(2 * c);
      const auto b = load(2 * c + width);
      store(c, __builtin_shufflevector(a, b, (2 * I)...));
      store(c + block.to_row, __builtin_shufflevector(a, b, (2 * I + 1)...));
    }
  } else if (block.cols == 2 && block.to_row == 2 && block.rows >= width) {
    for (Index row = 0; row < block.rows; row += width) {
      const Index r = lesser(row, block.rows - width);
      const auto a = load(r);
      const auto b = load(r + block.from_col);
      store(2 * r, __builtin_shufflevector(a, b, (I % 2 * width + I / 2)...));
      store(2 * r + width, __builtin_shufflevector(a, b, (I % 2 * width + (I + width) / 2)...));
    }
  } else {
    copy_singly<T>(block);
  }
}

/// Transposes in squares of `N`, or smaller ones if those do not fit. At the edges they overlap.
template <class T, int N> TENON_INLINE void copy_transposed(const BlockCopy block) {
  constexpr Index size = sizeof(T);
  if (block.rows < N || block.cols < N) {
    if constexpr (N * size > 16) return copy_transposed<T, N / 2>(block);
    else return copy_thin<T>(block, simd::LaneList<simd_width<T>>{});
  }
  for (Index row = 0; row < block.rows; row += N) {
    for (Index col = 0; col < block.cols; col += N) {
      const Index r = lesser(row, block.rows - N);
      const Index c = lesser(col, block.cols - N);
      const std::byte* from = block.from + (r + c * block.from_col) * size;
      std::byte* to = block.to + (r * block.to_row + c) * size;
      simd::Raw<T, N> square[N];
      unroll<N>([&](int i) TENON_INLINE_LAMBDA {
        std::memcpy(&square[i], from + i * block.from_col * size, N * size);
      });
      simd::transpose_raw(square);
      unroll<N>([&](int i) TENON_INLINE_LAMBDA {
        std::memcpy(to + i * block.to_row * size, &square[i], N * size);
      });
    }
  }
}

enum class CopyKind : std::uint8_t { rows, fill, transposed, elements };

constexpr CopyKind copy_kind(Index from_row, Index from_col, Index to_col) {
  if (to_col != 1) return CopyKind::elements;
  if (from_col == 1) return CopyKind::rows;
  if (from_col == 0) return CopyKind::fill;
  return from_row == 1 ? CopyKind::transposed : CopyKind::elements;
}

/// `Side` is no less than the block's shorter side, which spares compiling squares that cannot fit.
template <Index Bytes, CopyKind Kind, Index Side = 16>
TENON_INLINE void copy_block(const BlockCopy block) {
  using T = Word<Bytes>;
  constexpr auto widest = static_cast<unsigned>((Bytes < 4 ? 16 : simd::register_bytes) / Bytes);
  constexpr int square = std::bit_floor(lesser<std::uint64_t>(widest, Side));
  if constexpr (Kind == CopyKind::rows || Kind == CopyKind::fill)
    copy_rows<T, Kind == CopyKind::fill>(block);
  else if constexpr (Kind == CopyKind::transposed && square * Bytes >= 16)
    copy_transposed<T, square>(block);
  else if constexpr (Kind == CopyKind::transposed && Side == 2)
    copy_thin<T>(block, simd::LaneList<simd_width<T>>{});
  else copy_singly<T>(block);
}

template <Index Bytes> void copy_block_of(const BlockCopy& block) {
  keep_stores();
  switch (copy_kind(block.from_row, block.from_col, block.to_col)) {
  case CopyKind::rows: return copy_block<Bytes, CopyKind::rows>(block);
  case CopyKind::fill: return copy_block<Bytes, CopyKind::fill>(block);
  case CopyKind::transposed: return copy_block<Bytes, CopyKind::transposed>(block);
  case CopyKind::elements: return copy_block<Bytes, CopyKind::elements>(block);
  }
}

/// For an element size, 1, 2, 4 or 8, that is known only at run time.
template <Index Smallest = 1> void copy_any_block(Index bytes, const BlockCopy& block) {
  if (bytes == 4) copy_block_of<4 * Smallest>(block);
  else if (bytes == 8) copy_block_of<8 * Smallest>(block);
  else if (bytes == 2) copy_block_of<2 * Smallest>(block);
  else copy_block_of<Smallest>(block);
}

#ifdef TENON_EXTERN_KERNELS
extern template void copy_any_block<>(Index, const BlockCopy&);
#endif

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
