// Computes by the direct method the tiles that Winograd's is refused for.
//
// Layout: their inputs are staged as [tile][line][pixel][channel]. Loops: block of channels, some
// taps, panel, register tile.
#pragma once

#include <tenon/kernels/conv/routines.hpp>
#include <tenon/kernels/conv/winograd/square.hpp>
#include <tenon/kernels/conv/winograd/weights.hpp>
#include <tenon/simd/runs.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

/// Applies the activation that is not done in registers to `columns` of one tile.
template <class T>
TENON_INLINE void activate_tile(const ConvSpec& spec, ActivationPass<T> activate, T* out,
                                const WinogradPlace& place, IndexRange columns) {
  if (activate == nullptr) return;
  const auto& [depth, height, width] = spec.window;
  out += place.image * spec.out_batch_step + place.x * width.out_step + columns.first;
  for (Index y = place.y; y < place.y + place.lines; ++y)
    activate(out + y * height.out_step, place.pixels, width.out_step, columns.size());
}

/// Gathers tiles for some panels of one group, until they have rows enough to be worth a pass over
/// the taps.
template <class T> class DirectTiles {
public:
  DirectTiles(const ConvSpec& spec, const TileRoutines<T>& routines,
              const ProductOperands<T>& operands, IndexRange columns, T* staged)
      : spec_(spec), routines_(routines), operands_(operands), columns_(columns), staged_(staged),
        side_(spec.winograd_tile + 2), pixel_(round_up(spec.in_channels, simd::lanes<T>)) {}

  template <int Side>
  TENON_KERNEL void add(const PixelSquare<T, Side>& square, const WinogradPlace& place) {
    T* to = staged_ + count_ * Side * Side * pixel_;
    for (int i = 0; i < Side * Side; ++i, to += pixel_) {
      simd::store(to + pixel_ - simd::lanes<T>, simd::broadcast(T{0}));
      copy_run(square.pixel(i / Side, i % Side), to, spec_.in_channels);
    }
    places_[count_++] = place;
    if (count_ * (Side - 2) * (Side - 2) == direct_tile_rows) finish();
  }

  TENON_KERNEL void finish() {
    if (count_ == 0) return;
    multiply(list_rows());
    for (Index i = 0; i < count_; ++i)
      activate_tile(spec_, routines_.activate, operands_.out, places_[i], columns_);
    count_ = 0;
  }

private:
  RowTable list_rows() const {
    keep_stores();
    const auto& [depth, height, width] = spec_.window;
    RowOffsets rows[direct_tile_rows];
    Index count = 0;
    for (Index i = 0; i < count_; ++i) {
      const WinogradPlace& place = places_[i];
      for (Index y = place.y; y < place.y + place.lines; ++y)
        for (Index x = place.x; x < place.x + place.pixels; ++x)
          rows[count++] = {((i * side_ + y - place.y) * side_ + x - place.x) * pixel_,
                           place.image * spec_.out_batch_step + y * height.out_step +
                               x * width.out_step,
                           place.image * spec_.residual_batch_step + y * height.residual_step +
                               x * width.residual_step};
    }
    return {count, [&](Index row) { return rows[row]; }};
  }

  void multiply(const RowTable& table) const {
    keep_stores();
    Index offsets[winograd_taps];
    for (Index tap = 0; tap < winograd_taps; ++tap)
      offsets[tap] = (tap / 3 * side_ + tap % 3) * pixel_;
    const Index block = spec_.tap_block();
    const Index most_taps = greater_of<Index>(max_block_depth(spec_.panels, spec_.type) / block, 1);
    const Index taps = even_block(winograd_taps, most_taps);
    // A lone panel has the part that follows prefetched, as if that were the next panel.
    const bool is_alone = columns_.size() <= spec_.panels.width();
    const Index panel_depth = is_alone ? taps * block : spec_.packed_rows();
    BlockProduct<T> product{.operands = at_channel(spec_, operands_, 1, 0, columns_.first),
                            .rows = {},
                            .runs = {},
                            .panels = {columns_.size(), spec_.panels.lanes, spec_.panels.vectors},
                            .access = {},
                            .bounds = ClampBounds<T>::of(spec_.epilogue),
                            .routines = {routines_.full, routines_.last}};
    for (Index channel = 0; channel < spec_.in_channels; channel += block) {
      for (Index tap = 0; tap < winograd_taps; tap += taps) {
        product.operands.a = staged_ + channel;
        product.runs = {block, 1, lesser(taps, winograd_taps - tap), offsets + tap};
        product.access = {panel_depth, channel * winograd_taps + tap * block};
        product.starts = product.access.first_row == 0;
        product.ends = channel + block >= spec_.in_channels && tap + taps >= winograd_taps;
        multiply_rows(product, table);
      }
    }
  }

  const ConvSpec& spec_;
  const TileRoutines<T>& routines_;
  const ProductOperands<T>& operands_;
  IndexRange columns_;
  T* staged_;
  Index side_;
  Index pixel_; ///< a staged one, padded with zeros to whole vectors
  Index count_ = 0;
  WinogradPlace places_[direct_tile_rows / 4];
};

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
