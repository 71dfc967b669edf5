// A copy between any strides, cut into tiles.
#pragma once

#include <tenon/kernels/common/ranges.hpp>
#include <tenon/kernels/common/walk.hpp>
#include <tenon/simd/machine.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

struct CopySpec {
  Index element_bytes = 0;
  Index tiles = 0;
  Walk<2, max_rank> walk; ///< operand 0 is the destination
};

/// Elements are of 1, 2, 4 or 8 bytes. Strides are in elements; those of the source may be 0.
constexpr CopySpec copy_spec(Index element_bytes, IntSpan shape, IntSpan from_strides,
                             IntSpan to_strides) {
  CopySpec spec{.element_bytes = element_bytes, .walk = {}};
  if (shape.contains(0)) return spec;
  arrange(spec.walk, shape, {to_strides, from_strides}, 0);
  // Transposing is quickest a cache line of the source at a time, along the destination's rows.
  const Index line = cache_line_bytes / element_bytes;
  const Index rows = spec.walk.is_transposed(1) ? lesser(line, spec.walk.row().extent) : 1;
  spec.walk.cut(elements_per_task, elements_per_task / rows / line * line);
  spec.tiles = spec.walk.count_tiles(false);
  return spec;
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
