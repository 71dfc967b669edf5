// Running totals, and the best of each row.
#pragma once

#include <tenon/core/numerics/ranking.hpp>
#include <tenon/kernels/common/spec.hpp>
#include <tenon/simd/machine.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Both operands are [outer, extent, inner].
struct CumsumSpec {
  Index outer = 0;
  Index extent = 0;
  Index inner = 0;
  DType type = DType::f32; ///< float32, float64, uint32 or uint64; signed integers wrap alike
};

struct TopKSpec {
  static constexpr Index few = 16; ///< so many are quickest to keep in order all along

  Index rows = 0;
  Index length = 0;
  Index count = 0; ///< at least 1
  bool largest = true;
  DType type = DType::f32; ///< float32, float64, int64 or uint64

  /// Sorting takes a pass for each byte, and beats a heap that would hold much of the row.
  constexpr bool sorts_all() const {
    constexpr Index passes_to_equal_heap = 64; // of the whole row; see bench/operators.py
    return count > few && passes_to_equal_heap * count > size_of(type) * length;
  }
  constexpr Index scratch_bytes() const {
    return (sorts_all() ? 2 * length : count) * Index{sizeof(Ranked)};
  }
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
