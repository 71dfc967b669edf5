// 3x3 convolution by Winograd's method, and by the direct one where winograd/guard.hpp says so.
//
// Layout: NHWC. Scratch memory holds a strip's transformed inputs as [point][tile][input channel],
// and their products as [point][tile][column]; weights.hpp describes the packed weights.
//
// Loops: group, strip of tiles, and in it first the input transform of each tile, then for each
// panel one matrix product for each point, and the output transform of each tile.
#pragma once

#include <tenon/core/workers.hpp>
#include <tenon/kernels/conv/winograd/direct.hpp>
#include <tenon/kernels/conv/winograd/guard.hpp>
#include <tenon/kernels/conv/winograd/taps.hpp>

namespace tenon::inline TENON_ABI::detail::inline TENON_ISA {

template <class T, int Tile, bool KeepsTaps = false>
void pack_winograd_weights(const ConvSpec& spec, const T* weights, T* packed) {
  if constexpr (KeepsTaps) pack_winograd_taps(spec, weights, packed);
  else pack_winograd_points<T, Tile>(spec, weights, packed);
  measure_winograd_weights(spec, packed);
}

/// One thread's work on one group.
template <class T, int Tile, bool KeepsTaps> class WinogradShare {
public:
  WinogradShare(const ConvSpec& spec, const TileRoutines<T>& routines,
                const ProductOperands<T>& operands, Index group, T* scratch)
      : spec_(spec), routines_(routines), operands_(at_channel(spec, operands, 1, group, 0)),
        guard_(spec, operands.b, group), layout_(spec, Tile), zeros_(scratch),
        input_stride_(layout_.input_stride(spec.strip)),
        product_stride_(layout_.product_stride(spec.strip)), inputs_(scratch + layout_.channels),
        products_(inputs_ + side * side * input_stride_),
        staged_(products_ + side * side * product_stride_) {
    keep_stores();
    zero_run(scratch, layout_.channels);
  }

  void run(IndexRange tiles, IndexRange panels) const {
    keep_stores();
    bool accepts_any = false;
    for (Index panel = panels.first; panel < panels.last && !accepts_any; ++panel)
      accepts_any = guard_.accepts_filters(panel_columns(spec_, panel));
    Strip strip;
    const Index even = sort_tiles(tiles, accepts_any, strip);
    const RowTable table(RowGrid::line(tiles.size(), {layout_.channels, layout_.width, 0}),
                         {0, even});
    const Index end = panel_columns(spec_, panels.last - 1).last;
    const IndexRange all{panels.first * layout_.width, end};
    for (Index panel = panels.first; even > 0 && panel < panels.last; ++panel) {
      const IndexRange columns = panel_columns(spec_, panel);
      if (!guard_.accepts_filters(columns)) {
        convolve_directly(strip, {0, even}, columns);
      } else if (2 * convolve_panel(strip, table, even, columns) > even) {
        // The other panels would likely be done twice as well.
        convolve_directly(strip, {0, even}, {columns.last, end});
        break;
      }
    }
    convolve_directly(strip, {even, tiles.size()}, all);
  }

private:
  using Batch = simd::Batch<T>;
  using Place = WinogradPlace;
  using Guard = WinogradGuard<T, Tile>;
  using Square = typename Guard::Square;
  using Outputs = typename Guard::Outputs;
  static constexpr int side = Tile + 2;
  static constexpr Index lanes = simd::lanes<T>;

  struct Strip {
    Place places[max_block_rows];
    T amplitudes[max_block_rows];
  };

  /// Returns how many of the `even` tiles had to be done again directly.
  Index convolve_panel(const Strip& strip, const RowTable& table, Index even,
                       IndexRange columns) const {
    keep_stores();
    multiply(table, columns);
    DirectTiles<T> direct(spec_, routines_, operands_, columns, staged_);
    Index refused = 0;
    for (Index row = 0; row < even; ++row) {
      const Place& place = strip.places[row];
      if (transform_output(row, place, strip.amplitudes[row], columns)) continue;
      direct.add(square_at(place), place);
      ++refused;
    }
    direct.finish();
    return refused;
  }

  void convolve_directly(const Strip& strip, IndexRange rows, IndexRange columns) const {
    keep_stores();
    if (columns.size() == 0) return;
    DirectTiles<T> direct(spec_, routines_, operands_, columns, staged_);
    for (Index row = rows.first; row < rows.last; ++row)
      direct.add(square_at(strip.places[row]), strip.places[row]);
    direct.finish();
  }

  TENON_KERNEL Square square_at(const Place& place) const {
    return input_square<side>(spec_, operands_.a, place, zeros_);
  }

  /// Lists the even tiles first, transforms them, and returns how many they are.
  Index sort_tiles(IndexRange tiles, bool accepts_any, Strip& strip) const {
    keep_stores();
    Index even = 0;
    Index first_uneven = tiles.size();
    for_each_item(tiles, layout_.across, [&](Index line, IndexRange range) {
      keep_stores();
      const Index image = line / layout_.down;
      for (Index i = range.first; i < range.last; ++i) {
        const Place place = layout_.place_at(spec_, image, line % layout_.down * Tile, i * Tile);
        const Square square = square_at(place);
        const T amplitude = accepts_any ? guard_.amplitude_of(square, place) : Guard::uneven;
        const Index row = amplitude == Guard::uneven ? --first_uneven : even++;
        strip.places[row] = place;
        strip.amplitudes[row] = amplitude;
        if (row < even) transform_input(row, square);
      }
    });
    // Nothing reads the products of these rows, but stale subnormals would slow them.
    for (Index row = even; KeepsTaps && row < few_winograd_tiles; ++row)
      transform_input(row, square_at({}));
    return even;
  }

  TENON_KERNEL void transform_input(Index row, const Square& square) const {
    const auto line = [](const auto& from, auto& to) TENON_INLINE_LAMBDA {
      WinogradLine<T, Tile>::input(from, to);
      if constexpr (KeepsTaps) WinogradLine<T, Tile>::scale(to);
    };
    if constexpr (KeepsTaps) {
      square.transform(line, {0, spec_.in_channels}, inputs_ + row * lanes,
                       TapsProduct<T>::point_step, TapsProduct<T>::block_step);
    } else {
      square.transform(line, {0, spec_.in_channels}, inputs_ + row * layout_.channels,
                       input_stride_);
    }
  }

  void multiply(const RowTable& table, IndexRange columns) const {
    const T* const panel = operands_.b + columns.first * spec_.packed_rows();
    if constexpr (KeepsTaps)
      TapsProduct<T>{inputs_, panel, products_, product_stride_}.run(spec_.in_channels);
    else multiply_points(table, panel, columns);
  }

  void multiply_points(const RowTable& table, const T* panel, IndexRange columns) const {
    keep_stores();
    const Index vectors = ceil_div(columns.size(), lanes);
    const TileFunction<T>* const family =
        vectors == spec_.panels.vectors ? routines_.full : routines_.last;
    const RowTable::Tiling tiling = table.tiling(tile_rows_for(vectors));
    PanelJob<T> job{.operands = {},
                    .runs = {.depth = spec_.in_channels},
                    .b_step = vectors * lanes,
                    .last_lanes = lanes,
                    .bounds = {}};
    job.prefetch_step = prefetch_step_for<T>(vectors, tiling.tiles);
    const T* weights = panel;
    for (Index point = 0; point < side * side; ++point) {
      job.operands = {inputs_ + point * input_stride_, weights,
                      products_ + point * product_stride_};
      const bool is_last = point + 1 == side * side;
      weights =
          panel + (is_last ? spec_.packed_rows() : point_row<Tile>(spec_, point + 1)) * job.b_step;
      job.prefetch = simd::address_of(weights);
      table.multiply(job, family, tiling);
    }
  }

  /// Stores nothing unless the guard accepts all the outputs, as they may overwrite the residual.
  TENON_KERNEL bool transform_output(Index row, const Place& place, T amplitude,
                                     IndexRange columns) const {
    prefetch_outputs(place, columns);
    Outputs outputs[max_tile_vectors];
    const Index stride = product_stride_;
    for (Index vector = 0; vector * lanes < columns.size(); ++vector) {
      const T* const products = products_;
      Index offset = row * layout_.width + vector * lanes;
      Batch total(T{0});
      Batch smallest(std::numeric_limits<T>::max());
      // The points lie column after column, so this transforms the transpose.
      transform_square<T, side, Tile>(
          [](const auto& from, auto& to)
              TENON_INLINE_LAMBDA { WinogradLine<T, Tile>::output(from, to); },
          [&](int, int) TENON_INLINE_LAMBDA {
            const Batch value = simd::load(products + offset);
            offset = simd::opaque(offset + stride);
            return value;
          },
          [&](int x, int y, Batch value) TENON_INLINE_LAMBDA {
            outputs[vector][y][x] = value;
            total += simd::absolute(value);
            smallest = simd::at_most(smallest, simd::absolute(value));
          });
      const Index column = columns.first + vector * lanes;
      const Batch least = guard_.least_terms(amplitude, column, total);
      if (!Guard::reaches(smallest, least) &&
          !guard_.have_large_terms(outputs[vector], operands_.a + place.image * spec_.in_batch_step,
                                   place, {spec_, operands_.b, columns, column}, least))
        return false;
    }
    store(outputs, place, columns);
    return true;
  }

  /// The stores come all at once, so nothing else would hide their waits.
  TENON_INLINE void prefetch_outputs(const Place& place, IndexRange columns) const {
    const auto& [depth, height, width] = spec_.window;
    const ProductOperands<T> at = at_pixel(spec_, operands_, place.image, 0, place.y, place.x);
    const auto prefetch = [&](const T* last, Index down, Index across) TENON_INLINE_LAMBDA {
      TENON_UNROLLED
      for (Index i = 0; i < Index{Tile} * Tile; ++i)
        simd::prefetch_to_l1(simd::address_of(last) +
                             static_cast<std::uintptr_t>(i / Tile * down + i % Tile * across) *
                                 sizeof(T));
    };
    prefetch(at.out + columns.last - 1, height.out_step, width.out_step);
    if (at.residual != nullptr && at.residual != at.out)
      prefetch(at.residual + columns.last - 1, height.residual_step, width.residual_step);
  }

  TENON_INLINE void store(const Outputs* outputs, const Place place, IndexRange columns) const {
    const SlidingAxis height = spec_.window.height;
    const SlidingAxis width = spec_.window.width;
    const ProductOperands<T> at = at_pixel(spec_, operands_, place.image, 0, place.y, place.x);
    const ClampBounds<T> bounds = ClampBounds<T>::of(spec_.epilogue);
    for (Index column = columns.first; column < columns.last; column += lanes, ++outputs) {
      const Index count = lesser(lanes, columns.last - column);
      const Batch bias =
          at.bias == nullptr ? simd::broadcast(T{0}) : simd::load_up_to(at.bias + column, count);
      const auto store_lines = [&](Index pixels, Index columns_left) TENON_INLINE_LAMBDA {
        for (Index y = 0; y < place.lines; ++y) {
          TENON_UNROLLED
          for (Index x = 0; x < Tile; ++x) {
            if (x >= pixels) break;
            Batch value = (*outputs)[y][x] + bias;
            if (at.residual != nullptr)
              value += simd::load_up_to(at.residual + y * height.residual_step +
                                            x * width.residual_step + column,
                                        columns_left);
            simd::store_up_to(at.out + y * height.out_step + x * width.out_step + column,
                              bounds.active ? bounds(value) : value, columns_left);
          }
        }
      };
      if (place.pixels == Tile && count == lanes) store_lines(Tile, lanes);
      else store_lines(place.pixels, count);
    }
    activate_tile(spec_, routines_.activate, operands_.out, place, columns);
  }

  const ConvSpec& spec_;
  const TileRoutines<T>& routines_;
  ProductOperands<T> operands_;
  Guard guard_;
  WinogradLayout layout_;
  const T* zeros_;
  Index input_stride_;
  Index product_stride_;
  T* inputs_;
  T* products_;
  T* staged_;
};

template <class T, int Tile, bool KeepsTaps = false>
void convolve_winograd(const ConvSpec& spec, const ConvRoutines<T>& routines,
                       const ProductOperands<T>& operands, const Workers& workers) {
  keep_stores();
  const WinogradLayout layout(spec, Tile);
  const ProductWork work{1, layout.tiles, spec.groups * spec.panels.count(), 1, layout.width};
  const ProductShares shares =
      share_product(work, threads_worth(spec.steps() / Tile, workers.threads()));
  workers.run(shares.count(), [&](Index task, std::byte* scratch) {
    keep_stores();
    const IndexRange tiles = shares.rows_of(task);
    const Index strips = ceil_div(tiles.size(), spec.strip);
    for_each_item(shares.panels_of(task), spec.panels.count(), [&](Index group, IndexRange panels) {
      keep_stores();
      const WinogradShare<T, Tile, KeepsTaps> share(spec, routines.tiles, operands, group,
                                                    reinterpret_cast<T*>(scratch));
      for (Index strip = 0; strip < strips && !workers.is_cancelled(); ++strip) {
        const IndexRange part = even_part(tiles.size(), strips, strip);
        share.run({tiles.first + part.first, tiles.first + part.last}, panels);
      }
    });
  });
}

} // namespace tenon::inline TENON_ABI::detail::inline TENON_ISA
