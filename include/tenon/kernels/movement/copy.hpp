// The copy kernel: transposes, slices, broadcasts and fills are all copies between strides.
//
// Layout: any strides. Loops: tiles of the two innermost axes, in the order of the destination, and
// then those of copy_block.hpp.
#pragma once

#include <tenon/kernels/movement/copy_block.hpp>
#include <tenon/kernels/movement/copy_spec.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class Holder>
TENON_INLINE void copy_tiles(Holder holder, const void* from, void* to, Index begin, Index end) {
  const CopySpec& spec = holder.value;
  const auto& row = spec.walk.row();
  const auto& col = spec.walk.col();
  for (Index number = begin; number < end; ++number) {
    const auto tile = locate_tile(holder, number);
    const BlockCopy block{.from = static_cast<const std::byte*>(from) +
                                  tile.offset[1] * spec.element_bytes,
                          .from_row = row.stride[1],
                          .from_col = col.stride[1],
                          .to = static_cast<std::byte*>(to) + tile.offset[0] * spec.element_bytes,
                          .to_row = row.stride[0],
                          .to_col = col.stride[0],
                          .rows = tile.rows,
                          .cols = tile.cols};
    if constexpr (is_fixed<Holder>) {
      constexpr auto rows = Holder::value.walk.row();
      constexpr auto cols = Holder::value.walk.col();
      constexpr CopyKind kind = copy_kind(rows.stride[1], cols.stride[1], cols.stride[0]);
      copy_block<Holder::value.element_bytes, kind, lesser(rows.step, cols.step)>(block);
    } else {
      copy_any_block(spec.element_bytes, block);
    }
  }
}

/// `from` and `to` do not overlap, unless they are the very same elements.
template <class Holder>
inline void copy(Holder holder, const void* from, void* to, const Workers& workers) {
  const CopySpec& spec = holder.value;
  if (from == to) return;
  if constexpr (SharesCode<Holder>) copy(Given{spec}, from, to, workers);
  else if (spec.tiles <= 1) copy_tiles(holder, from, to, 0, spec.tiles);
  else
    run_ranges(workers, spec.tiles, spec.walk.row().step * spec.walk.col().step,
               [&](Index begin, Index end) {
                 keep_stores();
                 copy_tiles(holder, from, to, begin, end);
               });
  keep_stores();
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
