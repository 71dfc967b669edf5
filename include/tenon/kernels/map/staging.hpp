// Where the map kernel finds each operand of a tile: in place, or in a dense copy.
#pragma once

#include <tenon/kernels/map/spec.hpp>
#include <tenon/kernels/movement/copy_block.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Rows of contiguous elements, `pitch` bytes apart.
template <class Byte> struct RowsOf {
  Byte* data;
  Index pitch;

  TENON_INLINE Byte* row(Index r) const { return data + r * pitch; }
};
using SourceRows = RowsOf<const std::byte>;
using TargetRows = RowsOf<std::byte>;

/// Operand numbers are `Constant`s if the spec is fixed. `slots` is the spec's slot space.
template <class Holder> class MapStaging {
public:
  TENON_INLINE MapStaging(Holder holder, const void* const* inputs, std::byte* slots)
      : holder_(holder), slots_(slots) {
    for_each_operand(holder, [&](int k) TENON_INLINE_LAMBDA {
      inputs_[k] = k == 0 ? nullptr : static_cast<const std::byte*>(inputs[k - 1]);
      staged_[k] = {};
    });
  }

  TENON_INLINE std::byte* slot(int number) const { return slots_ + number * spec().slot_bytes; }

  template <class Operand> TENON_INLINE SourceRows source(Operand k, const MapTile& tile) {
    const Index size = size_of(spec().operand_types[k]);
    const std::byte* from = inputs_[k] + tile.offset[k] * size;
    if (!is_staged(k)) return {from, row_stride(k) * size};

    // A broadcast operand's tile is often the one that is already there.
    std::byte* to = slot(spec().operand_slots[k]);
    Staged& last = staged_[k];
    if (last.from != from || last.rows != tile.rows || last.cols != tile.cols) {
      move(k, {from, row_stride(k), col_stride(k), to, tile.cols, 1, tile.rows, tile.cols});
      last = {from, tile.rows, tile.cols};
    }
    return {to, tile.cols * size};
  }

  /// Where to compute the output's tile. `flush` must follow.
  TENON_INLINE TargetRows target(void* output, const MapTile& tile) const {
    const Index size = size_of(spec().operand_types[0]);
    if (is_staged(0)) return {slot(spec().operand_slots[0]), tile.cols * size};
    return {static_cast<std::byte*>(output) + tile.offset[0] * size, row_stride(0) * size};
  }

  TENON_INLINE void flush(void* output, const MapTile& tile) const {
    if (!is_staged(0)) return;
    const Index size = size_of(spec().operand_types[0]);
    move(Constant<0>{}, {slot(spec().operand_slots[0]), tile.cols, 1,
                         static_cast<std::byte*>(output) + tile.offset[0] * size, row_stride(0),
                         col_stride(0), tile.rows, tile.cols});
  }

private:
  struct Staged {
    const std::byte* from;
    Index rows;
    Index cols;
  };

  TENON_INLINE const MapSpec& spec() const { return holder_.value; }
  TENON_INLINE bool is_staged(int k) const { return spec().operand_slots[k] != no_slot; }
  TENON_INLINE Index row_stride(int k) const { return spec().walk.row().stride[k]; }
  TENON_INLINE Index col_stride(int k) const { return spec().walk.col().stride[k]; }

  template <class Operand>
  TENON_INLINE void move([[maybe_unused]] Operand k, [[maybe_unused]] const BlockCopy block) const {
    if constexpr (!is_fixed<Holder>) {
      copy_any_block(size_of(spec().operand_types[k]), block);
    } else if constexpr (Holder::value.operand_slots[Operand::value] != no_slot) {
      constexpr int number = Operand::value;
      constexpr auto row = Holder::value.walk.row();
      constexpr auto col = Holder::value.walk.col();
      constexpr CopyKind kind = number == 0 ? copy_kind(0, 1, col.stride[0])
                                            : copy_kind(row.stride[number], col.stride[number], 1);
      constexpr Index size = size_of(Holder::value.operand_types[number]);
      copy_block<size, kind, lesser(row.step, col.step)>(block);
    }
  }

  Holder holder_;
  std::byte* slots_;
  const std::byte* inputs_[max_map_operands];
  Staged staged_[max_map_operands];
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
